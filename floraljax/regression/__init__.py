"""Mixed-effects regression with any number of linear predictors, for models to build on.

`formula` parses the formulas, `design` builds their predictors, and `priors` assigns the priors. A model
supplies the likelihood: `approximation` fits it roughly, and `density` then maps a sampler's position to
coefficients. `draws` turns posterior draws back into predictions.
"""

"""Formulas, their design matrices, group effects and priors, for any number of linear predictors."""

"""Community occupancy with data augmentation (Dorazio and Royle 2005).

From tables to a case: `arrays`, `sources`, `entries`, `effort` and `covariates` read a `survey`; `design`
applies the formulas; `parameters` names the community parameters and gives each a prior; `packing` and
`guess` make the numbers that `density`, `effects` and `likelihood` use. `problem` joins them, and
`simulate` runs the model forwards.
"""

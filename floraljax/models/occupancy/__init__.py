"""Community occupancy with data augmentation (Dorazio and Royle 2005).

From tables to a case: `arrays`, `sources`, `entries`, `effort` and `covariates` read a `survey`, and
`visit_headers`, `species_headers`, `seasons`, `occasions` and `zeros` ask where a table has two readings.
`species_terms` completes the formulas and `design` applies them;
 `parameters` names the community parameters and gives each a prior; `packing` and
`guess` make the numbers that `density`, `effects` and `likelihood` use. `problem` joins them, and
`simulate` runs the model forwards.
"""

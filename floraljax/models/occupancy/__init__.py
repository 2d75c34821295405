"""Community occupancy with data augmentation (Dorazio and Royle 2005).

`reading` turns tables into a survey, and `problem` turns that and two formulas into a case, whose posterior
is in `density`. `fit` offers the `answers`, which `plots`, `report` and `command` show.
"""

from floraljax.contracts import ModelSpec

SPEC = ModelSpec(
    problem=f"{__name__}.problem:Occupancy",
    fit=f"{__name__}.fit:OccupancyFit",
    simulator=f"{__name__}.study:OccupancySimulator",
    report=f"{__name__}.report:page",
    commands=[f"{__name__}.command:occupancy"],
    demo=f"{__name__}.command:DEMO",
)

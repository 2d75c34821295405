"""The effects by species that a community model has unless the user's formulas say otherwise.

A formula without them makes all species alike. The rare ones would then look as easy to find as the common
ones, and the model would be certain that none was missed.
"""

from collections.abc import Collection

from floraljax.formula import Formula, parse
from floraljax.formula.expressions import Column, Expression


def with_species_effects(formula: Formula, traits: Collection[str]) -> Formula:
    """`formula` with an intercept and slopes for each species, unless it already names `species`.

    They are independent, as in spOccupancy. A term with one of the `traits` gets no slope by species, since
    a species has only one value of it.
    """
    if "species" in formula.columns:
        return formula
    slopes = [
        ":".join(map(_spelled, term))
        for term in formula.fixed
        if term and not any(name in traits for variable in term for name, _ in variable.columns)
    ]
    if not slopes:
        return parse(f"{formula.text} + (1 | species)")
    return parse(f"{formula.text} + (1 + {' + '.join(slopes)} || species)")


def _spelled(variable: Expression) -> str:
    if isinstance(variable.tree, Column):
        return f"`{variable.text}`"
    return variable.text

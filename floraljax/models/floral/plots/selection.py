"""Which part of a floral-cover fit a figure shows."""

from floraljax.errors import InputError, check_choice
from floraljax.models.floral.answers.estimate import Estimate, estimates
from floraljax.models.floral.fit import FloralFit
from floraljax.plots.style import not_too_many


def land_uses(fit: FloralFit, land_use: str | None = None, flowerless: bool = False) -> list[Estimate]:
    """The one named, or else all. Those that never had flowers count only with `flowerless`."""
    if not isinstance(fit, FloralFit):
        raise InputError("This figure takes a fit of floral cover, from fj.fit or fj.load.")
    found = {name: one for name, one in estimates(fit).items() if (one.periods if flowerless else one.fit)}
    if land_use is None:
        return list(found.values())
    check_choice("land use with flowers", str(land_use), found)
    return [found[str(land_use)]]


def one_land_use(fit: FloralFit, land_use: str | None) -> Estimate:
    found = land_uses(fit, land_use)
    if len(found) > 1:
        raise InputError(f"This figure shows one land use. Name it, as in land_use={found[0].use.name!r}.")
    return found[0]


def places(fit: FloralFit, land_use: str | None, period: str | None) -> list[tuple[Estimate, str]]:
    """Each land use and period with flowers, for a panel each."""
    found = [(one, name) for one in land_uses(fit, land_use) for name in one.use.periods]
    if period is not None:
        check_choice("period with flowers", str(period), dict.fromkeys(name for _, name in found))
    return not_too_many([place for place in found if period is None or place[1] == str(period)])

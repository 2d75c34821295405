"""Which part of a floral-cover fit a figure shows."""

from floraljax.errors import InputError, check_choice
from floraljax.models.floral.answers.estimate import Estimate, estimates
from floraljax.models.floral.fit import FloralFit
from floraljax.plots.style import not_too_many


def chosen_estimates(fit: FloralFit, land_use: str | None = None, flowerless: bool = False) -> list[Estimate]:
    """That of the land use named, or else all. Those that never had flowers count only with `flowerless`."""
    if not isinstance(fit, FloralFit):
        raise InputError("This figure takes a fit of floral cover, from fj.fit or fj.load.")
    by_name = {name: e for name, e in estimates(fit).items() if (e.periods if flowerless else e.fit)}
    if land_use is None:
        return list(by_name.values())
    check_choice("land use with flowers", str(land_use), by_name)
    return [by_name[str(land_use)]]


def single_estimate(fit: FloralFit, land_use: str | None) -> Estimate:
    first, *others = chosen_estimates(fit, land_use)
    if others:
        raise InputError(f"This figure shows one land use. Name it, as in land_use={first.use.name!r}.")
    return first


def chosen_periods(fit: FloralFit, land_use: str | None, period: str | None) -> list[tuple[Estimate, str]]:
    """Each land use and period with flowers, for a panel each."""
    pairs = [(e, name) for e in chosen_estimates(fit, land_use) for name in e.use.periods]
    if period is not None:
        check_choice("period with flowers", str(period), dict.fromkeys(name for _, name in pairs))
    return not_too_many([pair for pair in pairs if period is None or pair[1] == str(period)])

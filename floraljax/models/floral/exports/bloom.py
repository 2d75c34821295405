"""The fraction of a season for which the surveyed cover lasts, which InVEST multiplies it by."""

from collections.abc import Mapping, Sequence
from numbers import Real

from floraljax.errors import InputError, check_choice

type Bloom = float | Mapping[str | tuple[str, str], float]

# The key for whatever no other key names.
OTHERS = ""


def bloom_fractions(
    bloom: Bloom, places: Sequence[tuple[str, str]], seasons: Mapping[str, str]
) -> dict[tuple[str, str], float]:
    """For each land use and season, from the most specific key: "land use:period", land use, then period.

    A season's name may stand for its period's, and wins over it.
    """
    given = bloom if isinstance(bloom, Mapping) else {OTHERS: bloom}
    fractions = {":".join(map(str, k)) if isinstance(k, tuple) else str(k): v for k, v in given.items()}
    keys = {}
    for name, season in places:
        period = seasons[season]
        keys[name, season] = [f"{name}:{season}", f"{name}:{period}", name, season, period, OTHERS]
    known = dict.fromkeys(key for some in keys.values() for key in some if key)
    ambiguous = {name for name, _ in places} & {*seasons, *seasons.values()}
    for key, fraction in fractions.items():
        if key != OTHERS:
            check_choice("land use or period for the bloom", key, known)
        if key in ambiguous:
            raise InputError(f"{key!r} names a land use and a period. Give its bloom as 'LAND_USE:PERIOD'.")
        if not (isinstance(fraction, Real) and 0 <= float(fraction) <= 1):
            raise InputError(
                f"The bloom is a fraction of the season from 0 to 1, such as 0.5, not {fraction!r}."
            )
    return {place: next((fractions[k] for k in some if k in fractions), 1.0) for place, some in keys.items()}

"""The priors under which a sensitivity study fits a survey: the user's grid, then uniform bounds moved."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from floraljax.contracts import Problem, UniformPrior
from floraljax.priors import Uniform
from floraljax.studies.keys import crossed
from floraljax.studies.simulator import stated

DEFAULT_FACTORS = (0.5, 2)


def listed(problem: Problem, grid: Mapping[str, list[str]], factors: Sequence[float]) -> list[dict[str, Any]]:
    """Each variant's `priors`, and its `change` in words. The first, the baseline, has each list's first."""
    points = crossed(grid)
    first = points[0]
    for name, texts in grid.items():
        for text in texts[1:]:
            problem.with_priors(stated(first | {name: text}))
    changes = ["; ".join(f"{n} ~ {text}" for n, text in p.items() if text != first[n]) for p in points]
    found = [(change or "baseline", stated(point)) for change, point in zip(changes, points, strict=True)]
    uniform = problem.with_priors(stated(first)).uniform_priors()
    found += [(change, stated(first) | priors) for change, priors in _moved(uniform, factors)]
    return [{"change": change, "priors": priors} for change, priors in found]


def _moved(
    uniform: Mapping[str, UniformPrior], factors: Sequence[float]
) -> Iterator[tuple[str, dict[str, str]]]:
    """One end of one parameter's priors at a time. An end that is the parameter's own limit was no choice."""
    for parameter in dict.fromkeys(one.parameter for one in uniform.values()):
        own = {name: one for name, one in uniform.items() if one.parameter == parameter}
        for end in ("lower", "upper"):
            for factor in factors:
                priors = {name: text for name, one in own.items() if (text := _stretched(one, end, factor))}
                if len(texts := set(priors.values())) == 1 and len(priors) == len(own):
                    yield f"{parameter} ~ {texts.pop()}", priors
                elif priors:
                    yield f"{parameter}: {end} bounds moved, range times {factor:g}", priors


def _stretched(one: UniformPrior, end: str, factor: float) -> str | None:
    lower, upper = one.lower, one.upper
    width = factor * (upper - lower)
    if end == "lower" and lower > one.least:
        return str(Uniform(max(float(f"{upper - width:.12g}"), one.least), upper))
    if end == "upper" and upper < one.most:
        return str(Uniform(lower, min(float(f"{lower + width:.12g}"), one.most)))
    return None

"""The community parameters: their names, their priors, and the basis in which the priors apply.

A default prior applies to a column once it has been made orthogonal to those before it and scaled to a mean
square of one, so no choice of units or origin changes it. A user's prior applies to the coefficient itself,
as in brms; for an intercept, that is its value at the covariates' means.

All priors are independent, on one vector: fixed effects, sds, partial correlations, and then Omega.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from floraljax import priors
from floraljax.errors import InputError, check_choice
from floraljax.models.occupancy.design import PARTS, Block, Design, Loading
from floraljax.priors import Prior
from floraljax.regression.formula import INTERCEPT

# "b" serves the intercepts too. It must be a normal prior, as an offset moves its mean.
DEFAULT_PRIORS = {"b": "normal(0, 2.5)", "sd": "half_normal(2.5)", "cor": "lkj(1)", "Omega": "beta(1, 1)"}
INTERCEPTS = (INTERCEPT, f"occ_{INTERCEPT}")
RESERVED = ("Omega", "Omega_Intercept", "richness", "richness_surveyed", "present")


@dataclass(frozen=True)
class Covariance:
    """The static structure of one group's covariance: which of its columns are correlated."""

    group: str
    names: tuple[str, ...]
    sets: tuple[int, ...]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The correlated columns, as (later, earlier)."""
        return [(i, j) for i, one in enumerate(self.sets) for j in range(i) if self.sets[j] == one]

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({name}{self._suffix})" for name in self.names]

    @property
    def cor_names(self) -> list[str]:
        return [f"cor({self.names[j]},{self.names[i]}{self._suffix})" for i, j in self.pairs]

    @property
    def _suffix(self) -> str:
        return "" if self.group == "species" else f" | {self.group}"

    def factor(self, sds: Any, partials: Any) -> Any:
        """The Cholesky factor from sds and C-vine partial correlations, mapped to (0, 1). NumPy or JAX."""
        xp, size = sds.__array_namespace__(), len(self.names)
        if not self.pairs:
            return xp.diag(sds)
        place = np.zeros((size, size, len(self.pairs)))
        place[*np.transpose(self.pairs), range(len(self.pairs))] = 1
        log_rest = place @ xp.log(4 * partials * (1 - partials)) @ np.triu(np.ones((size, size)), 1)
        return sds[:, None] * (place @ (2 * partials - 1) + np.eye(size)) * xp.exp(0.5 * log_rest)

    def root(self, named: Mapping[str, Any]) -> np.ndarray:
        """A square root of the covariance, as (..., column, column), from sds and correlations by name."""
        sds = np.stack([named[name] for name in self.sd_names], axis=-1)
        correlation = np.ones_like(sds)[..., None] * np.eye(len(self.names))
        for name, (i, j) in zip(self.cor_names, self.pairs, strict=True):
            correlation[..., i, j] = named[name]
        values, axes = np.linalg.eigh(correlation, UPLO="L")
        if values.min() < -1e-8:
            raise InputError(f"No effects can have these correlations by {self.group} at once. Weaken one.")
        return sds[..., None] * axes * np.sqrt(np.maximum(values, 0))[..., None, :]

    def vine_priors(self, shape: float) -> list[Prior]:
        """The partial correlations' priors under LKJ(shape) (Lewandowski, Kurowicka and Joe 2009)."""
        later = [self.sets[j + 1 :].count(self.sets[j]) for _, j in self.pairs]
        return [priors.Beta(shape + (count - 1) / 2, shape + (count - 1) / 2) for count in later]


class Community(NamedTuple):
    """The vector of parameters, taken apart. `factors` are Cholesky factors in each group's basis."""

    fixed: Any
    factors: list[Any]
    rest: Any


def take_apart(values: Any, fixed: int, covariances: Sequence[Covariance]) -> Community:
    sd, partial = fixed, fixed + sum(len(one.names) for one in covariances)
    factors = []
    for one in covariances:
        factors.append(
            one.factor(values[sd : sd + len(one.names)], values[partial : partial + len(one.pairs)])
        )
        sd, partial = sd + len(one.names), partial + len(one.pairs)
    return Community(values[:fixed], factors, values[partial:])


def reported(
    community: Community, names: Sequence[str], covariances: Sequence[Covariance], bases: Sequence[Any]
) -> dict[str, Any]:
    """Fixed effects, sds and correlations by name, in the covariates' own units. NumPy or JAX."""
    found = dict(zip(names, bases[0] @ community.fixed, strict=True))
    for one, basis, factor in zip(covariances, bases[1:], community.factors, strict=True):
        root = basis @ factor
        sds = (root * root).sum(axis=1) ** 0.5
        correlation = (root / sds[:, None]) @ (root / sds[:, None]).T
        found |= dict(zip(one.sd_names, sds, strict=True))
        found |= {name: correlation[pair] for name, pair in zip(one.cor_names, one.pairs, strict=True)}
    return found


class Parameters:
    """`priors` has an entry per element of the vector. A block's coefficients are basis times values.

    `grams` holds the mean products of each block's columns, in its basis, and `sizes` the root mean square
    of the columns themselves. `stated` is the priors in words.
    """

    def __init__(
        self,
        design: Design,
        given: Mapping[str, str],
        augmented: bool,
        defaults: Mapping[str, str] = DEFAULT_PRIORS,
    ) -> None:
        fixed, *groups = design.blocks
        self.augmented, self.defaults = augmented, defaults
        self.fixed = tuple(fixed.names)
        self.covariances = tuple(Covariance(b.label, tuple(b.names), tuple(b.sets)) for b in groups)
        self.given = self._checked(given, augmented)
        self.stated: dict[str, str] = {}
        self.bases: list[np.ndarray] = []
        self.grams: list[np.ndarray] = []
        roots = [_root(design, index) for index in range(len(design.blocks))]
        self.sizes = [np.linalg.norm(root, axis=0) for root in roots]
        self.priors = self._fixed_priors(design, roots[0])
        for block, one, root in zip(groups, self.covariances, roots[1:], strict=True):
            self.priors += self._sd_priors(block, one, root)
        for one in self.covariances:
            self.priors += self._correlation_priors(one)
        self.omega_is_logit = "Omega_Intercept" in self.given
        if augmented:
            self.priors.append(self._omega_prior())

    @property
    def names(self) -> list[str]:
        """Fixed effects, sds and correlations, as the summary lists them."""
        return [*self.fixed, *(name for one in self.covariances for name in one.sd_names + one.cor_names)]

    def _checked(self, given: Mapping[str, str], augmented: bool) -> dict[str, str]:
        for name in set(self.fixed) & set(RESERVED):
            raise InputError(f"A covariate cannot be called {name}, as a result is. Rename the column.")
        choices = ["b", *self.fixed, "sd", "cor", *(RESERVED[:2] if augmented else ())]
        for one in self.covariances:
            choices += [*one.sd_names, *[f"cor({one.group})"] * bool(one.pairs)]
        spellings = {choice.replace(" ", ""): choice for choice in choices}
        named = {spellings.get(str(name).replace(" ", ""), name): text for name, text in given.items()}
        for name in named:
            check_choice("parameter for a prior", name, dict.fromkeys(choices))
        if {"Omega", "Omega_Intercept"} <= named.keys():
            raise InputError("Omega_Intercept is the logit of Omega. Give a prior for one of the two.")
        return named

    def _chosen(self, *names: str) -> str | None:
        return next((self.given[name] for name in names if name in self.given), None)

    def _keep(self, root: np.ndarray, to_values: np.ndarray) -> None:
        basis = linalg.solve_triangular(to_values, np.eye(len(root)))
        self.bases.append(basis)
        self.grams.append((root @ basis).T @ (root @ basis))

    def _fixed_priors(self, design: Design, root: np.ndarray) -> list[Prior]:
        block = design.blocks[0]
        _refuse_collinear(block, root, np.arange(len(root)))
        # With an offset, the prior is centred where the mean logit is zero.
        shifts = [
            -design.predictors[part].offset.mean() * _means(design.predictors[part].loadings[0])
            for part in PARTS
        ]
        centres = linalg.solve_triangular(root.T, np.concatenate(shifts), lower=True).round(12) + 0.0
        to_values, chosen = root.copy(), []
        default: Any = priors.parse(self.defaults["b"])
        for place, name in enumerate(self.fixed):
            centred = name in INTERCEPTS and design.formulas[block.parts[place]].centred
            text = self._chosen(name) if centred else self._chosen(name, "b")
            chosen.append(
                priors.parse(text) if text else replace(default, mean=default.mean + centres[place])
            )
            if text and not centred:
                to_values[place] = np.eye(len(root))[place]
            where = " at the covariates' means" if centred else "" if text else ", standardised"
            self.stated[name] = f"{chosen[-1]}{where}"
        self._keep(root, to_values)
        return chosen

    def _sd_priors(self, block: Block, one: Covariance, root: np.ndarray) -> list[Prior]:
        texts = [self._chosen(name, "sd") for name in one.sd_names]
        to_values = np.diag(np.where([text is None for text in texts], np.linalg.norm(root, axis=0), 1))
        for number in set(one.sets):
            members = np.flatnonzero(np.equal(one.sets, number))
            own = _triangle(root[:, members])
            _refuse_collinear(block, own, members)
            if not self._chosen(f"cor({one.group})", "cor") and not any(texts[member] for member in members):
                to_values[np.ix_(members, members)] = own
        self._keep(root, to_values)
        chosen = [
            _positive(name, text or self.defaults["sd"])
            for name, text in zip(one.sd_names, texts, strict=True)
        ]
        for name, prior, text in zip(one.sd_names, chosen, texts, strict=True):
            self.stated[name] = f"{prior}{'' if text else ', standardised'}"
        return chosen

    def _correlation_priors(self, one: Covariance) -> list[Prior]:
        text = self._chosen(f"cor({one.group})", "cor") or self.defaults["cor"]
        found = re.fullmatch(
            r"\s*lkj(?:_corr(?:_cholesky)?)?\s*\(\s*([0-9]{1,6}(?:\.[0-9]*)?|\.[0-9]+)\s*\)\s*", text.lower()
        )
        if not found or float(found[1]) == 0:
            raise InputError(f"Correlations take the prior lkj(shape), with a shape above 0, not {text!r}.")
        if one.pairs:
            self.stated[f"cor({one.group})"] = f"lkj({float(found[1]):g})"
        return one.vine_priors(float(found[1]))

    def _omega_prior(self) -> Prior:
        name = "Omega_Intercept" if self.omega_is_logit else "Omega"
        prior = priors.parse(self.given.get(name, self.defaults["Omega"]))
        if name == "Omega" and (prior.support[0] < 0 or prior.support[1] > 1):
            raise InputError(f"Omega is a probability, so its prior must lie within 0 to 1, unlike {prior}.")
        self.stated[name] = str(prior)
        return prior


def _positive(name: str, text: str) -> Prior:
    """An sd's prior. As in brms, one that is symmetric about zero stands for its positive half."""
    prior = priors.positive_half(priors.parse(text))
    if prior.support[0] < 0:
        raise InputError(f"{name} cannot be negative, so {prior} does not suit it. Try half_normal(2.5).")
    return prior


def _means(loading: Loading) -> np.ndarray:
    return loading.x.mean(axis=1) * loading.traits.mean(axis=1)


def _root(design: Design, index: int) -> np.ndarray:
    """The triangular R for which R'R holds the mean products of a block's columns, within each part."""
    roots = []
    for part in PARTS:
        x, traits = design.predictors[part].loadings[index][:2]
        # The columns over all rows and species are the column-wise Kronecker product of the two sides.
        sides = [_triangle(side.T / np.sqrt(side.shape[1])) for side in (x, traits)]
        sides = [side[(abs(side) > 1e-14 * np.linalg.norm(side, axis=0)).any(axis=1)] for side in sides]
        roots.append(_triangle(linalg.khatri_rao(*sides)) if len(x) else np.empty((0, 0)))
    return linalg.block_diag(*roots)


def _triangle(columns: np.ndarray) -> np.ndarray:
    """The square R of a QR decomposition, with a diagonal that is not negative."""
    size = columns.shape[1]
    triangle = np.linalg.qr(np.pad(columns, ((0, max(size - len(columns), 0)), (0, 0))), mode="r")
    return triangle * np.where(np.diag(triangle) < 0, -1, 1)[:, None]


def _refuse_collinear(block: Block, root: np.ndarray, members: np.ndarray) -> None:
    redundant = members[np.diag(root) <= 1e-7 * np.linalg.norm(root, axis=0)]
    if redundant.size:
        name, part = block.names[redundant[0]], block.parts[redundant[0]]
        raise InputError(
            f"In the {part} formula, {name.removeprefix('occ_')} is constant or follows from the terms "
            "before it, so its effect cannot be told apart. Remove it, or if it is a power, use poly() or "
            "scale()."
        )

"""The likelihood of each species' detections, given that it is in the region, with its gradient by hand.

With a = logit psi, eta_j = logit p_j and D = prod_j (1 + exp eta_j), a site's term is

    log L = sum_j y_j eta_j - log(1 + e^a) - log D + (a if detected, else log(D + e^a)).

If z is the probability of occupancy given the detections, its derivatives are z - psi in a and y_j - z p_j
in eta_j (MacKenzie et al. 2002). The sum of y eta is left to `linear_term`.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from floraljax.models.occupancy.design import own_columns
from floraljax.models.occupancy.packing import Packed, Part


class Logits(NamedTuple):
    """A predictor as x' coefficients + offset + shift. `shift`, from groups with row levels, may be None."""

    coefficients: Array
    shift: Array | None


def logits(name: str, part: Part, values: Sequence[Array], slots: int) -> Logits:
    coefficients, shifts = jnp.zeros((len(part.x), slots)), []
    for loading, block in zip(part.loadings, values, strict=True):
        own = own_columns(name, loading, block)
        if loading.row_level is not None:
            shifts.append(loading.apply(own))
        elif len(own):
            coefficients += loading.x.T @ loading.coefficients(own)[:, 0]
    return Logits(coefficients, reduce(jnp.add, shifts) if shifts else None)


def expand(part: Part, logits: Logits) -> Array:
    """The predictor as (row, species)."""
    values = part.x.T @ logits.coefficients + part.offset
    return values if logits.shift is None else values + logits.shift


def linear_term(data: Packed, detection: Logits) -> Array:
    total = (data.x_detections * detection.coefficients).sum()
    return total if detection.shift is None else total + (data.row_detections * detection.shift).sum()


@jax.custom_vjp
def by_species(data: Packed, detection: Logits, occupancy: Logits) -> Array:
    """Each species' sum of site terms, less its share of `linear_term`."""
    return _forward(data, detection, occupancy)[0]


def _forward(data: Packed, detection: Logits, occupancy: Logits) -> tuple[Array, tuple]:
    terms = _on_grid if data.site is None else _on_rows
    value, *slopes = terms(data, expand(data.detection, detection), expand(data.occupancy, occupancy))
    return jnp.ones(len(value)) @ value, (data, slopes, (detection.shift, occupancy.shift))


def _backward(kept: tuple, weight: Array) -> tuple[None, Logits, Logits]:
    """A species' weight is applied after its sum over rows, which spares a pass over every visit."""

    def pull(part: Part, slope: Array, shift: Array | None) -> Logits:
        if shift is not None:
            shift = slope @ weight[:, None] if shift.shape[1] == 1 else slope * weight
        return Logits(part.x @ slope * weight, shift)

    data, slopes, shifts = kept
    return None, pull(data.detection, slopes[0], shifts[0]), pull(data.occupancy, slopes[1], shifts[1])


by_species.defvjp(_forward, _backward)


def _on_grid(data: Packed, eta: Array, a: Array) -> tuple[Array, Array, Array]:
    """Site terms and their derivatives in eta and a, with one logarithm per site and species.

    Logits are capped so that the product cannot overflow. Past the cap, which is at least 77, log(1 + e^x) is
    x to rounding, so the excess is put back as it stands.
    """
    eta, made = eta.reshape(-1, *a.shape), data.trials.reshape(-1, len(a), 1)
    cap = 700 / (len(eta) + 1)
    odds, occupancy_odds = jnp.exp(jnp.minimum(eta, cap)) * made, jnp.exp(jnp.minimum(a, cap))
    product = reduce(jnp.multiply, 1 + odds)
    excess = reduce(jnp.add, jnp.maximum(eta - cap, 0) * made)
    either = jnp.where(data.found, 1, product + occupancy_odds)
    value = jnp.log(either / (product * (1 + occupancy_odds)))
    value += jnp.where(data.found, jnp.minimum(a, cap) - excess, 0)
    z = jnp.where(data.found, 1, occupancy_odds / either)
    return value, (-z * odds / (1 + odds)).reshape(-1, a.shape[1]), z - occupancy_odds / (1 + occupancy_odds)


def _on_rows(data: Packed, eta: Array, a: Array) -> tuple[Array, Array, Array]:
    """The same in log space, for any number of visits, and for `found` of several alike `sites`."""
    one_each = len(eta) == len(a)
    by_site = partial(
        jax.ops.segment_sum, segment_ids=data.site, num_segments=len(a), indices_are_sorted=True
    )
    trials, sites = data.trials[:, None], data.sites[:, None]
    log_odds_total, p = _softplus(eta)
    log_odds = a - (trials * log_odds_total if one_each else by_site(trials * log_odds_total))
    (either, if_missed), (total, psi) = _softplus(log_odds), _softplus(a)
    value = data.found * log_odds + (sites - data.found) * either - sites * total
    z = data.found + (sites - data.found) * if_missed
    return value, -(z if one_each else z[data.site]) * trials * p, z - sites * psi


def _softplus(x: Array) -> tuple[Array, Array]:
    """log(1 + e^x) and its derivative, from one exponential."""
    small = jnp.exp(-abs(x))
    return jnp.maximum(x, 0) + jnp.log1p(small), jnp.where(x > 0, 1, small) / (1 + small)

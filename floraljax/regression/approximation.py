"""A rough fit by Fisher scoring, which tells the sampler where to start and how to scale its coordinates.

It is a Laplace approximation with independent group effects. No result depends on its accuracy.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import ndtr

from floraljax.priors import Parameter, ParameterTable
from floraljax.regression.density import RegressionData
from floraljax.regression.design import BlockDesign, LinearPredictor
from floraljax.regression.effects import EffectLikelihood
from floraljax.regression.priors import RegressionPriors

MAX_ITERATIONS = 15
# A step moves a level's predictors by at most MAX_STEP in root mean square. Iteration ends below SMALL_STEP.
MAX_STEP, SMALL_STEP = 1.0, 0.05


class Derivatives(NamedTuple):
    """A log-likelihood's `score` in each predictor and `information` in each pair, as (row, response)."""

    score: Mapping[str, np.ndarray]
    information: Mapping[tuple[str, str], np.ndarray]


class BlockDerivatives(NamedTuple):
    """The same in a block's effects, by level. `cross_information` is between them and the fixed effects."""

    score: np.ndarray
    information: np.ndarray
    cross_information: np.ndarray


class LaplaceApproximation:
    """`derivatives` maps blocks of coefficients to `Derivatives`, on rows that all the `predictors` share.

    Lists have an entry for each block, with the fixed effects first. `modes` holds each as (level, column),
    in its basis. An effect's `reliability` is the share of its prior variance that the data remove.
    """

    def __init__(
        self,
        priors: RegressionPriors,
        predictors: Mapping[str, LinearPredictor],
        derivatives: Callable[[list[np.ndarray]], Derivatives],
    ) -> None:
        self.priors, self.predictors, self.derivatives = priors, predictors, derivatives
        self.blocks = priors.design.blocks
        self.shapes = [block.shape(priors.design.responses.size) for block in self.blocks]
        edges = np.cumsum([0, *(len(block.names) for block in self.blocks)])
        rows = [priors.rows[start:stop] for start, stop in pairwise(edges)]
        # A unit is the coefficient that moves its predictor by one, in root mean square.
        self.units = [1 / np.sqrt(np.diag(gram)) for gram in priors.grams]
        # The fixed effects' priors are taken as normal, and narrow enough to rule out huge predictors.
        below, self.prior_mean, above = prior_quantiles(rows[0], ndtr(np.array([-1.0, 0, 1])))
        self.prior_precision = np.maximum(4 / np.square(above - below), 0.01 / np.square(self.units[0]))
        ends = np.reshape([row.support for row in rows[0]], (-1, 2)).T
        self.fixed_limits = np.where(np.isfinite(ends), prior_quantiles(rows[0], [0.001, 0.999]), ends)
        self.sd_limits = [prior_quantiles(block_rows, ndtr(np.array([-3.0, 3]))) for block_rows in rows]
        self.sds = [np.clip(unit, *limits) for unit, limits in zip(self.units, self.sd_limits, strict=True)]
        self.modes = [np.zeros((levels * responses, size)) for size, levels, responses in self.shapes]
        self.modes[0][0] = self.prior_mean
        self.reliability = [np.empty(0)] * len(self.blocks)
        groups = range(1, len(self.blocks))
        for _ in range(MAX_ITERATIONS):
            if max([self._step(index) for index in groups or [0]]) < SMALL_STEP:
                break
        at_mode = self._at_modes()
        self.precision = self._by_level(at_mode, 0).information[0] + np.diag(self.prior_precision)
        self.likelihoods = [self._integrate_out(index, self._by_level(at_mode, index)) for index in groups]

    def data(
        self,
        table: ParameterTable,
        shapes: Sequence[tuple[int, int, int]],
        other_values: Sequence[float] = (),
        other_sds: Sequence[float] = (),
    ) -> RegressionData:
        """What the density needs, for groups of these `shapes`, which may hold more responses than the data.

        If the model has added rows to the `table`, it guesses their values and posterior sds.
        """
        values = [self.modes[0][0], *self.sds[1:]]
        errors = []
        for sds, reliability in zip(self.sds[1:], self.reliability[1:], strict=True):
            errors += list(sds / np.sqrt(2 * np.square(reliability).sum(axis=0) + 2))
        for covariance, reliability in zip(self.priors.covariances, self.reliability[1:], strict=True):
            values.append(np.full(len(covariance.pairs), 0.5))
            errors += [0.5 / np.sqrt(reliability[:, i] @ reliability[:, j] + 2) for i, j in covariance.pairs]
        upper = np.linalg.cholesky(self.precision).T
        fixed_root = linalg.solve_triangular(upper, np.eye(len(upper)))
        root = linalg.block_diag(fixed_root, np.diag([*errors, *other_sds]))
        guess, width = np.concatenate([*values, other_values]), np.linalg.norm(root, axis=1)
        # The delta method takes the covariance to the table's coordinates, up to one unit for each sd.
        centre, step = table.position(guess), 1e-5 * width
        slopes = np.fmin((table.position(guess + step) - centre) / step, 1 / width)
        likelihoods = tuple(map(_padded, self.likelihoods, shapes))
        scale = slopes[:, None] * root
        return RegressionData(table.transform, centre, scale, tuple(self.priors.bases), likelihoods)

    def _step(self, index: int) -> float:
        """One joint step in the fixed effects and one group, then in its sds. Returns the step's size."""
        derivatives = self._at_modes()
        fixed, before = self._by_level(derivatives, 0), self.modes[0][0].copy()
        precision = fixed.information[0] + np.diag(self.prior_precision)
        score = fixed.score[0] - self.prior_precision * (before - self.prior_mean)
        if index == 0:
            return self._move(0, np.linalg.solve(precision, score)[None])
        group, sds = self._by_level(derivatives, index), self.sds[index]
        covariance = np.linalg.inv(group.information + np.diag(sds**-2))
        step_alone = np.matvec(covariance, group.score - self.modes[index] / sds**2)
        slope_on_fixed = covariance @ group.cross_information
        precision -= np.tensordot(group.cross_information, slope_on_fixed, ([0, 1], [0, 1]))
        score -= np.tensordot(step_alone, group.cross_information)
        fixed_size = self._move(0, np.linalg.solve(precision, score)[None])
        group_size = self._move(index, step_alone - slope_on_fixed @ (self.modes[0][0] - before))
        # MacKay's (1992) update, with one extra level of a middling effect to keep the sd from zero.
        self.reliability[index] = 1 - np.diagonal(covariance, axis1=1, axis2=2) / sds**2
        squares = np.square(self.modes[index]).sum(axis=0) + np.square(self.units[index] / 2)
        variance = squares / (self.reliability[index].sum(axis=0) + 1)
        self.sds[index] = np.clip(np.sqrt(variance), *self.sd_limits[index])
        return max(fixed_size, group_size)

    def _move(self, index: int, step: np.ndarray) -> float:
        size = np.sqrt(np.maximum(np.vecdot(step @ self.priors.grams[index], step), 0))
        self.modes[index] += step / np.maximum(size / MAX_STEP, 1)[:, None]
        if index == 0:
            self.modes[0] = np.clip(self.modes[0], *self.fixed_limits)
        return float(size.max())

    def _at_modes(self) -> Derivatives:
        blocks = zip(self.priors.bases, self.modes, self.shapes, strict=True)
        return self.derivatives([(basis @ mode.T).reshape(shape) for basis, mode, shape in blocks])

    def _by_level(self, derivatives: Derivatives, index: int) -> BlockDerivatives:
        """The derivatives in one block's effects, by the chain rule."""
        shape, bases = self.shapes[index], self.priors.bases
        designs = {name: predictor.designs for name, predictor in self.predictors.items()}

        def information(other: int) -> np.ndarray:
            def between(a: str, b: str) -> np.ndarray:
                return _sums(designs[a][index], designs[b][other], derivatives.information[a, b], shape)

            matrix = np.block([[between(a, b) for b in designs] for a in designs])
            return bases[index].T @ matrix @ bases[other]

        scores = []
        for name in designs:
            constant = BlockDesign(0, np.ones((1, len(derivatives.score[name]))), np.ones((1, 1)))
            scores.append(_sums(designs[name][index], constant, derivatives.score[name], shape)[..., 0])
        within = information(index)
        return BlockDerivatives(np.hstack(scores) @ bases[index], within, information(0) if index else within)

    def _integrate_out(self, index: int, group: BlockDerivatives) -> EffectLikelihood:
        """Integrate a group out of the fixed effects' `precision`, and later columns out of earlier ones."""
        sds = self.sds[index]
        slope_on_fixed = np.linalg.solve(group.information + np.diag(sds**-2), group.cross_information)
        marginal = self.precision - np.tensordot(group.cross_information, slope_on_fixed, ([0, 1], [0, 1]))
        # Only one group may offset a change in a fixed effect: the responses' own, or else the first.
        key = self.priors.design.response_key
        order = sorted(self.blocks[1:], key=lambda block: block.label != key)
        earlier = {name for block in order[: order.index(self.blocks[index])] for name in block.names}
        is_taken = [name in earlier for name in self.priors.fixed]
        cross = np.where(is_taken, 0, group.cross_information)
        if not any(is_taken) and np.linalg.eigvalsh(marginal).min(initial=1) > 0:
            self.precision = marginal
        information = group.information.copy()
        score = group.score + np.matvec(information, self.modes[index]) + cross @ self.modes[0][0]
        for k in reversed(range(len(sds))):
            weight = information[:, :k, k] / (information[:, k, k, None] + sds[k] ** -2)
            score[:, :k] -= weight * score[:, k, None]
            cross[:, :k] -= weight[:, :, None] * cross[:, k, None]
            information[:, :k, :k] -= weight[:, :, None] * information[:, k, None, :k]
        return EffectLikelihood(np.triu(information).transpose(1, 2, 0), score.T, cross.transpose(1, 0, 2))


def prior_quantiles(rows: Sequence[Parameter], shares: np.ndarray | list[float]) -> np.ndarray:
    """The priors' quantiles, as (share, row). Those beyond a parameter's range are put just inside it."""
    quantiles = np.empty((len(shares), len(rows)))
    for index, row in enumerate(rows):
        values, (lower, upper) = row.prior.quantile(np.asarray(shares)), row.support
        margin = 0.01 * min(upper - lower, 1)
        values[values < lower], values[values > upper] = lower + margin, upper - margin
        quantiles[:, index] = values
    return quantiles


def sum_by(group: np.ndarray, values: np.ndarray, size: int | None = None) -> np.ndarray:
    """Sum the rows of `values` within each `group`."""
    shape = (group.max() + 1 if size is None else size, len(group))
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), shape) @ values


def _sums(first: BlockDesign, second: BlockDesign, weight: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Column k of `first` times column l of `second` times `weight`, summed by level, as (level, k, l)."""
    _, row_levels, response_levels = shape
    sums = np.zeros((len(first.x), len(second.x), row_levels, weight.shape[1]))
    for k, x in enumerate(first.x):
        if first.row_level is None:
            sums[k, :, 0] = (x * second.x) @ weight
        else:
            for column, product in enumerate(x * second.x):
                sums[k, column] = sum_by(first.row_level, product[:, None] * weight, row_levels)
    sums *= first.response_x[:, None, None] * second.response_x[:, None]
    if first.response_level is not None:
        sums = sums @ np.eye(response_levels)[first.response_level]
    elif response_levels != weight.shape[1]:
        sums = sums.sum(axis=-1, keepdims=True) * np.ones(response_levels)
    return sums.reshape(*sums.shape[:2], row_levels * response_levels).transpose(2, 0, 1)


def _padded(likelihood: EffectLikelihood, shape: tuple[int, int, int]) -> EffectLikelihood:
    """`likelihood` for a block of this `shape`, with no information on responses beyond those in the data."""
    _, rows, responses = shape
    levels = (np.arange(rows)[:, None] * responses + np.arange(likelihood.score.shape[1] // rows)).ravel()

    def padded(values: np.ndarray, axis: int) -> np.ndarray:
        wide = np.zeros((*values.shape[:axis], rows * responses, *values.shape[axis + 1 :]))
        wide[(slice(None),) * axis + (levels,)] = values
        return wide

    return EffectLikelihood(*map(padded, likelihood, (2, 1, 1)))

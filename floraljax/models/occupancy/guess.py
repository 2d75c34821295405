"""A rough fit of the known species by Fisher scoring, which tells the sampler where to start and how to move.

It is a Laplace approximation with independent effects, that ignores the species never seen. Nothing that is
reported depends on its accuracy.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr

from floraljax.models.occupancy.conditional import Tally, occupied_if_missed
from floraljax.models.occupancy.design import PARTS, Block, Loading, Predictor
from floraljax.models.occupancy.effects import Evidence
from floraljax.models.occupancy.packing import sum_by
from floraljax.models.occupancy.parameters import Parameters
from floraljax.priors import Prior

MAX_ROUNDS = 15
# A step moves the logits of a level by at most this, in root mean square. Rounds end once all moves are
# small.
MAX_MOVE, SMALL_MOVE = 1.0, 0.05


class Cells(NamedTuple):
    """For each row and species: the score of each part, and the information within and between the parts."""

    score: dict[str, np.ndarray]
    information: dict[tuple[str, str], np.ndarray]


class Quadratic(NamedTuple):
    """A block's score and information by level, and the information that it shares with the fixed."""

    score: np.ndarray
    information: np.ndarray
    shared: np.ndarray


class Rough:
    """`values` holds each block as (level, column), in its basis. `sds` and `reliability` are by group."""

    def __init__(
        self,
        tally: Tally,
        predictors: Mapping[str, Predictor],
        blocks: Sequence[Block],
        parameters: Parameters,
    ) -> None:
        self.tally, self.predictors, self.blocks, self.parameters = tally, predictors, blocks, parameters
        self.shapes = [block.shape(tally.found.shape[1]) for block in blocks]
        by_row = {"detection": predictors["detection"], "occupancy": predictors["occupancy"].take(tally.site)}
        self.loadings = [
            {part: by_row[part].loadings[index] for part in PARTS} for index in range(len(blocks))
        ]
        edges = np.cumsum([0, *(shape[0] for shape in self.shapes)])
        self.ranges = [_quantiles(parameters.priors[a:b]) for a, b in pairwise(edges)]
        self.values = [np.zeros((rows * across, size)) for size, rows, across in self.shapes]
        self.values[0][0] = self.ranges[0][2]
        self.units = [1 / np.sqrt(np.diag(gram)) for gram in parameters.grams]
        self.sds = [
            np.clip(unit, low, high) for unit, (low, *_, high) in zip(self.units, self.ranges, strict=True)
        ]
        self.reliability: list[np.ndarray] = [np.empty(0)] * len(blocks)
        self.evidence: dict[int, Evidence] = {}
        for _ in range(MAX_ROUNDS):
            if max([self._improve(index) for index in range(1, len(blocks)) or [0]]) < SMALL_MOVE:
                break
        cells = self._cells()
        fixed = self._quadratic(cells, 0)
        self.precision = fixed.information[0] + np.diag(self._prior_precision())
        for index in range(1, len(blocks)):
            self._conclude(index, self._quadratic(cells, index))

    def _prior_precision(self) -> np.ndarray:
        """Of a normal like each fixed effect's prior, kept wide enough to tell that logits are not huge."""
        _, below, _, above, _ = self.ranges[0]
        return np.maximum(4 / np.square(above - below), 0.01 / np.square(self.units[0]))

    def _improve(self, index: int) -> float:
        """One joint step in the fixed effects and one group, then in its sds. Returns the largest move."""
        cells, prior = self._cells(), self._prior_precision()
        fixed = self._quadratic(cells, 0)
        matrix = fixed.information[0] + np.diag(prior)
        score = fixed.score[0] - prior * (self.values[0][0] - self.ranges[0][2])
        if not index:
            return self._move(0, np.linalg.solve(matrix, score)[None])
        own, values = self._quadratic(cells, index), self.values[index]
        covariance = np.linalg.inv(own.information + np.diag(self.sds[index] ** -2))
        alone = np.matvec(covariance, own.score - values / self.sds[index] ** 2)
        follows = covariance @ own.shared
        matrix -= np.tensordot(own.shared, follows, ([0, 1], [0, 1]))
        before = self.values[0][0].copy()
        moved = self._move(0, np.linalg.solve(matrix, score - np.tensordot(alone, own.shared))[None])
        moved = max(moved, self._move(index, alone - follows @ (self.values[0][0] - before)))
        # MacKay's update, with one level's worth of a middling sd to keep it from zero.
        reliability = 1 - np.diagonal(covariance, axis1=1, axis2=2) / self.sds[index] ** 2
        variance = (np.square(values).sum(axis=0) + np.square(self.units[index] / 2)) / (
            reliability.sum(axis=0) + 1
        )
        self.sds[index] = np.clip(np.sqrt(variance), self.ranges[index][0], self.ranges[index][-1])
        self.reliability[index] = reliability
        return moved

    def _move(self, index: int, step: np.ndarray) -> float:
        size = np.sqrt(np.maximum(np.vecdot(step @ self.parameters.grams[index], step), 0))
        self.values[index] += step / np.maximum(size / MAX_MOVE, 1)[:, None]
        if not index:
            np.clip(self.values[0], *_inside(self.parameters.priors[: step.size]), out=self.values[0])
        return float(size.max())

    def _cells(self) -> Cells:
        tally, bases = self.tally, self.parameters.bases
        blocks = [
            (basis @ v.T).reshape(shape)
            for basis, v, shape in zip(bases, self.values, self.shapes, strict=True)
        ]
        eta, a = (self.predictors[part].logits(part, blocks) for part in PARTS)
        site, sites, trials = tally.site, tally.sites[:, None], tally.trials[:, None]
        psi, p, log_missed = expit(a), expit(eta), tally.log_missed(eta)
        if_missed = occupied_if_missed(a, log_missed)
        z = tally.found + (sites - tally.found) * if_missed
        # Not knowing z loses the information E Var(z | y) v v', where v is 1 for a and -p_j for eta_j.
        lost = sites * psi * np.exp(log_missed) * (1 - if_missed)
        expected = trials * p + 1e-300
        total = tally.by_site(expected)[site]
        share, between = expected / total, lost[site] * expected
        occupancy = np.maximum(sites * psi * (1 - psi) - lost, 1e-12)[site] * share + 1e-300
        detection = np.maximum(
            expected * (sites * psi)[site] * (1 - p) - between * total, between**2 / occupancy
        )
        score = {
            "detection": tally.detections - z[site] * expected,
            "occupancy": (z - sites * psi)[site] * share,
        }
        pairs = [(one, other) for one in PARTS for other in PARTS]
        wide = [
            np.broadcast_to(cell, tally.detections.shape) for cell in (detection, between, between, occupancy)
        ]
        return Cells(score, dict(zip(pairs, wide, strict=True)))

    def _quadratic(self, cells: Cells, index: int) -> Quadratic:
        own, shape, bases = self.loadings[index], self.shapes[index], self.parameters.bases
        one = Loading(np.ones((1, len(self.tally.site))), np.ones((1, 1)))

        def information(other: int) -> np.ndarray:
            rows = [
                [_totals(own[a], self.loadings[other][b], cells.information[a, b], shape) for b in PARTS]
                for a in PARTS
            ]
            return bases[index].T @ np.block(rows) @ bases[other]

        score = np.concatenate(
            [_totals(own[part], one, cells.score[part], shape)[..., 0] for part in PARTS], axis=1
        )
        within = information(index)
        return Quadratic(score @ bases[index], within, information(0) if index else within)

    def _conclude(self, index: int, own: Quadratic) -> None:
        """A group's `Evidence`, with later columns integrated out, and the fixed effects' precision."""
        sds, size = self.sds[index], len(self.sds[index])
        explained = np.linalg.solve(own.information + np.diag(sds**-2), own.shared)
        left = self.precision - np.tensordot(own.shared, explained, ([0, 1], [0, 1]))
        # Where another group already follows a fixed effect, this one must not follow it too.
        taken = [name in self._followed(index) for name in self.parameters.fixed]
        anchor = np.where(taken, 0, own.shared)
        if not any(taken) and np.linalg.eigvalsh(left).min(initial=1) > 0:
            self.precision = left
        matrix = own.information.copy()
        pull = own.score + np.matvec(matrix, self.values[index]) + anchor @ self.values[0][0]
        for k in reversed(range(size)):
            weight = matrix[:, :k, k] / (matrix[:, k, k, None] + sds[k] ** -2)
            pull[:, :k] -= weight * pull[:, k, None]
            anchor[:, :k] -= weight[:, :, None] * anchor[:, k, None]
            matrix[:, :k, :k] -= weight[:, :, None] * matrix[:, k, None, :k]
        self.evidence[index] = Evidence(np.triu(matrix).transpose(1, 2, 0), pull.T, anchor.transpose(1, 0, 2))

    def _followed(self, index: int) -> set[str]:
        """The columns of the groups that go before this one: species first, and then in order."""
        order = sorted(range(1, len(self.blocks)), key=lambda other: self.blocks[other].label != "species")
        return {name for other in order[: order.index(index)] for name in self.blocks[other].names}


def _totals(own: Loading, other: Loading, cell: np.ndarray, shape: tuple[int, int, int]) -> np.ndarray:
    """Column k of `own` times column l of `other` times `cell`, summed by level: (level, k, l)."""
    _, rows, across = shape
    sums = np.zeros((len(own.x), len(other.x), rows, cell.shape[1]))
    for k, x in enumerate(own.x):
        if own.row_level is None:
            sums[k, :, 0] = (x * other.x) @ cell
        else:
            for place, product in enumerate(x * other.x):
                sums[k, place] = sum_by(own.row_level, product[:, None] * cell, rows)
    sums *= own.traits[:, None, None] * other.traits[:, None]
    if own.species_level is not None:
        sums = sums @ np.eye(across)[own.species_level]
    elif across != cell.shape[1]:
        sums = sums.sum(axis=-1, keepdims=True) * np.ones(across)
    return sums.reshape(*sums.shape[:2], rows * across).transpose(2, 0, 1)


def _quantiles(priors: Sequence[Prior]) -> np.ndarray:
    """Each prior's quantiles at -3, -1, 0, 1 and 3 standard deviations of a normal, as (5, prior)."""
    return np.reshape([prior.quantile(ndtr(np.array([-3.0, -1, 0, 1, 3]))) for prior in priors], (-1, 5)).T


def _inside(priors: Sequence[Prior]) -> np.ndarray:
    """Limits a little within each prior's support."""
    ends = [
        np.where(np.isfinite(one.support), one.quantile(np.array([0.001, 0.999])), one.support)
        for one in priors
    ]
    return np.reshape(ends, (-1, 2)).T

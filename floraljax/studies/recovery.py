"""The tables of a recovery study, with the Monte Carlo errors of Morris, White and Crowther (2019).

Only sums are carried from one block of replicates to the next, so memory does not grow with their number.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from floraljax.studies.rows import CRITERIA
from floraljax.studies.study import Study

TABLES = ("performance", "selection", "misspecification")
ENTRY = ["fit", "parameter", "period"]


class RunningMeans:
    """The running means of some columns, by `ENTRY` or other keys. A NaN takes no part."""

    def __init__(self, keys: list[str]) -> None:
        self.keys = keys
        self.sums = pd.DataFrame()

    def add(self, frame: pd.DataFrame, **measures: Any) -> None:
        values = pd.DataFrame(measures, frame.index, dtype=float)
        powers = pd.concat({"n": values.notna(), "x": values, "xx": values**2}, axis=1)
        powers.index = pd.MultiIndex.from_frame(frame[self.keys])
        both = pd.concat([self.sums, powers]) if len(self.sums) else powers
        self.sums = both.groupby(level=self.keys, sort=False).sum()

    def count(self, name: str) -> pd.Series:
        return self.sums["n", name]

    def mean(self, name: str) -> pd.Series:
        return self.sums["x", name] / self.count(name)

    def error(self, name: str) -> pd.Series:
        """The standard error of the mean. One value leaves it unknown."""
        variance = (self.sums["xx", name] / self.count(name) - self.mean(name) ** 2).clip(lower=0)
        return np.sqrt(variance / (self.count(name) - 1).where(self.count(name) > 1))

    def rate_error(self, name: str) -> pd.Series:
        return np.sqrt(self.mean(name) * (1 - self.mean(name)) / self.count(name))


def tables(study: Study, blocks: Iterable[tuple[int, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in TABLES}
    for cell, own in groupby(blocks, lambda pair: pair[0]):
        sums = _CellSums(study, cell)
        for _, block in own:
            sums.add(block)
        parts["performance"].append(labelled(study, cell, sums.performance()))
        if len(sums.choices.sums):
            parts["selection"].append(labelled(study, cell, sums.selection()))
        if len(sums.costs.sums):
            parts["misspecification"].append(labelled(study, cell, sums.misspecification()))
    return {name: pd.concat(found, ignore_index=True) for name, found in parts.items() if found}


def labelled(study: Study, cell: int, table: pd.DataFrame) -> pd.DataFrame:
    """`table` in the order of its `fit` column, after the columns of its cell and its fits."""
    table = table.sort_values("fit", kind="stable").reset_index(drop=True)
    fits = study.fits(cell)
    first = pd.DataFrame([study.design(cell) | {"fit": n} | fits[n] for n in table["fit"]])
    return pd.concat([first, table.drop(columns="fit")], axis=1)


class _CellSums:
    """One cell's sums. `true` gives each fit the rival that has the true structure, if one has."""

    def __init__(self, study: Study, cell: int) -> None:
        self.fits, self.rivals = study.fits(cell), study.rivals(cell)
        true_fits = {
            number
            for number, fit in self.fits.items()
            if all(fit[key] == study.cells[cell][key] for key in study.model.RIVALS)
        }
        self.true = {fit: best for group in self.rivals for best in true_fits & set(group) for fit in group}
        self.errors, self.costs, self.choices = (
            RunningMeans(ENTRY),
            RunningMeans(ENTRY),
            RunningMeans(["fit", "criterion"]),
        )
        self.replicates = 0

    def add(self, block: pd.DataFrame) -> None:
        self.replicates += block["replicate"].nunique()
        rows = block[block["truth"].notna()]
        passed = rows["failure"] == ""
        error = (rows["mean"] - rows["truth"]).where(passed)
        covered = rows["truth"].between(rows["lower"], rows["upper"]).astype(float).where(passed)
        rows = rows.assign(covered=covered, width=(rows["upper"] - rows["lower"]).where(passed))
        self.errors.add(rows, truth=rows["truth"], error=error, square=error**2, **rows[["covered", "width"]])
        pairs = rows.assign(true=rows["fit"].map(self.true)).merge(
            rows.rename(columns={"fit": "true"}), on=["replicate", "true", *ENTRY[1:]], suffixes=("", "_true")
        )
        if len(pairs := pairs[pairs["fit"] != pairs["true"]]):
            loss, ratio = pairs["covered_true"] - pairs["covered"], pairs["width"] / pairs["width_true"]
            self.costs.add(pairs, loss=loss, ratio=ratio.where(np.isfinite(ratio)))
        if choices := list(self._choices(block.drop_duplicates(["replicate", "fit"]))):
            chosen = pd.concat(choices, ignore_index=True)
            self.choices.add(chosen, chosen=chosen["chosen"])

    def _choices(self, fits: pd.DataFrame) -> Iterator[pd.DataFrame]:
        """Whether each fit has its group's lowest criterion, or NaN where one of the group has none."""
        for criterion in (name for name in CRITERIA if fits[name].notna().any()):
            for group in self.rivals:
                values = fits.pivot(index="replicate", columns="fit", values=criterion)[group].to_numpy()
                lowest = values == values.min(axis=1, keepdims=True)
                share = lowest / np.where(np.isnan(values).any(axis=1), np.nan, lowest.sum(axis=1))[:, None]
                yield pd.DataFrame(
                    {"fit": group * len(values), "criterion": criterion, "chosen": share.ravel()}
                )

    def performance(self) -> pd.DataFrame:
        means = self.errors
        rmse = np.sqrt(means.mean("square"))
        table = self._table(
            means,
            "error",
            truth=means.mean("truth"),
            bias=means.mean("error"),
            bias_mcse=means.error("error"),
            rmse=rmse,
            rmse_mcse=(means.error("square") / (2 * rmse)).where(rmse != 0, 0),
            coverage=means.mean("covered"),
            coverage_mcse=means.rate_error("covered"),
            width=means.mean("width"),
            width_mcse=means.error("width"),
        )
        # A fit that was refused in every replicate has no parameters to name, but must still show.
        lost = [
            (fit, "", "", self.replicates, self.replicates) for fit in self.fits.keys() - set(table["fit"])
        ]
        return pd.concat([table, pd.DataFrame(lost, columns=[*ENTRY, "fits", "failed"])]) if lost else table

    def selection(self) -> pd.DataFrame:
        means = self.choices
        table = self._table(
            means, "chosen", chosen=means.mean("chosen"), chosen_mcse=means.rate_error("chosen")
        )
        table.insert(1, "is_true", table["fit"].map(self.true) == table["fit"])
        return table

    def misspecification(self) -> pd.DataFrame:
        means = self.costs
        return self._table(
            means,
            "loss",
            coverage_loss=means.mean("loss"),
            coverage_loss_mcse=means.error("loss"),
            width_ratio=means.mean("ratio"),
            width_ratio_mcse=means.error("ratio"),
        )

    def _table(self, means: RunningMeans, counted: str, **columns: pd.Series) -> pd.DataFrame:
        failed = self.replicates - means.count(counted).astype(int)
        return pd.DataFrame(columns).assign(fits=self.replicates, failed=failed).reset_index()

"""The tables of a sensitivity study: each variant of the priors against the baseline."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from floraljax.results.summary import STATISTICS
from floraljax.studies import power_scaling
from floraljax.studies.recovery import ENTRY
from floraljax.studies.study import Study

TABLES = ("sensitivity", "conclusions", "best_family", "power_scaling")
# An estimate has moved if its median shifts by this many baseline sds, or its interval's width changes by
# this factor. At an ESS of 400, either is over five Monte Carlo standard errors of a normal posterior.
SHIFT, STRETCH = 0.5, 1.5


def tables(study: Study, blocks: Iterable[tuple[int, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    if not (parts := [block for _, block in blocks]):
        return {}
    rows = pd.concat(parts, ignore_index=True)
    cases = pd.DataFrame([{"fit": number} | label for number, label in study.fits(1).items()])
    changes = np.array([variant["change"] for variant in study["variants"]])
    rows = rows.assign(change=changes[rows["replicate"] - 1], converged=rows["failure"] == "").merge(cases)
    labels = [*cases, *ENTRY[1:]]
    compared = _compared(rows)
    shown = ["replicate", "change", *labels, *STATISTICS, "shift", "width_ratio", "moved", "converged"]
    found = {"sensitivity": compared[shown]}
    if len(others := compared[compared["replicate"] > 1]):
        found["conclusions"] = _conclusions(others, labels)
    if study.rivals(1):
        found["best_family"] = _best(rows.drop_duplicates(["replicate", "fit"]))
    if len(scaled := rows.loc[rows["power_pareto_k"].notna(), [*labels, *power_scaling.COLUMNS]]):
        words = [power_scaling.diagnosis(*row) for row in scaled[power_scaling.COLUMNS].to_numpy()]
        found["power_scaling"] = scaled.assign(diagnosis=words).reset_index(drop=True)
    return found


def _compared(rows: pd.DataFrame) -> pd.DataFrame:
    """With `shift`, `width_ratio` and `moved`, which are blank unless both fits converged."""
    rows = rows.assign(width=rows["upper"] - rows["lower"])
    baseline = rows.loc[(rows["replicate"] == 1) & rows["converged"], [*ENTRY, "median", "sd", "width"]]
    base = rows[ENTRY].merge(baseline, how="left").where(rows["converged"], axis=0)
    shift = ((rows["median"] - base["median"]) / base["sd"]).mask(rows["median"] == base["median"], 0)
    ratio = (rows["width"] / base["width"]).mask(rows["width"] == base["width"], 1)
    moved = (shift.abs() > SHIFT) | (ratio > STRETCH) | (ratio < 1 / STRETCH)
    return rows.assign(shift=shift, width_ratio=ratio, moved=moved.astype("boolean").where(shift.notna()))


def _conclusions(rows: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """For each estimate, how many variants move it, and the one that moves it most."""
    with np.errstate(divide="ignore"):
        size = np.maximum(rows["shift"].abs() / SHIFT, np.abs(np.log(rows["width_ratio"])) / np.log(STRETCH))
    rows, variants = rows.assign(size=size), rows["replicate"].nunique()
    counts = rows.groupby(labels, sort=False)["moved"].agg(moved_by="sum", failed="count").reset_index()
    worst = (
        rows.dropna(subset="size").sort_values("size", ascending=False, kind="stable").drop_duplicates(labels)
    )
    table = counts.merge(worst[[*labels, "change", "shift", "width_ratio"]], how="left")
    table = table.assign(variants=variants, failed=variants - table["failed"])
    table["verdict"] = np.select(
        [table["moved_by"].to_numpy(int) > 0, table["failed"] > 0], ["moves", "unknown"], "holds"
    )
    shown = [*labels, "verdict", "moved_by", "variants", "failed", "change", "shift", "width_ratio"]
    return table[shown].rename(columns={"change": "most_by"})


def _best(fits: pd.DataFrame) -> pd.DataFrame:
    """The family with the lowest LOO of those that converged, its lead, and whether it is the baseline's."""
    rows = []
    for place, own in fits.groupby(["replicate", "change", "land_use"], sort=False):
        ranked = own.dropna(subset="loo").sort_values("loo", kind="stable")
        family = ranked["family"].iloc[0] if len(ranked) else None
        lead = ranked["loo"].diff().iloc[1] if len(ranked) > 1 else np.nan
        rows.append((*place, family, lead, len(own) - len(ranked)))
    table = pd.DataFrame(rows, columns=["replicate", "change", "land_use", "family", "lead", "failed"])
    baseline = table["land_use"].map(table[table["replicate"] == 1].set_index("land_use")["family"])
    changed = (table["family"] != baseline).astype("boolean")
    return table.assign(changed=changed.where(table["family"].notna() & baseline.notna()))

"""Factors, groups of rows and the dates in labels, which both readers share."""

import numpy as np
import pandas as pd
import pytest

from floraljax.tables import Factor, RowGroups, natural_order
from floraljax.tables.dates import dates_in_labels


def test_numbers_in_labels_sort_by_value_and_before_text():
    labels = ["", "007", "7", "10", "a", "a2", "A10", "a-1", "b"]
    assert natural_order(labels[::-1]) == labels


def test_a_factor_merges_equal_labels_and_drops_unused_ones():
    factor = Factor.from_codes(np.array([3, 0, 2, 0]), ["s10", "unused", "s2", "s10"])
    assert (factor.levels, factor.labels.tolist()) == (("s2", "s10"), ["s10", "s10", "s2", "s10"])
    assert factor.take(np.array([0])).levels == factor.levels
    assert factor[np.array([0])].levels == ("s10",)


def test_groups_of_rows_match_pandas_even_if_their_keys_would_overflow():
    rng = np.random.default_rng(0)
    keys = [*rng.choice([-1, 0, 2**30], (3, 300)), rng.choice([0.5, 0.25, np.nan], 300)]
    expected = pd.DataFrame(dict(enumerate(keys))).groupby([0, 1, 2, 3], dropna=False).ngroup()
    np.testing.assert_array_equal(RowGroups.by(*keys).codes, expected)


@pytest.mark.parametrize(
    ("label", "dates"),
    [
        ("X2019.05.01", {"2019-05-01"}),
        ("y20190501", {"2019-05-01"}),
        ("1 Mai 2019 06:30", {"2019-05-01"}),
        ("43586", {"2019-05-01"}),
        ("01/05/19", {"2019-05-01", "2019-01-05"}),
        ("99-05-01", {"1999-05-01"}),
        *((label, set()) for label in ("20191", "y43586", "May 2019", "5 June", "y1.1.1")),
    ],
)
def test_the_dates_in_a_label(label, dates):
    assert {str(days[0]) for days in dates_in_labels([label])} == dates

import numpy as np
import pytest

from floraljax.errors import InputError
from floraljax.models.floral.reading import read_experts
from tests.survey.sheets import sheet


def test_ranges_and_best_guesses_become_proportions():
    experts = read_experts(
        sheet("Land use,Period,Min %,Max %,best_pct | NA,late,0,0.5, | NA,early,1,20,7.83")
    )
    assert list(experts) == ["land_use", "period", "min", "max", "best"]
    assert experts[["land_use", "period"]].to_numpy().tolist() == [["NA", "early"], ["NA", "late"]]
    np.testing.assert_array_equal(experts[["min", "max", "best"]], [[0.01, 0.2, 0.0783], [0, 0.005, np.nan]])


@pytest.mark.parametrize(
    "text",
    [
        "period,min_pct,max_pct | e,1,20",
        "period,min,max | e,1,20",
        "period,min,max | e,1%,20 %",
        "period,min_proportion,max_proportion | e,0.01,0.2",
    ],
)
def test_land_use_and_best_guess_are_optional(text):
    land_use, period, least, most, best = read_experts(sheet(text)).iloc[0]
    assert (land_use, period, least, most) == ("all", "e", 0.01, 0.2)
    assert np.isnan(best)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("period,min,max | e,0,0.2", "percentage or a proportion.*'max_pct'"),
        ("period,min_pct | e,0", "no column 'max_pct'"),
        ("period,min_pct,max_pct | e,20,1", "row 2, column 'min_pct'.*Swap"),
        ("period,min_pct,max_pct | e,5,5", "equals the minimum"),
        ("period,min_pct,max_pct | e,5,101", "0 to 100%"),
        ("period,min_pct,max_pct | e,,5", "has no value"),
        ("period,min_pct,max_pct,best_pct | e,1,5,6", "column 'best_pct'.*outside"),
        ("period,min_pct,max_pct | e,1,5 | E,2,6", "rows 2, 3.*more than one range"),
    ],
)
def test_bad_tables_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_experts(sheet(text))

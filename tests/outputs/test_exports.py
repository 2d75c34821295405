import numpy as np
import pandas as pd
import pytest

from floraljax import InputError
from floraljax.tables import write_csv
from tests.outputs.known import failing, known_fit, survey

SPRING, SUMMER = "floral_resources_spring_index", "floral_resources_summer_index"
SEASONS = {"early": "spring", "late": "summer"}
BIOPHYSICAL = f"""lucode,LULC_name,nesting_ground_availability_index,{SPRING},{SUMMER},note
1,Meadow,0.10,0.9,0.9,007
2,Rape,0.20,0.9,0.50,NA
3,Ley,1e-1,0.9,0.9,"a, b"
4,Maize,0,0.9,0.9,
5,Forêt,0.5,0.30,1,"1,200"
"""


def draws(fit, land_use, period=0):
    return fit.sel(land_use=land_use).draws("cover_mean")[..., period]


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "biophysical.csv"
    path.write_text(BIOPHYSICAL, "utf-8")
    return path


def test_invest_gets_mean_cover_and_all_else_is_untouched(known, table, tmp_path):
    filled = known.to_invest(table, seasons=SEASONS)
    write_csv(filled, tmp_path / "out.csv")
    meadow, late, rape, ley = (
        f"{np.median(draws(known, *place)):.6g}"
        for place in [("meadow",), ("meadow", 1), ("rape",), ("ley",)]
    )
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines() == [
        BIOPHYSICAL.splitlines()[0],
        f"1,Meadow,0.10,{meadow},{late},007",
        f"2,Rape,0.20,{rape},0.50,NA",
        f'3,Ley,1e-1,{ley},0.0,"a, b"',
        "4,Maize,0,0.0,0.0,",
        '5,Forêt,0.5,0.30,1,"1,200"',
    ]
    assert any("rape in late" in note for note in filled.attrs["notes"])
    assert table.read_text("utf-8") == BIOPHYSICAL


def test_the_mode_margin_exports_the_mean_too():
    fit = known_fit(survey(), margin="mode")
    mean = np.median(fit.draws("cover_mean")[..., 0])
    assert fit.draws("cover_mode")[..., 0].mean() < 0.7 * mean
    assert fit.to_invest()["floral_resources_early_index"].item() == pytest.approx(mean, rel=1e-5)
    assert fit.to_poll4pop()["Flor_Cov_P1_b"].item() == pytest.approx(100 * mean, rel=1e-5)


def test_the_most_specific_bloom_applies(known):
    whole = known.to_invest(seasons=SEASONS).set_index("land_use")
    bloom = {"late": 0.5, "rape": 0.25, "spring": 0.8, ("ley", "early"): 0.1}
    share = known.to_invest(seasons=SEASONS, bloom=bloom).set_index("land_use") / whole
    assert list(share.loc[["meadow", "rape", "ley"], SPRING]) == pytest.approx([0.8, 0.25, 0.1], rel=1e-4)
    assert share.loc["meadow", SUMMER] == pytest.approx(0.5, rel=1e-4)


def test_poll4pop_gets_percent_with_the_interval(known):
    filled = known.to_poll4pop(codes={"meadow": [7, 8]})
    late = 100 * draws(known, "meadow", 1)
    assert list(filled) == ["code", "lu", *(f"Flor_Cov_P{k}_{end}" for k in (1, 2) for end in "blu")]
    assert list(filled["code"]) == [7, 8]
    assert list(filled.iloc[1, 5:]) == pytest.approx(
        [np.median(late), *np.quantile(late, [0.025, 0.975])], rel=1e-5
    )


def test_poll4pops_own_table(known, real_data, tmp_path):
    source = real_data / "downstream" / "poll4pop_floralCover.csv"
    with pytest.raises(InputError, match="which fills which"):
        known.to_poll4pop(source, codes={"meadow": 27})
    filled = known.to_poll4pop(source, codes={"meadow": 27}, seasons={"early": [1, 2], "late": "P3"})
    write_csv(filled, tmp_path / "out.csv")
    lines = zip(*(path.read_text().splitlines() for path in (source, tmp_path / "out.csv")), strict=True)
    (changed,) = [new.split(",") for old, new in lines if old != new]
    expected = [100 * np.median(draws(known, "meadow", period)) for period in (0, 0, 1)]
    assert changed[0] == "27" and list(map(float, changed[2::3])) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("index", [[0, 1, 2], [9, 4, 6], ["a", "b", "c"], [1, 1, 1]])
def test_a_dataframe_keeps_its_types_and_rows(known, index):
    own = pd.DataFrame({"LUCODE": [None, 2.0, 1.0], SPRING.upper(): [None, 0.1, 0.2]}, index=index)
    before = own.copy()
    expected = own.assign(**{SPRING.upper(): [np.nan, 0.1, np.median(draws(known, "meadow"))]})
    pd.testing.assert_frame_equal(
        known.to_invest(own, codes={"Meadow": 1}, seasons={"early": "Spring"}), expected
    )
    pd.testing.assert_frame_equal(own, before)


def test_decimal_commas_become_points_where_the_model_reads_them(known, table):
    table.write_text(f"lucode;{SPRING};area\n1;0,5;1,5\n2;0,25;2\n")
    filled = known.to_invest(table, codes={"rape": 1}, seasons={"early": "spring"})
    assert (filled[SPRING][1], filled["area"][0]) == ("0.25", "1,5")


def test_codes_come_from_a_table_or_from_the_labels(known, table):
    codes = pd.DataFrame({"Land use": ["meadow", "meadow"], "lucode": ["04", "5.0E+00"]})
    filled = known.to_invest(table, codes=codes, seasons=SEASONS)
    assert (
        list(filled[SPRING]) == ["0.9"] * 3 + [pytest.approx(np.median(draws(known, "meadow")), rel=1e-5)] * 2
    )
    coded = known_fit(survey("3"))
    assert list(coded.to_invest(table, seasons=SEASONS)[SPRING].map(type)) == [str, str, float, str, str]
    assert coded.to_invest()["lucode"].item() == 3 and known.to_invest()["lucode"].isna().all()


def test_families_are_averaged_unless_one_is_named(sampled):
    averaged = sampled.averaged().query("parameter == 'cover_mean' and period == '$early$'")["median"]
    assert list(sampled.to_invest()["floral_resources_early_index"]) == pytest.approx(
        list(averaged), rel=1e-5
    )
    own = [np.median(case.draws("cover_mean")[..., 0]) for case in sampled.sel(family="independence")]
    assert list(sampled.to_poll4pop(family="independence")["Flor_Cov_P1_b"] / 100) == pytest.approx(
        own, rel=1e-5
    )


def test_a_failed_fit_is_refused_and_a_failed_family_named(known, sampled):
    with pytest.raises(InputError, match="rape did not converge"):
        failing(known, land_use="rape").to_invest()
    assert len(failing(known, land_use="rape").to_invest(codes={"meadow": 1})) == 1
    partly = failing(sampled, family="clayton")
    assert "NOT CONVERGED" in partly.to_poll4pop().attrs["notes"][0]
    with pytest.raises(InputError, match="did not converge"):
        partly.to_poll4pop(family="clayton")
    with pytest.raises(InputError, match="prior alone"):
        known_fit(survey(), prior_only=True).to_invest()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seasons": None}, "early=spring,late=summer"),
        ({"seasons": {"early": "sprng"}}, "Did you mean 'spring'"),
        ({"seasons": {"erly": "spring"}}, "Did you mean 'early'"),
        ({"seasons": {"early": "spring", "late": "spring"}}, "both fill"),
        ({"codes": {"meadow": 9}}, "has no lucode 9"),
        ({"codes": {"medow": 1}}, "Did you mean 'meadow'"),
        ({"codes": {"meadow": 1, "rape": 1}}, "both have code 1"),
        ({"codes": {"meadow": "one"}}, "whole number"),
        ({"bloom": 50}, "from 0 to 1"),
        ({"bloom": float("nan")}, "from 0 to 1"),
        ({"bloom": {"rap": 0.5}}, "Did you mean 'rape'"),
        ({"table": pd.DataFrame({"lucode": [1, 2]})}, "no row named 'ley'"),
        ({"table": pd.DataFrame({"lucode": [1, 1]}), "codes": {"ley": 1}}, "more than one row"),
        ({"table": pd.DataFrame({"lucode": [1, "x"], "name": ["ley", "rape"]})}, "row 1, column 'lucode'"),
        ({"table": pd.DataFrame({"class": [1]})}, "no column 'lucode'"),
    ],
)
def test_what_is_unclear_is_refused(known, table, options, message):
    with pytest.raises(InputError, match=message):
        known.to_invest(**({"table": table, "seasons": SEASONS} | options))

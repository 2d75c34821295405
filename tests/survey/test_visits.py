"""Tidy tables: labels, repeats, land uses, order, and the table written back."""

import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from floraljax.errors import InputError
from floraljax.models.floral.reading import read_survey
from floraljax.tables import write_csv
from tests.survey.sheets import column, sheet, survey


def test_a_tidy_table():
    found = survey(
        "Site,Land use,Period,Cover % | 10,NA,late,5 | 007,NA,late,2 | 007,NA,late,1 | 007,NA,early,0"
    )
    assert found.visits.drop(columns="place").to_numpy().tolist() == [
        ["007", "NA", "early", "1", "zero", 0, 0],
        ["007", "NA", "late", "1", "exact", 0.01, 0.01],
        ["007", "NA", "late", "2", "exact", 0.02, 0.02],
        ["10", "NA", "late", "1", "exact", 0.05, 0.05],
    ]
    assert (found.periods, found.land_uses, found.notes) == (("early", "late"), ("NA",), ())


@pytest.mark.parametrize(
    "periods",
    [
        ["early", "Mid", "late"],
        ["spring", "early summer", "late_summer", "autumn"],
        ["April", "May", "Jun", "August"],
        ["pre-bloom", "bloom", "post-bloom"],
        ["round2", "round10"],
        ["IV", "V", "IX"],
        ["late 2011", "early 2012"],
        ["30/05/2024", "2024-06-01", "15 June 2024"],
    ],
)
def test_periods_follow_the_season(periods):
    frame = pd.DataFrame({"site": "a", "period": periods[::-1], "cover": 20})
    assert read_survey(frame).periods == tuple(periods)


def test_periods_can_be_given_an_order_that_the_tidy_table_keeps():
    found = survey("site,period,cover | a,dry,20 | a,wet,30", period_names="wet,dry")
    assert found.periods == read_survey(found.tidy()).periods == ("wet", "dry")
    with pytest.raises(InputError, match=r"row 2: period 'dry' is not in --period-names"):
        survey("site,period,cover | a,dry,20 | a,wet,30", period_names="wet,hot")


def test_spellings_of_one_land_use_or_period_are_merged():
    found = survey(
        "site,habitat,period,cover | a,field edge,early,20 | b,Field_edge.,Early,5 | c,field edge,early,5"
    )
    assert (found.land_uses, found.periods) == (("field edge",), ("early",))
    assert "'Field_edge.' was read as 'field edge'" in " ".join(found.notes)


def test_visits_that_were_not_made_need_no_date():
    text = "site,period,visit,date,cover | a,early,1,2024-05-01,20 | a,early,2,,NA | a,early,3,,NA"
    assert column(text, "kind") == ["exact", "missing", "missing"]
    assert len(read_survey(sheet(text).drop(columns="visit")).visits) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,period,visit,cover | a,early,1,20 | a,early,1,20", "rows 2, 3, column 'visit'.*--collapse"),
        ("site,period,date,cover | a,early,2024-05-20,20 | a,early,20/5/2024,3", "column 'date'.*repeated"),
        ("site,period,visit,date,cover | a,e,1,2024-05-20,20 | a,e,2,2024-05-20,3", "one day, --visit"),
        ("site,period,species,cover | a,early,Poa,20 | a,early,Geum,3", "a row for each 'species'"),
        ("site,period,cover | A1,early,20 | a1,late,3 | A1,late,3", "row 3.*another spelling of 'A1'"),
        ("site,land_uses,period,cover | a,b,early,20", "has 'land_uses'"),
        ("site,period,cover,cover_pct | a,early,20,20", "several columns of cover"),
        ("site,land_use,period,cover | a,g,early,20 | b,early,5,", "row 3.*Add the missing cell"),
        ("site,period,cover | a,early,20 | ,early,5", "row 3, column 'site'"),
        ("site,cover | a,20", "--period .*--cutoffs.*--period-names"),
        ("plot,period,cover | a,early,20", "no column 'site'.*--site"),
    ],
)
def test_doubtful_tables_are_refused(text, message):
    with pytest.raises(InputError, match=message):
        survey(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sum_ovr": "x"}, "Did you mean 'sum_over'"),
        ({"unit": "percnt"}, "Did you mean 'percent'"),
        ({"cap": "no"}, "True or False"),
        ({"period": "period", "cutoffs": "30 June"}, "not both"),
        ({"year_starts": 7.0}, "month's number"),
        ({"divide_by": 0}, "positive number"),
        ({"sum_over": "site"}, "two parts"),
        ({"date": "site,period"}, "one column, or three"),
        ({"cutoffs": "30 June"}, "no column 'date'"),
        ({"site_land_use": {"b": "meadow"}}, "The sites are 'a'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        survey("site,period,cover | a,early,20", **options)


def test_a_site_may_have_several_land_uses_by_design_but_not_by_a_slip():
    header = "site,land_use,period,visit,cover"
    design = " | ".join(f"s{n},{use},early,1,20" for n in range(6) for use in ("crop", "edge"))
    assert len(survey(f"{header} | {design}").visits) == 12
    apart = " | ".join(f"{use}{n},{use},early,1,20" for n in range(6) for use in ("crop", "edge"))
    slip = f"{header} | {apart} | crop0,edge,early,1,20"
    with pytest.raises(InputError, match=r"rows 2, 14, column 'land_use'.*'crop0'.*'crop', 'edge'"):
        survey(slip)
    assert len(survey(slip, site="site,land_use").visits) == 13
    assert len(survey(slip, site_land_use={"crop0": "crop"}, collapse=True).visits) == 12


def test_copies_are_not_taken_for_visits_even_without_a_date():
    text = "site,period,cover_pct" + "".join(f" | s{n},early,{n + 1}" * 2 for n in range(6))
    with pytest.raises(InputError, match=r"rows 2, 3.*same cover.*--collapse"):
        survey(text)
    assert len(survey(text, collapse=True).visits) == 6
    assert len(survey(text + " | s0,early,9").visits) == 13
    with pytest.raises(InputError, match=r"column 'round'.*repeated"):
        survey("site,period,round,cover | a,early,1,20 | a,early,1,5")


def test_reading_imports_no_jax():
    code = "import sys, floraljax.models.floral.reading; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


CELLS = st.floats(0, 1).map(repr) | st.sampled_from(
    ["0", "1", "", "<1%", "0-1%", "1-5%", "6-10%", ">60%", "12.5%"]
)
ROWS = st.lists(
    st.tuples(
        st.sampled_from(["007", "7", "=a", "NA", "Å, b"]),
        st.sampled_from(["NA", "-x"]),
        st.sampled_from(["early", "late", "2"]),
        CELLS,
    ),
    max_size=12,
).map(lambda rows: [(f"{site} {use}", use, period, cover) for site, use, period, cover in rows])
ANCHORS = [("z", "NA", "2", "0.5")]
COLUMNS = ["site", "land_use", "period", "cover_proportion"]


@given(ROWS, st.randoms())
def test_order_of_rows_changes_nothing(rows, random):
    rows = rows + ANCHORS
    first = read_survey(pd.DataFrame(rows, columns=COLUMNS))
    second = read_survey(pd.DataFrame(random.sample(rows, len(rows)), columns=COLUMNS))
    assert len(first.visits) == len(rows)
    pd.testing.assert_frame_equal(first.visits, second.visits, check_exact=True)
    assert (first.periods, first.notes) == (second.periods, second.notes)


@given(ROWS)
def test_the_tidy_table_reads_back_exactly(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "tidy.csv"
    first = read_survey(pd.DataFrame(rows + ANCHORS, columns=COLUMNS))
    write_csv(first.tidy(), path)
    for second in read_survey(path), read_survey(first.tidy()):
        pd.testing.assert_frame_equal(first.visits, second.visits, check_exact=True)
        assert first.periods == second.periods

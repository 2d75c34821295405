"""Which sites are one replicate."""

import pandas as pd
import pytest

from floraljax.errors import InputError
from floraljax.models.floral.reading import Survey, read_survey
from floraljax.tables import write_csv
from tests.survey.sheets import column, survey

YEARS = "site,{},period,cover_pct | a,{},e,3 | a,{},e,5 | b,{},e,4 | b,{},e,6"
SUBPLOTS = "site,{},period,cover_pct | 1,A,e,3 | 2,A,e,5 | 3,B,e,4 | 4,B,e,6 | 5,C,e,2"


def labelled(*sites, header="remark", cells="...."):
    rows = (f"{site},{cell},e,{n}" for n, (site, cell) in enumerate(zip(sites, cells, strict=True)))
    return " | ".join([f"site,{header},period,cover_pct", *rows])


GROUPED = [
    (YEARS.format("year", *[2020, 2021] * 2), {"site": "site,year"}, "aabb"),
    (YEARS.format("year", *[2020, 2021] * 2), {"site": "year,site"}, "abab"),
    (YEARS.format("Jahr", *[1, 2] * 2), {"site": "site,Jahr"}, "aabb"),
    (YEARS.format("survey_year", *[20, 21] * 2), {"site": "site,survey_year"}, "aabb"),
    (YEARS.format("kausi", *["2020/21", "2021/22"] * 2), {"site": "site,kausi"}, "aabb"),
    (YEARS.format("date", *["2020-05-01", "2021-05-01"] * 2), {"site": "site,year"}, "aabb"),
    (labelled("a_2020", "a_2021", "b_2020", "c", header="yr", cells=[2020, 2021] * 2), {}, "aabc"),
    (labelled("a20", "a21", "b20", "b21", header="year", cells=[2020, 2021] * 2), {}, "aabb"),
    (labelled("a (2020)", "a (2021)", "b (2020)", "b (2021)"), {}, "aabb"),
    (SUBPLOTS.format("plot"), {"place": "plot"}, "AABBC"),
    (SUBPLOTS.format("Place"), {}, "AABBC"),
    (labelled(1, 2, 3, 4, header="plot", cells="AABB"), {"place": "plot"}, "AABB"),
]
APART = [
    (labelled("p2001", "p2002", "p2003", "p2004"), {}),
    (labelled(2001, 2002, 2003, 2004), {}),
    (labelled("a-2001", "a-2002", "b-2001", "b-2002", header="year", cells=[2023] * 4), {}),
    (labelled("s19", "s20", "s21", "s22", header="year", cells=[2020, 2020, 2021, 2020]), {}),
    (labelled(1, 2, 3, 4, header="place", cells="NNSS"), {}),
    (labelled(1, 1, 2, 2, header="place", cells="ABCA"), {}),
    (YEARS.format("plot", *[1, 2] * 2), {"site": "site,plot"}),
    (YEARS.format("year", *[2020, 2021] * 2), {"site": "site,year", "place": "site,year"}),
]


@pytest.mark.parametrize(("text", "options", "places"), GROUPED)
def test_sites_that_belong_together_are_one_place(text, options, places):
    found = survey(text, **options)
    assert found.places.tolist() == list(places)
    assert any(f"lie in {len(set(places))} places" in note for note in found.notes)


@pytest.mark.parametrize(("text", "options"), APART)
def test_other_sites_are_places_of_their_own(text, options):
    found = survey(text, **options)
    assert found.visits["place"].tolist() == found.visits["site"].tolist()
    assert not any("place" in note for note in found.notes)


@pytest.mark.parametrize(("text", "options"), [case[:2] for case in GROUPED + APART])
def test_the_tidy_table_keeps_the_places(tmp_path, text, options):
    first = survey(text, **options)
    write_csv(first.tidy(), tmp_path / "tidy.csv")
    pd.testing.assert_frame_equal(read_survey(tmp_path / "tidy.csv").visits, first.visits)


def test_a_plain_survey_needs_no_column_of_places():
    found = survey(labelled(*"abcd"))
    assert "place" not in found.tidy()
    bare = Survey(found.visits.drop(columns="place"), found.periods)
    assert bare.places.tolist() == list("abcd")
    assert bare.tidy().equals(found.tidy())


def test_a_site_lies_in_one_place():
    text = labelled(1, 2, 1, 2, header="plot", cells="AABB")
    with pytest.raises(InputError, match=r"site '1' lies in the places 'A', 'B'.*--site"):
        survey(text, place="plot")
    assert column(text, "place", site="plot,site", place="plot") == list("AABB")

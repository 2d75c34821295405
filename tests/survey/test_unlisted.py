"""Quadrats and visits without a row, and rows that a sum could count wrongly."""

import numpy as np
import pandas as pd
import pytest

from floraljax.errors import InputError
from floraljax.models.floral.reading import read_survey
from tests.survey.sheets import column, survey

NESTED = {"sum_over": "species", "average_over": "quadrat"}


@pytest.fixture
def complete():
    """Five quadrats at each of 8 sites. Some are empty, but never all or none of a site's."""
    frame = pd.MultiIndex.from_product([range(8), range(5)], names=["site", "quadrat"]).to_frame(index=False)
    empty = (frame["quadrat"] + frame["site"]) % 5 <= frame["site"] % 3
    cover = np.random.default_rng(1).integers(1, 40, len(frame))
    return frame.assign(period="early", species="Geum", cover_pct=np.where(empty, 0, cover))


def percent(frame, **options):
    return 100 * read_survey(frame, **options).visits["lower"]


def test_unequal_numbers_of_quadrats_are_asked_about(complete):
    listed = complete[complete["cover_pct"] > 0]
    with pytest.raises(InputError, match=r"unequal numbers.*--quadrats 5 .*--quadrats listed"):
        read_survey(listed, **NESTED)
    right = complete.groupby("site")["cover_pct"].mean()
    np.testing.assert_allclose(percent(listed, quadrats="5", **NESTED), right)
    np.testing.assert_allclose(percent(listed.assign(n=5), quadrats="n", average_over="quadrat"), right)
    surveyed = listed.groupby("site")["cover_pct"].mean()
    np.testing.assert_allclose(percent(listed, quadrats="listed", **NESTED), surveyed)
    with pytest.raises(InputError, match=r"lists 4 quadrats, but --quadrats.*had 3"):
        read_survey(listed, quadrats=3, **NESTED)


def test_a_sheet_that_lists_its_empty_quadrats_settles_the_question(complete):
    frame = complete.iloc[:-2]
    right = frame.groupby("site")["cover_pct"].mean()
    np.testing.assert_allclose(percent(frame, **NESTED), right)
    np.testing.assert_allclose(
        percent(frame.replace({"cover_pct": {0: None}}), blank="zero", **NESTED), right
    )


def test_one_row_for_an_empty_visit_does_not_settle_it():
    text = "site,period,quadrat,cover_pct | a,e,1,4 | a,e,2,6 | b,e,2,8 | c,e,1,0"
    with pytest.raises(InputError, match="unequal numbers"):
        survey(text, average_over="quadrat")
    assert column(text, "lower", average_over="quadrat", quadrats=2) == [0.05, 0.04, 0]


def test_visits_without_a_row_are_asked_about():
    text = "site,period,visit,species,cover_pct | a,e,1,x,1 | a,e,2,x,2 | a,l,1,x,3 | b,e,1,x,4 | b,e,2,x,5"
    text += " | c,e,1,x,6"
    with pytest.raises(InputError, match=r"no rows for 3 visits.*--unlisted zero.*--unlisted missing"):
        survey(text, sum_over="species")
    filled = survey(text, sum_over="species", unlisted="zero")
    assert filled.visits["lower"].tolist() == [0.01, 0.02, 0.03, 0.04, 0.05, 0, 0.06, 0, 0]
    pd.testing.assert_frame_equal(read_survey(filled.tidy()).visits, filled.visits)
    assert len(survey(text, sum_over="species", unlisted="missing").visits) == 6
    assert len(survey(text + " | c,l,1,none,0", sum_over="species").visits) == 7


def test_sums_and_averages_cannot_change_places(complete):
    with pytest.raises(InputError, match=r"a sum over 'quadrat'.*--average-over"):
        read_survey(complete, sum_over="quadrat")
    with pytest.raises(InputError, match=r"an average over 'species'.*--sum-over"):
        read_survey(complete, average_over="species,quadrat")


def test_rows_entered_twice_are_not_added_in_silence(complete):
    twice = pd.concat([complete, complete.nlargest(1, "cover_pct")], ignore_index=True)
    with pytest.raises(InputError, match=r"count twice.*--collapse.*--divide-by 1"):
        read_survey(twice, **NESTED)
    np.testing.assert_allclose(percent(twice, collapse=True, **NESTED), percent(complete, **NESTED))
    added = twice.groupby("site")["cover_pct"].sum() / 5
    np.testing.assert_allclose(percent(twice, divide_by=1, **NESTED), added)
    with pytest.raises(InputError, match="Delete the copy"):
        read_survey(pd.concat([complete] * 2), sum_over="species,quadrat", divide_by=5)


def test_a_visit_that_goes_on_the_next_day_is_one_visit():
    head = "site,period,date,quadrat,species,cover_pct | a,e,2024-05-01,1,x,2 | "
    assert column(head + "a,e,2024-05-02,2,x,4", "lower", **NESTED) == [0.03]
    assert column(head + "a,e,2024-05-02,1,x,4", "lower", **NESTED) == [0.02, 0.04]
    stray = head + "a,e,2024-05-02,1,y,4"
    with pytest.raises(InputError, match=r"row 3.*one day after.*--visit date"):
        survey(stray, **NESTED)
    assert column(stray, "lower", visit="date", **NESTED) == [0.02, 0.04]
    others = "".join(f" | s{n},e,2024-05-01,1,x,1" for n in range(9))
    assert column(stray + others, "lower", **NESTED) == [0.06] + [0.01] * 9

"""Merged cells, rows of units and grouped digits."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from floraljax.errors import InputError
from floraljax.models.floral.reading import read_survey
from floraljax.tables import read_table

ROWS = [["site", "period", "cover_pct"], [7, "early", 3], [7, "late", 4], [8, "early", 5], [8, "late", 6]]


def merged(folder, rows, *ranges):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in ranges:
        book.active.merge_cells(cells)
    book.save(folder / "sheet.xlsx")
    return folder / "sheet.xlsx"


def test_a_merged_label_applies_to_each_row(tmp_path):
    found = read_survey(merged(tmp_path, [["Flowers"], *ROWS], "A1:C1", "A3:A4", "A5:A6"))
    assert found.visits.equals(read_survey(pd.DataFrame(ROWS[1:], columns=ROWS[0])).visits)


@pytest.mark.parametrize("value", [3, "<1"])
@pytest.mark.parametrize("options", [{}, {"blank": "zero"}])
def test_a_merged_cover_is_named(tmp_path, value, options):
    rows = [ROWS[0], [7, "early", value], *ROWS[2:]]
    with pytest.raises(InputError, match=r"rows 2, 3, column 'cover_pct': the cells C2:C3 are merged"):
        read_survey(merged(tmp_path, rows, "C2:C3"), **options)


def test_visits_merged_side_by_side_are_named(tmp_path):
    path = merged(tmp_path, [["site", "early", "late"], ["a", 20, 30], ["b", 5, 6]], "B3:C3")
    with pytest.raises(InputError, match="B3:C3 are merged"):
        read_survey(path, wide="early,late")


def test_merged_cells_stay_with_their_column_when_others_are_dropped(tmp_path):
    table = read_table(merged(tmp_path, ROWS, "C2:C3")).without(["site"])
    with pytest.raises(InputError, match="C2:C3 are merged"):
        table.numbers("cover_pct")


def test_a_header_may_be_merged_over_the_row_of_units(tmp_path):
    rows = [["site", "period", "cover"], [None, None, "%"], *ROWS[1:]]
    assert read_survey(merged(tmp_path, rows, "A1:A2", "B1:B2")).visits["lower"].tolist() == [
        0.03,
        0.04,
        0.05,
        0.06,
    ]


@pytest.mark.parametrize(
    "units",
    [
        ",,m,%",
        "-,yyyy-mm-dd,m a.s.l.,percent",
        "units,,(m),[%]",
        "plot name,day of visit,metres,% of ground",
        ",,m,",
        ",,-,-",
        "-,-,-,-",
        "\u2014,\u2014,m,\u2014",
    ],
)
def test_a_row_of_units_is_no_record(tmp_path, units):
    (path := tmp_path / "sheet.csv").write_text(
        f"site,date,height,cover\n{units}\na,2024-05-01,5,1\nb,2024-05-02,7,2\n"
    )
    table = read_table(path)
    assert table.rows.tolist() == [3, 4]
    assert table.heading("height") == f"height {units.split(',')[2]}".strip()


@pytest.mark.parametrize("first", ["m,NA,NA", "c,,", "x,m,h", "x,trace,", ",,5%", "a,%,"])
def test_an_odd_first_record_is_kept(tmp_path, first):
    (path := tmp_path / "sheet.csv").write_text(f"site,v1,v2\n{first}\na,5,1\nb,7,2\n")
    assert len(read_table(path, expect=["site", "v1"])) == 3


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "987.25", "1,200", "12,345,678"], [1234.5, 987.25, 1200, 12345678]),
        (["1.234,5", "987,25", "1.200"], [1234.5, 987.25, 1200]),
        (["1 234,5", "-1\u00a0234,567", "12\u202f000", "3,125"], [1234.5, -1234.567, 12000, 3.125]),
        (["1'234.5", "0.5"], [1234.5, 0.5]),
    ],
)
def test_grouped_digits(cells, values):
    np.testing.assert_array_equal(read_table(pd.DataFrame({"n": cells})).numbers("n"), values)


@pytest.mark.parametrize("text", ["12,34.5", "1 23,5", "1,234.5.6", "0 100"])
def test_wrongly_grouped_digits_are_refused(text):
    with pytest.raises(InputError, match="is not a number"):
        read_table(pd.DataFrame({"n": [text]})).numbers("n")

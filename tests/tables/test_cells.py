"""Columns as labels and numbers, and the CSV files that we write."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from floraljax.errors import InputError
from floraljax.tables import read_table, write_csv


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("cells") / "table.csv"


def table_of(path, text):
    path.write_text(text, encoding="utf-8")
    return read_table(path)


def test_headers_match_loosely_but_never_ambiguously(path):
    table = table_of(path, "Land Use,Cover (%),date,Date,a_b,a b\n1,2,3,4,5,6\n")
    assert table.find("habitat", "land_use") == "Land Use"
    assert table.find("cover_pct") == "Cover (%)"
    assert table.find("cover") is None
    assert table.find("Date") == "Date"
    with pytest.raises(InputError, match="both a column 'a_b' and a column 'a b'"):
        table.find("ab")
    with pytest.raises(InputError, match=r"Did you mean 'Land Use'\?.*--land-use"):
        table.require("land_uses", option="land_use")


def test_a_repeated_header_matters_only_if_it_is_used(path):
    table = table_of(path, "site,note,note\na,b,c\n")
    assert table.frame().to_numpy().tolist() == [["a", "b", "c"]]
    with pytest.raises(InputError, match="Rename one"):
        table.labels("note")


def test_errors_name_row_column_and_value(path):
    table = table_of(path, "site,n,m\na,1,1\n,lots,NA\n")
    with pytest.raises(InputError, match="row 3, column 'site': the cell is blank"):
        table.labels("site")
    with pytest.raises(InputError, match="row 3, column 'n': 'lots' is not a number"):
        table.numbers("n")
    with pytest.raises(InputError, match="row 3, column 'm': 'NA' has no value"):
        table.numbers("m", blank_ok=False)


@pytest.mark.parametrize("text", ["inf", "1e999", "1_000", "0x10", "1.2.3", "1 2", "--1", "TRUE", "#DIV/0!"])
def test_what_only_looks_like_a_number_is_refused(text):
    with pytest.raises(InputError, match="is not a number"):
        read_table(pd.DataFrame({"n": [text]})).numbers("n")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a,n\nx,1.234\n", 1.234),
        ("a;n\nx;1,234\n", 1.234),
        ("a\tn\nx\t1,234\ny\t0,5\n", 1.234),
        ("a\tn\n0,5\t1,234\n", 1.234),
        ('a,n\nx,"1,234"\n', None),
        ('a,n\nx,"1,234"\ny,0.5\n', None),
        ("a;n\n0,5;1.234\n", None),
    ],
)
def test_a_mark_before_three_digits_is_never_guessed(path, text, value):
    table = table_of(path, text)
    assert table.numbers("n", small=True)[0] == 1.234
    if value is None:
        with pytest.raises(InputError, match="for decimals or for thousands"):
            table.numbers("n")
    else:
        assert table.numbers("n")[0] == value


def test_whole_numbers_saved_as_floats_are_the_same_labels(path):
    table = table_of(path, "year,plot\n2011.0,1.0\n2012.0,1.10\n")
    assert table.labels("year").tolist() == ["2011", "2012"]
    assert table.labels("plot").tolist() == ["1.0", "1.10"]


def test_a_row_of_totals_is_no_site(path):
    with pytest.raises(InputError, match=r"row 4.*row of totals"):
        table_of(path, "site,n\na,1\nb,2\nTotal,3\n").labels("site")
    with pytest.raises(InputError, match=r"row 4, column 'use'.*row of totals"):
        table_of(path, "use,site,n\nley,a,1\nley,b,2\nTotal,,3\n").labels("site")


def test_formulas_are_written_as_text_and_numbers_as_numbers(path):
    labels = ["=1+1", "+A1", "-A1", "@x", " =x", "'=x", "-3.5", "a=b"]
    write_csv(pd.DataFrame({"=label": pd.Categorical(labels), "n": -0.1 - 0.2}), path)
    rows = list(csv.reader(path.read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=label", *(f"'{label}" for label in labels[:6]), "-3.5", "a=b"]
    assert rows[1][1] == "-0.30000000000000004"
    assert read_table(path).text("=label").tolist() == labels


def test_a_failed_write_leaves_the_old_file(tmp_path):
    class Unwritable:
        def __str__(self):
            raise OSError("disk full")

    (path := tmp_path / "table.csv").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_csv(pd.DataFrame({"a": [Unwritable()]}), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


CELLS = st.text("ab7 ,;\t\"'=+-@%.\n\rä", max_size=8)


@given(
    st.lists(
        st.tuples(CELLS, CELLS, st.floats(allow_nan=False, allow_infinity=False)), min_size=1, max_size=6
    )
)
@example([("a", "\r=1", 0.0), ("", " ", 0.0)])
def test_what_we_write_reads_back_untouched(path, rows):
    frame = pd.DataFrame(rows, columns=["site", "note", "value"])
    write_csv(frame, path)
    table = read_table(path, expect=frame.columns)
    assert table.frame()[["site", "note"]].to_numpy().tolist() == [list(row[:2]) for row in rows]
    np.testing.assert_array_equal(table.numbers("value"), frame["value"])


@given(st.binary(max_size=40) | st.text("a1,;\t\"\n\r '", max_size=40).map(str.encode), st.booleans())
def test_any_bytes_give_a_table_or_an_input_error(path, content, with_header):
    path.write_bytes(b"a,b\n" * with_header + content)
    try:
        table = read_table(path, expect=["a", "b"])
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert table.frame().shape == (len(table.rows), len(table.columns))

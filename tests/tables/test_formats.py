"""Files as people save them give the clean file's cells, or a message that names the cause."""

import io
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from floraljax.errors import InputError
from floraljax.tables import read_table

CLEAN = "site,land_use,cover\n007,äng,0.5\nNA,field edge,12.25\nx,äng,\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "sheet.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return read


def workbook(formats=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for cell, code in dict(formats).items():
        sheet[cell].number_format = code
    book.save(content := io.BytesIO())
    return content.getvalue()


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("12.25", '"12,25"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "latin-1": CLEAN.encode("latin-1"),
    "latin-1 and cr": SEMICOLONS.replace("\n", "\r").encode("latin-1"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accents": CLEAN.replace("ä", "a\u0308", 1),
    "header spelling": CLEAN.replace("site,land_use,cover", ' SITE ,"Land\nuse",Cover\u00a0'),
    "spaces": CLEAN.replace(",", " , "),
    "spaces round quotes": CLEAN.replace(",field edge,", ', "field edge" ,'),
    "title": "Flowers, 2024\n\n" + CLEAN,
    "padded title": "Flowers;;\nObserver;AB;\n;;\n" + SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\nNA", "\n,,\n\n \nNA") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "short last row": CLEAN.replace("äng,\n", "äng\n"),
    "joined files": CLEAN.replace("\nNA", "\nsite,land_use,cover\nNA"),
    "percent signs": CLEAN.replace("0.5", "0.5 %").replace("12.25", "12.25%"),
    "r's write.table": '"site" "land_use" "cover"\n"1" "007" "äng" 0.5\n"2" "NA" "field edge" 12.25\n'
    '"3" "x" "äng" NA\n',
    **{
        f"missing as {na}": CLEAN.replace("äng,\n", f"äng,{na}\n") for na in ("NA", "n/a", "#N/A", "NaN", "-")
    },
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_saved_forms_give_the_clean_cells(read, content):
    table = read(content, expect=["site", "cover"])
    assert table.labels(table.require("site")).tolist() == ["007", "NA", "x"]
    assert table.labels(table.require("land_use")).tolist() == ["äng", "field edge", "äng"]
    np.testing.assert_array_equal(table.numbers(table.require("cover")), [0.5, 12.25, np.nan])


@pytest.mark.parametrize("form", ["clean", "semicolons", "title", "padded title", "sep line", "empty rows"])
def test_the_header_is_found_without_expected_names(read, form):
    assert read(SAVED[form]).columns == ("site", "land_use", "cover")


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    assert read('Title\n\nsite,"two\nlines"\na,1\n\nb,2\n').rows.tolist() == [4, 6]


def test_a_header_one_field_short_has_row_names(read):
    table = read('"X1","X2"\n"Aglais",0,3\n"Pieris",1,2\n')
    assert table.frame().to_dict("list") == {"": ["Aglais", "Pieris"], "X1": ["0", "1"], "X2": ["3", "2"]}


def test_one_column_keeps_its_spaces(read):
    assert read("species\nParus major\nPica pica\n", expect=["species"]).labels("species")[0] == "Parus major"


def test_long_files_keep_every_row_in_place(read):
    table = read("a,b\n" + "".join(f"{n},{2 * n}\n" if n != 700 else "700\n" for n in range(1700)))
    expected = np.where(np.arange(1700) == 700, np.nan, 2 * np.arange(1700))
    np.testing.assert_array_equal(table.numbers("b"), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"\xef\xbb\xbf", "is empty"),
        ("\n,,\n", "is empty"),
        ("site,cover\n", "no rows of data"),
        ("site,cover\na,1\nb,0,5\n", "row 3: more cells than the header's 2"),
        ("site,period,cover\na,early,0,5\nb,early,1,5\n", "rows 2, 3: more cells"),
        ("site,cover,note\na,1,\nb,0,5,\n", "row 3: more cells"),
        ('site,cover\na,1\n"b,2\nc,3\n', "row 3: a quotation mark is not closed"),
        ("site,cover\n" + "," * 20_000 + "1\n", "more than 16,384 columns"),
        (b"\x1f\x8b\x08\x00\x00", "not plain text"),
        (b"\xd0\xcf\x11\xe0\xa1", "old or password-protected"),
        (b"PK\x03\x04broken", "cannot be read as a workbook"),
        (b"PAR1brokenPAR1", "cannot be read as Parquet"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_broken_files_are_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, expect=["site", "cover"])


def test_only_local_files_of_a_sane_size_are_read(tmp_path, monkeypatch):
    (path := tmp_path / "sheet.csv").write_text(CLEAN, encoding="utf-8")
    monkeypatch.setattr("floraljax.tables.reading.MAX_BYTES", 10)
    refused = {path.as_uri(): "not a local file", tmp_path / "no": "Cannot read", tmp_path: "Cannot read"}
    for source, message in {**refused, path: "larger than", 3: "path or a pandas"}.items():
        with pytest.raises(InputError, match=message):
            read_table(source)


def test_workbook_cells_are_read_as_shown(read):
    rows = [
        ["Survey"],
        [],
        ["site", "cover", "date"],
        [7, 0.0783, datetime(2024, 6, 5)],
        ["NA", 12],
        [3.0, 12],
    ]
    table = read(workbook({"A4": "000", "B4": "0%", "B5": '0"%"', "B6": r"0\%"}, data=rows))
    assert table.frame().to_numpy().tolist() == [
        ["007", "7.83%", "2024-06-05"],
        ["NA", "12", ""],
        ["3", "12", ""],
    ]
    assert table.rows.tolist() == [4, 5, 6]


def test_a_formula_that_was_never_computed_is_not_a_blank(read):
    table = read(workbook(data=[["site", "cover"], ["a", 1], ["b", "=B2*2"]]))
    with pytest.raises(InputError, match=r"row 3, column 'cover': '=B2\*2' is not a number"):
        table.numbers("cover")


def test_a_computed_formula_gives_its_value(read):
    saved = io.BytesIO()
    original = zipfile.ZipFile(io.BytesIO(workbook(data=[["site", "cover"], ["a", "=1+1"]])))
    with zipfile.ZipFile(saved, "w") as copy:
        for part in original.namelist():
            text = original.read(part).replace(b"<v />", b"<v/>").replace(b"<v></v>", b"<v/>")
            copy.writestr(part, text.replace(b"</f><v/>", b"</f><v>2</v>"))
    assert read(saved.getvalue()).numbers("cover").tolist() == [2]


def test_the_sheet_is_found_or_asked_for(read):
    data = [["site", "cover"], ["a", 1]]
    assert read(workbook(readme=[["About"], ["text"]], data=data), expect=["site"]).columns == (
        "site",
        "cover",
    )
    both = workbook(first=data, second=[data[0], ["b", 2]])
    with pytest.raises(InputError, match=r"'first', 'second'.*--sheet"):
        read(both, expect=["site"])
    assert read(both, sheet="Second").labels("site").tolist() == ["b"]
    with pytest.raises(InputError, match="no sheet 'third'"):
        read(both, sheet="third")
    with pytest.raises(InputError, match="not a workbook"):
        read(CLEAN, sheet="first")


@pytest.mark.parametrize("as_parquet", [False, True])
def test_typed_cells_lose_nothing(read, as_parquet):
    frame = pd.DataFrame(
        {
            "site": pd.Categorical(["007", "NA"]),
            "plot": [3.0, np.nan],
            "cover": [0.1 + 0.2, 1e-300],
            "single": np.float32([0.1, 2]),
            "date": pd.to_datetime(["2024-06-05", None]).tz_localize("UTC"),
        }
    ).set_index("site")
    table = read(frame.to_parquet()) if as_parquet else read_table(frame)
    assert table.frame().to_numpy().tolist() == [
        ["007", "3", "0.30000000000000004", "0.1", "2024-06-05"],
        ["NA", "", "1e-300", "2", ""],
    ]


def test_a_frame_of_mixed_values_is_read_and_left_alone():
    frame = pd.DataFrame({"cover": [1, "<1", None], 2024: pd.period_range("2024-05", periods=3, freq="M")})
    frame.index = [10, 20, 30]
    before = frame.copy()
    table = read_table(frame)
    assert table.frame().to_dict("list") == {
        "cover": ["1", "<1", ""],
        "2024": ["2024-05", "2024-06", "2024-07"],
    }
    assert table.rows.tolist() == [10, 20, 30]
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("as_parquet", [False, True])
def test_a_damaged_file_gives_a_table_or_an_input_error(read, as_parquet):
    whole = pd.DataFrame({"site": ["early"]}).to_parquet() if as_parquet else workbook(data=[["site"], ["a"]])
    refused = 0
    for place in range(4, len(whole), len(whole) // 120):
        try:
            read(whole[:place] + b"\xc4" + whole[place + 1 :]).frame().to_numpy()
        except InputError:
            refused += 1
    assert refused > 10

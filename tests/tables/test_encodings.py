"""Bytes become the text that the sheet showed."""

from pathlib import Path

import pytest

from floraljax.errors import InputError
from floraljax.models.floral.reading import read_experts, read_survey
from floraljax.tables import read_table

POLISH = Path(__file__).with_name("polish_cp1250.csv")


def saved(path, word, encoding, plain_rows=0):
    rows = ["s,crop,early,1.5"] * plain_rows + [f"s{n},{word},early,{n}.5" for n in range(30)]
    path.write_bytes("\n".join(["site,land_use,period,cover_pct", *rows]).encode(encoding))
    return path


def test_a_polish_sheet():
    assert "łąka" in read_survey(POLISH).land_uses


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *[("łąka", name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1250")],
        ("Grünland", "cp1252"),
        ("äng", "latin-1"),
        ("louka řepka", "cp1250"),
        ("луг", "cp1251"),
        ("pļava", "cp1257"),
    ],
)
def test_encodings_are_detected(tmp_path, word, encoding):
    table = read_table(saved(tmp_path / "sheet.csv", word, encoding))
    assert table.columns[0] == "site"
    assert set(table.labels("land_use")) == {word}


def test_the_first_accent_may_come_late(tmp_path):
    assert read_table(saved(tmp_path / "sheet.csv", "äng", "utf-8", 20_000)).labels("land_use")[-1] == "äng"


def test_the_option_overrules_detection_in_every_table(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode("cp852"))
        return tmp_path / name

    classes = write("classes.csv", "class,lower_pct,upper_pct\nmało,0,5")
    sheet = write("sheet.csv", "site,land_use,period,cover\na,łąka,early,mało")
    visit = read_survey(sheet, classes=classes, encoding="cp852").visits.iloc[0]
    assert (visit["land_use"], visit["upper"]) == ("łąka", 0.05)
    experts = write("experts.csv", "land_use,period,min_pct,max_pct\nłąka,early,0,20")
    assert read_experts(experts, encoding="cp852")["land_use"].tolist() == ["łąka"]


@pytest.mark.parametrize("encoding", ["utf-8", "polish", "base64"])
def test_a_wrong_encoding_is_named(encoding):
    with pytest.raises(InputError, match=f"cannot be read as {encoding} text.*--encoding"):
        read_table(POLISH, encoding=encoding)

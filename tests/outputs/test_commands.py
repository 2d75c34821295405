import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from floraljax.cli import main
from tests.outputs.known import failing
from tests.outputs.test_exports import BIOPHYSICAL, SPRING, SUMMER

SEASONS = "--seasons", "early=spring,late=summer"


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def results(known, tmp_path):
    known.sel(land_use="meadow").save(tmp_path / "fit.nc")
    (tmp_path / "own.csv").write_text(BIOPHYSICAL, "utf-8")
    return tmp_path


def test_report_is_written_beside_the_fit_and_not_replaced_unasked(results):
    assert run("report", results / "fit.nc").exit_code == 0
    assert "meadow" in (results / "report.html").read_text("utf-8")
    (results / "report.html").write_text("edited")
    again = run("report", results)
    assert again.exit_code == 2 and "--overwrite" in again.output
    assert (results / "report.html").read_text() == "edited"


def test_report_of_a_failed_fit_exits_with_3(known, tmp_path):
    failing(known.sel(land_use="rape")).save(tmp_path / "fit.nc")
    assert run("report", tmp_path, "--out", tmp_path / "new" / "page.html").exit_code == 3
    assert "NOT CONVERGED" in (tmp_path / "new" / "page.html").read_text("utf-8")
    assert run("export", tmp_path, "--to", "invest").exit_code == 2
    assert not (tmp_path / "invest.csv").exists()


def test_export_takes_codes_seasons_and_bloom(known, results):
    options = "--codes", "meadow=1, meadow=5", "--bloom", "0.5", "--bloom", "meadow:late=25%"
    assert (
        run("export", results, "--to", "InVEST", "--table", results / "own.csv", *SEASONS, *options).exit_code
        == 0
    )
    filled = pd.read_csv(results / "invest.csv", index_col="lucode")[[SPRING, SUMMER]]
    expected = np.median(known.sel(land_use="meadow").draws("cover_mean"), (0, 1)) * [0.5, 0.25]
    assert list(filled.loc[5]) == list(filled.loc[1]) == pytest.approx(expected, rel=1e-5)
    assert list(filled.loc[2]) == [0.9, 0.5]


def test_the_users_table_is_replaced_only_when_asked(results):
    own = results / "own.csv"
    words = "export", results, "--to", "invest", "--table", own, "--out", own, *SEASONS
    assert run(*words).exit_code == 2 and own.read_text("utf-8") == BIOPHYSICAL
    assert run(*words, "--overwrite").exit_code == 0 and own.read_text("utf-8") != BIOPHYSICAL


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("report own.csv", "not a fit"),
        ("report fit.nc --out fit.nc --overwrite", ".html file"),
        ("export . --to invest --out own.xlsx", ".csv file"),
        ("export . --to invest --out own.csv/inside.csv", "a file is in its way"),
        ("export . --to invest --seasons early", "early=spring"),
        ("export . --to invest --codes meadow=1,2", "grassland=3,grassland=4"),
        ("export . --to invest --bloom half", "Write --bloom"),
        ("export . --to invest --bloom 0.2 --bloom 0.3", "more than one"),
        ("export . --to poll4pop --bloom 0.5", "Leave out --bloom"),
        ("export . --to poll4pop --seasons early=spring", "number, such as 1"),
    ],
)
def test_bad_input_gives_one_message(results, monkeypatch, words, message):
    monkeypatch.chdir(results)
    result = run(*words.split())
    assert result.exit_code == 2 and message in result.output
    assert sorted(path.name for path in results.iterdir()) == ["fit.nc", "own.csv"]


@pytest.mark.slow
def test_two_commands_take_the_swedish_survey_to_a_report_and_an_invest_table(real_data, tmp_path):
    assert run("fit", real_data / "cover_sweden" / "visits.csv", "--out", tmp_path).exit_code == 0
    assert run("export", tmp_path, "--to", "invest", "--codes", "grassland=3", *SEASONS).exit_code == 0
    (row,) = pd.read_csv(tmp_path / "invest.csv").to_dict("records")
    assert (row["lucode"], row[SPRING], row[SUMMER]) == pytest.approx((3, 0.0218, 0.0118), rel=0.05)
    assert "2.2%" in (tmp_path / "report.html").read_text("utf-8")

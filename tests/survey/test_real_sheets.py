"""The manual's four commands turn the real raw sheets into the visits of their tidy forms."""

import re
import shlex
from pathlib import Path

import click
import numpy as np
import pandas as pd
import pytest

from floraljax.errors import InputError
from floraljax.models.floral.command.sheet_options import chosen, sheet_options
from floraljax.models.floral.reading import SheetOptions, read_survey

MANUAL = (Path(__file__).parents[2] / "docs" / "your-survey.md").read_text(encoding="utf-8")


@click.command()
@click.argument("source")
@sheet_options
def parse(source, **kwargs):
    options = chosen(kwargs)
    assert not kwargs
    return {"source": source, **options}


@pytest.fixture
def documented(real_data, monkeypatch):
    monkeypatch.chdir(real_data)

    def documented(name):
        (command,) = re.findall(rf"floraljax fit (cover_{name}/raw\.csv.*)", MANUAL.replace("\\\n", ""))
        return parse(shlex.split(command), standalone_mode=False)

    return documented


def assert_same_visits(found, tidy):
    labels = ["site", "land_use", "period", "visit", "kind"]
    assert found[labels].to_numpy().tolist() == tidy[labels].to_numpy().tolist()
    np.testing.assert_allclose(
        found[["lower", "upper"]], tidy[["lower", "upper"]], rtol=1e-7
    )  # 8 digits saved


def test_every_option_is_on_the_command_line_and_in_the_manual():
    assert {parameter.name for parameter in parse.params} == {"source", *SheetOptions.__annotations__}
    assert [p.opts[0] for p in parse.params[1:] if not re.search(f"`{p.opts[0]}[ `]", MANUAL)] == []


def test_options_may_be_repeated():
    given = parse(shlex.split("f --site a --site b --site-land-use s=g --cap"), standalone_mode=False)
    assert given == {"source": "f", "site": "a,b", "site_land_use": {"s": "g"}, "cap": True}


@pytest.mark.parametrize("name", ["sweden", "germany", "iowa"])
def test_raw_sheets_give_the_tidy_visits(documented, name):
    assert_same_visits(read_survey(**documented(name)).visits, read_survey(f"cover_{name}/visits.csv").visits)


def test_iowa_with_blanks_as_missing_leaves_those_quadrats_out(documented):
    options = documented("iowa")
    raw = pd.read_csv(options["source"], parse_dates=["Date"])
    quadrats = raw.groupby(["Site", "Date", "Quadrat"])["% Cover"].sum(skipna=False)
    visits = read_survey(**options | {"blank": "missing"}).visits
    expected = quadrats.groupby(["Site", "Date"]).mean() / 100
    np.testing.assert_allclose(visits["lower"].where(visits["kind"] != "missing"), expected, rtol=1e-12)
    with pytest.raises(InputError, match="--blank zero"):
        read_survey(**options | {"blank": None})


def test_the_bee_sheet_gives_the_tidy_visits_under_other_names(documented):
    def histories(survey):
        visits = survey.visits.assign(period=survey.visits["period"].str[-1])
        parts = visits.groupby("site")[["land_use", "period", "lower", "upper"]]
        return sorted((site.rpartition("-")[2], rows.to_numpy().tolist()) for site, rows in parts)

    options = documented("classes")
    tidy = read_survey("cover_classes/visits.csv", classes=options["classes"])
    assert histories(read_survey(**options)) == histories(tidy)
    with pytest.raises(InputError, match=r"'Stavby-7'.*'Corridor', 'Semi_natural_grasslands'"):
        read_survey(**options | {"site_land_use": None})
    with pytest.raises(InputError, match=r"repeated.*--collapse"):
        read_survey(**options | {"collapse": False})


def test_labels_alone_give_the_bounds_of_the_class_file(real_data, tmp_path):
    folder = real_data / "cover_classes"
    (path := tmp_path / "visits.csv").write_text((folder / "visits.csv").read_text().replace("Trace", "0-1%"))
    expected = read_survey(folder / "visits.csv", classes=folder / "classes.csv")
    assert read_survey(path).visits.equals(expected.visits)


def test_the_mowing_trial_is_not_pooled(real_data):
    path = real_data / "cover_mowing" / "raw.csv"
    options = {
        "site": "subplot",
        "period": "month",
        "cover": "flow.cov",
        "unit": "proportion",
        "divide_by": 1e4,
    }
    with pytest.raises(InputError, match=r"'early', 'late'.*--land-use treatment"):
        read_survey(path, **options)
    with pytest.raises(InputError, match=r"differ in cover.*--land-use cut"):
        read_survey(pd.read_csv(path).rename(columns={"treatment": "cut"}), **options)
    survey = read_survey(path, land_use="treatment", place="plot", **options)
    means = survey.visits.groupby(["land_use", "period"])["lower"].mean()
    assert means["late", "May"] == pytest.approx(0.00061, abs=5e-6)
    assert survey.places.nunique() == 24

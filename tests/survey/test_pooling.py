"""Groups of sites are never pooled without the user's word, and sound sheets get no question."""

import numpy as np
import pandas as pd
import pytest

from floraljax.errors import InputError
from floraljax.models.floral.reading import read_survey


def trial(seed=0, sites=16, early=1.0, late=1.0, zeros=0.0):
    """Two visits in each of two periods. Cover in group B is `early` and `late` times that in A."""
    rng = np.random.default_rng(seed)
    frame = pd.MultiIndex.from_product(
        [range(sites), ["early", "late"], [1, 2]], names=["site", "period", "visit"]
    ).to_frame(index=False)
    frame["group"] = np.where(frame["site"] % 2, "B", "A")
    factor = np.where(frame["group"] == "B", np.where(frame["period"] == "early", early, late), 1)
    cover = rng.gamma(6, 1 / 6, sites)[frame["site"]] * rng.gamma(3, 1, len(frame)) * factor
    return frame.assign(cover_pct=np.minimum(cover, 100) * (rng.random(len(frame)) >= zeros))


@pytest.mark.parametrize("effect", [{"early": 4, "late": 4}, {"early": 5, "late": 0.2}, {"early": 0}])
@pytest.mark.parametrize("names", [{"A": "A", "B": "B"}, {"A": 0, "B": 1}, {"A": "", "B": "sown"}])
def test_groups_that_differ_are_asked_about(effect, names):
    frame = trial(**effect)
    frame["group"] = frame["group"].map(names)
    with pytest.raises(InputError, match=r"'group'.*differ in cover.*--land-use group.*--land-use-name all"):
        read_survey(frame)


def test_either_answer_gives_its_own_means():
    frame = trial(early=4, late=4)
    apart = read_survey(frame, land_use="group").visits.groupby("land_use")["lower"].mean()
    np.testing.assert_allclose(100 * apart, frame.groupby("group")["cover_pct"].mean())
    assert read_survey(frame, land_use_name="all").land_uses == ("all",)
    assert set(read_survey(frame, place="group").places) == {"A", "B"}


def test_groups_within_every_site_are_asked_about():
    frame = trial(sites=20, early=3, late=3).drop(columns="visit")
    frame["site"] //= 2
    with pytest.raises(InputError, match="--land-use group"):
        read_survey(frame)


def test_treatments_are_asked_about_by_name():
    frame = trial().rename(columns={"group": "Treatment"})
    with pytest.raises(InputError, match="--land-use Treatment"):
        read_survey(frame)
    assert read_survey(frame.assign(Treatment="mown")).land_uses == ("all",)


def test_treatments_within_land_uses_can_be_crossed_with_them():
    frame = trial(early=4, late=4).rename(columns={"group": "treatment"})
    frame["habitat"] = np.where(frame["site"] < 8, "dike", "ley")
    with pytest.raises(
        InputError, match=r"--land-use habitat,treatment .*pool them, give --land-use habitat "
    ):
        read_survey(frame)
    assert read_survey(frame, land_use="habitat,treatment").land_uses == (
        "dike-A",
        "dike-B",
        "ley-A",
        "ley-B",
    )
    assert read_survey(frame, land_use="habitat").land_uses == ("dike", "ley")
    assert read_survey(frame.rename(columns={"treatment": "region"})).land_uses == ("dike", "ley")


def test_few_sound_sheets_get_a_question():
    asked = 0
    for seed in range(150):
        frame = trial(seed, sites=(6, 12, 30)[seed % 3], zeros=0.6 * (seed % 2))
        frame = frame.assign(block=frame["site"] // 3, side=frame["visit"].map({1: "north", 2: "south"}))
        try:
            read_survey(frame)
        except InputError:
            asked += 1
    assert asked <= 4

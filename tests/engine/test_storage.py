from pathlib import Path

import h5netcdf
import pytest

import floraljax as fj

FORMAT_1 = Path(__file__).with_name("format-1.nc")


def test_a_fit_of_format_1_opens_whole():
    fit = fj.load(FORMAT_1)
    assert [dict(case.label) for case in fit.cases] == [{"land_use": "meadow", "family": "clayton"}]
    assert fit.draws("cover_mean").shape == (4, 64, 2)
    assert fit.summary()["mean"][0] == pytest.approx(0.030636345)
    assert not fit.converged
    assert fit.settings["seed"] == 5
    assert str(fit.problem.settings.priors["concentration"]) == "log_normal(4, 1)"
    assert fit.observations().iloc[0][["sites", "zero", "missing"]].tolist() == [10, 5, 4]
    assert fit.expert_bias()["expert_best"].tolist() == [0.05, 0.05]


def test_a_newer_format_gets_a_clear_message(tmp_path):
    path = tmp_path / "fit.nc"
    path.write_bytes(FORMAT_1.read_bytes())
    with h5netcdf.File(path, "a") as file:
        file.attrs["floraljax_format"] = 99
    with pytest.raises(fj.InputError, match=r"format 99.*Upgrade"):
        fj.load(path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: b"site,cover\n",
        lambda whole: whole[:-3000],
        lambda whole: whole.replace(b"meadow", b"meadov"),
    ],
    ids=["another file", "cut short", "one byte changed"],
)
def test_a_damaged_file_gets_a_clear_message(tmp_path, damage):
    (tmp_path / "fit.nc").write_bytes(damage(FORMAT_1.read_bytes()))
    with pytest.raises(fj.InputError, match="damaged"):
        fj.load(tmp_path / "fit.nc")


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    def full_disk(*args, **kwargs):
        raise OSError("No space left on device")

    fit = fj.load(FORMAT_1)
    fit.save(tmp_path / "fit.nc")
    monkeypatch.setattr(h5netcdf.Group, "create_variable", full_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]
    assert fj.load(tmp_path / "fit.nc").summary().equals(fit.summary())

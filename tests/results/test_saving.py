import base64
import errno
import io
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr

import jaxbeh as jb
from benchmarks import study
from jaxbeh.results.files import as_csv

AWKWARD = ["<script>x</script>", "$\\nope$", "=1+1 a/b 日本"]


@pytest.fixture(scope="module")
def awkward(trials):
    data = trials.query("subject < 2")
    data = data.assign(
        E=data["E"].map(dict(zip(["accuracy", "neutral", "speed"], AWKWARD, strict=True))),
        when=pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(data.index, unit="s"),
        lapse=pd.to_timedelta(data.index, unit="ms"),
        count=pd.array([1, None] * 780, dtype="Int64"),
        mixed=pd.Series([1, "a", 2.5, np.nan] * 390, dtype=object),
        flag=data["rt"] > 0.5,
        keys=[["a", "b"], []] * 780,
        row=1.5,
    ).rename(columns={"subject": "a/b"})
    priors = {"A": dist.TruncatedNormal(0.5, 1.0, low=0.0), "k_Intercept": dist.StudentT(3, 0, 2)}
    return jb.fit(
        study.model(priors=priors, max_ndt=0.5), data.rename(index="t{}".format), by="a/b"
    )


def test_a_saved_fit_comes_back_whole(awkward, tmp_path):
    awkward.save(tmp_path / "fit.nc")
    loaded = jb.load(tmp_path / "fit.nc")
    assert (repr(loaded), repr(loaded.model)) == (repr(awkward), repr(awkward.model))
    for name, table in awkward.tables().items():
        pd.testing.assert_frame_equal(loaded.tables()[name], table, check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict(), awkward.predict())
    pd.testing.assert_frame_equal(loaded.contrast("k", "E"), awkward.contrast("k", "E"))


def test_a_failed_save_leaves_the_earlier_file_and_keeps_a_copy(fit, tmp_path, monkeypatch):
    def fsync(descriptor):
        if any((tmp_path / "full").glob("*.part")):
            raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "full" / "fit.nc"
    path.parent.mkdir()
    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(OSError, match="No space left") as failure:
        fit.save(path)
    assert [x.read_text() for x in path.parent.iterdir()] == ["earlier"]
    copy = re.search(r"written to (.*) instead", str(failure.value))[1]
    pd.testing.assert_frame_equal(jb.load(copy).summary(), fit.summary())


def test_a_save_over_a_locked_file_goes_beside_it(fit, tmp_path, monkeypatch):
    def replace(source, target, replace=Path.replace):
        if target.name == "fit.nc":
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError, match=r"written to .*fit-1\.nc instead"):
        fit.save(tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit-1.nc"]
    pd.testing.assert_frame_equal(jb.load(tmp_path / "fit-1.nc").summary(), fit.summary())


def test_a_tilde_is_the_home_folder(maximised, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    maximised.save("~/fits/a.nc")
    maximised.report("~/fits/a.html")
    maximised.save("~draft.nc")
    assert {path.name for path in tmp_path.iterdir()} == {"home", "~draft.nc"}
    assert {path.name for path in (tmp_path / "home" / "fits").iterdir()} == {"a.nc", "a.html"}
    pd.testing.assert_frame_equal(jb.load("~/fits/a.nc").summary(), maximised.summary())


def test_damage_anywhere_is_refused(sampled, tmp_path):
    path = tmp_path / "fit.nc"
    sampled.save(path)
    whole = path.read_bytes()
    end = len(whole)
    for place in [*np.linspace(0, end - 1, 60, dtype=int), 40, end - 40, end - 70, end - 200]:
        before = whole[:place]
        zeroed = (before + bytes(4096) + whole[place + 4096 :])[:end]
        flipped = before + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for damaged in {before, zeroed, flipped} - {whole}:
            path.write_bytes(damaged)
            with pytest.raises(jb.DataError, match="damaged"):
                jb.load(path)


def test_zeros_in_the_text_of_a_file_without_a_checksum_are_refused(reference, tmp_path):
    """HDF5 would loop for ever, beyond the reach of Ctrl-C. Hence the process and its limit."""
    whole = (reference / "format_1.nc").read_bytes()
    places = [heap.start() + x for heap in re.finditer(b"GCOL", whole) for x in (0, 16, 200, 900)]
    for place in [96, *places]:
        (tmp_path / f"{place}.nc").write_bytes(whole[:place] + bytes(999) + whole[place + 999 :])
    code = (
        "import sys, pytest, jaxbeh as jb\n"
        "for path in sys.argv[1:]:\n"
        "    with pytest.raises(jb.DataError, match='damaged'): jb.load(path)"
    )
    command = [sys.executable, "-c", code, *tmp_path.iterdir()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr


def test_other_programs_can_read_a_saved_fit_and_write_it_again(sampled, tmp_path):
    sampled.save(tmp_path / "fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        tree.load().to_netcdf(tmp_path / "again.nc")
    assert jb.load(tmp_path / "again.nc").to_datatree().equals(sampled.to_datatree())


def test_other_files_and_newer_formats_are_refused(fit, tmp_path):
    path = tmp_path / "fit.nc"
    fit.save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["jaxbeh_format"] = 99
    with pytest.raises(jb.DataError, match="format 99"):
        jb.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(jb.DataError, match="damaged"):
        jb.load(path)


def test_format_1_still_opens(reference):
    fit = jb.load(reference / "format_1.nc")
    assert fit.converged
    assert fit.overview()["n"].tolist() == [150, 150]
    k = fit.cells().query("parameter == 'k'")["estimate"].to_numpy().reshape(2, 3)
    differences = fit.contrast("k", "E").query("contrast == 'speed - accuracy'")
    np.testing.assert_allclose(differences["estimate"], k[:, 2] - k[:, 0])
    assert len(fit.predict()) == 300


def test_labels_stay_text_in_the_report_and_its_plots(awkward, tmp_path):
    awkward.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "http" not in re.sub(r'base64,[^"]+', "", page)
    plots = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)', page)]
    assert len(plots) == len(awkward.captions())
    text = "".join(ElementTree.fromstring(plots[0]).itertext())
    assert all(label in text for label in AWKWARD)


def test_labels_stay_text_in_a_spreadsheet():
    table = pd.DataFrame({"=a": pd.Categorical(["=1+1", "@x", "-1", "ok"]), "x": -1.5})
    expected = ["'=a,x", "'=1+1,-1.5", "'@x,-1.5", "-1,-1.5", "ok,-1.5"]
    assert as_csv(table).decode().split() == expected


def test_accents_are_marked_as_utf_8_for_excel():
    table = pd.DataFrame({"sujet": ["Zoë", "日本"], "x": [1.5, 2.5]})
    assert as_csv(table).startswith(b"\xef\xbb\xbfsujet")
    pd.testing.assert_frame_equal(pd.read_csv(io.BytesIO(as_csv(table))), table)


def test_the_plotted_areas_are_the_shares_of_responses(fit, trials):
    first = trials.query("E == 'accuracy' and S == 'left'")
    for line, choice in zip(fit.plot().axes[0].lines, ["left", "right"], strict=True):
        area = np.trapezoid(line.get_ydata(), line.get_xdata())
        assert area == pytest.approx((first["R"] == choice).mean(), abs=0.05)

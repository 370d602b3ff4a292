"""A finished fit survives an awkward folder, and the report's command repeats it."""

import errno
import html
import io
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.cli import main as cli
from jaxbeh.cli import output
from jaxbeh.results import calls
from jaxbeh.results.fit import Fit
from jaxbeh.results.planned import Recovery
from jaxbeh.system import scratch

FILES = {
    "cells.csv",
    "check.csv",
    "fit.nc",
    "overview.csv",
    "report.html",
    "roc.csv",
    "subjects.csv",
}
FILES |= {"summary.csv"}
OUT = Path("results")


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    for name in "work", "alice", "temporary":
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "alice"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(scratch, "_SECONDS_BETWEEN_TRIES", ())
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def write(maximised, monkeypatch):
    """Each call saves another seed, which tells the results apart. The report has no plots."""
    monkeypatch.setattr(type(maximised), "_captions", lambda _: {})
    seeds = itertools.count(1)

    def run(out=OUT, **options):
        return output.show_and_write(replace(maximised, seed=next(seeds)), out, **options)

    return run


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def assert_whole(folder, seed, but=()):
    assert set(files(folder)) == FILES - set(but)
    saved = jb.load(Path(folder, "fit.nc"))
    assert saved.seed == seed
    written = pd.read_csv(Path(folder, "summary.csv"))
    assert written["estimate"].tolist() == pytest.approx(saved.summary()["estimate"].tolist())
    assert not list(Path.cwd().parent.rglob(".*"))


def before_each_rename(monkeypatch, action):
    usual = Path.replace

    def replace(source, target):
        action(source)
        return usual(source, target)

    monkeypatch.setattr(Path, "replace", replace)


def fail(error):
    def failing(*arguments, **options):
        raise error

    return failing


@pytest.mark.parametrize(
    "locked", ["cells.csv", "summary.csv", "fit.nc", "results-1/fit.nc", "results-1/roc.csv"]
)
def test_a_locked_file_leaves_both_results_whole(write, locked, monkeypatch, capsys):
    def refuse(source):
        if source == OUT / locked:
            raise PermissionError(errno.EACCES, "It is being used by another process")

    write()
    earlier = files(OUT)
    before_each_rename(monkeypatch, refuse)
    assert write() == 0
    assert files(OUT) == earlier
    assert_whole(OUT / "results-1", seed=2)
    assert not (OUT / "earlier-1").exists()
    assert f"to {OUT / 'results-1'}.\n{OUT / locked} may be open" in capsys.readouterr().out


@pytest.mark.parametrize("number", [errno.EROFS, errno.EACCES, errno.ENOSPC])
@pytest.mark.parametrize(
    ("broken", "refuge"),
    [
        (["work/results"], "work/jaxbeh-results-1"),
        (["work"], "alice/jaxbeh-results-1"),
        (["work", "alice"], "temporary/jaxbeh-*/results-1"),
    ],
)
def test_results_go_elsewhere_if_they_must(
    write, number, broken, refuge, tmp_path, monkeypatch, capsys
):
    def create(path, content, create=scratch.create):
        create(path, content)
        if any(path.absolute().is_relative_to(tmp_path / folder) for folder in broken):
            raise OSError(number, os.strerror(number))

    write()
    earlier = files(OUT)
    monkeypatch.setattr(scratch, "create", create)
    assert write() == 4
    (folder,) = tmp_path.glob(refuge)
    assert_whole(folder, seed=2)
    assert files(OUT) == earlier
    assert f"{folder}.\nCannot write to results: {os.strerror(number)}" in capsys.readouterr().out


def test_the_estimates_are_printed_even_if_nothing_can_be_written(write, monkeypatch, capsys):
    monkeypatch.setattr(os, "fsync", fail(OSError(errno.ENOSPC, "No space left on device")))
    assert write() == 4
    printed = capsys.readouterr().out
    assert "sigma_s" in printed
    assert "Did NOT write the results. Cannot write to results: No space" in printed


def test_a_folder_that_became_a_file_is_left_alone(write):
    OUT.write_text("mine")
    assert write() == 4
    assert_whole("jaxbeh-results-1", seed=1)
    assert OUT.read_text() == "mine"


@pytest.mark.parametrize("name", ["Summary.CSV", "REPORT.html", "fit.nc"])
def test_a_name_in_the_way_is_left_alone_in_any_case(write, name, capsys):
    OUT.mkdir()
    (OUT / name).write_text("mine")
    (OUT / "results-1").write_text("mine too")
    assert write() == 0
    assert files(OUT) == {name: b"mine", "results-1": b"mine too"}
    assert_whole(OUT / "results-2", seed=1)
    assert f"already has {name}" in capsys.readouterr().out


def test_a_damaged_earlier_fit_is_left_alone(write):
    write()
    whole = (OUT / "fit.nc").read_bytes()
    (OUT / "fit.nc").write_bytes(whole[:2100] + bytes(3000) + whole[5100:])
    earlier = files(OUT)
    assert write() == 0
    assert files(OUT) == earlier
    assert_whole(OUT / "results-1", seed=2)


def test_a_failed_plot_costs_only_itself_and_the_report(write, maximised, monkeypatch, capsys):
    monkeypatch.setattr(type(maximised), "_captions", lambda _: {"roc": ""})
    monkeypatch.setattr(Fit, "plot", fail(ValueError("no axes")))
    assert write(plots="png") == 4
    assert_whole(OUT, seed=1, but=["report.html"])
    assert "Did NOT write plot-roc.png. ValueError('no axes')" in capsys.readouterr().out


def test_failed_tables_do_not_cost_the_fit(write, maximised, monkeypatch):
    monkeypatch.setattr(type(maximised), "tables", fail(MemoryError()))
    assert write() == 4
    pd.testing.assert_frame_equal(jb.load(OUT / "fit.nc").summary(), maximised.summary())


@pytest.mark.parametrize("moment", ["before the report", "during the renames"])
def test_two_commands_at_once_each_leave_a_whole_result(write, moment, monkeypatch):
    rivals = [write]

    def rival(source):
        due = (
            source.suffix == ".part" if moment == "before the report" else source.name == "roc.csv"
        )
        if due and rivals:
            rivals.pop()()

    write()
    before_each_rename(monkeypatch, rival)
    write()
    assert_whole(OUT / "earlier-1", seed=1)
    assert_whole(OUT, seed=2)
    (other,) = OUT.glob("results-*")
    assert_whole(other, seed=3)


def test_ctrl_c_waits_until_the_fit_and_its_tables_are_in_place(write, monkeypatch, capsys):
    write()
    capsys.readouterr()
    before_each_rename(monkeypatch, lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        write()
    assert_whole(OUT / "earlier-1", seed=1)
    assert_whole(OUT, seed=2, but=["report.html"])
    assert "summary.csv to results." in capsys.readouterr().out


def test_results_get_ordinary_permissions(write, monkeypatch):
    """On Windows, files keep the private permissions of a folder that was made with mode 0o700."""
    modes = []

    def mkdir(path, mode=0o777, mkdir=os.mkdir):
        modes.append(mode)
        mkdir(path, mode)

    monkeypatch.setattr(os, "mkdir", mkdir)
    write()
    Path("ordinary").touch()
    assert set(modes) == {0o777}
    assert {path.stat().st_mode for path in OUT.iterdir()} == {Path("ordinary").stat().st_mode}


@pytest.mark.parametrize("number", [errno.EPIPE, errno.EINVAL])
def test_a_closed_pipe_changes_nothing(write, number, monkeypatch):
    class Closed(io.StringIO):
        write = fail(OSError(number, os.strerror(number)))

    monkeypatch.setattr(sys, "stdout", Closed())
    assert write() == 0
    assert_whole(OUT, seed=1)


def test_a_windows_code_page_can_show_any_label(tmp_path):
    Path("a.csv").write_text("name,rt\nZoë,0.5\n日本,0.6\n", encoding="utf-8")
    command = [sys.executable, "-c", "from jaxbeh.cli.main import run; run()"]
    command += ["check", "a.csv", "--column", "name"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "Zoë" in printed.decode("cp1252")
    assert rb"\u65e5\u672c" in printed


def test_repeats_survive_a_failed_plot_and_an_earlier_result(monkeypatch):
    rows = {"repeat": [0, 1], "parameter": "d", "true": 1.0, "estimate": [0.9, 1.3]}
    rows |= {"lower": 0.0, "upper": 2.0, "converged": True}
    result = Recovery(jb.SDT(), "mle", 0, pd.DataFrame(rows), ())
    monkeypatch.setattr(Recovery, "plot", fail(ValueError("no axes")))
    for folder in "plans", "plans/recovery-1":
        assert output.show_and_write_repeats(result, "recovery", Path("~/plans"), "png") == 4
        assert pd.read_csv(Path.home() / folder / "recovery.csv")["bias"][0] == pytest.approx(0.1)


@pytest.mark.skipif(not shutil.which("sh"), reason="there is no sh")
def test_the_report_s_command_repeats_the_fit(counts, maximised, monkeypatch):
    monkeypatch.setattr(type(maximised), "_captions", lambda _: {})
    home = Path.home()
    counts.assign(pay="50% & ($5 | 6)").to_csv(home / "my data.csv", index=False)
    arguments = ["sdt", str(home / "my data.csv"), "-f", "d ~ 1", "--method", "mle"]
    arguments += ["--where", "pay=50% & ($5 | 6)", "--checkpoint", str(home / "so far")]
    assert cli.main([*arguments, f"--out={home / 'my results'}"]) == 0
    first = files(home / "my results")
    assert not any(b"alice" in content for content in first.values())
    line = html.unescape(re.search(r"<pre>(jaxbeh .*)</pre>", first["report.html"].decode())[1])
    script = f'jaxbeh() {{ printf "%s\\n" "$@"; }}; {line}'
    assert cli.main(subprocess.check_output(["sh", "-c", script], text=True).splitlines()) == 0
    assert files(home / "my results" / "earlier-1") == first
    assert files(home / "my results")["summary.csv"] == first["summary.csv"]
    assert not list(Path().iterdir())


def test_a_command_is_spelt_for_each_shell_only_where_they_differ():
    assert len(calls.in_each_shell(calls.as_command(["rdm", "-f", "k ~ E + (1 | id)"]))) == 1
    assert calls.in_each_shell(calls.as_command(["-f", "d ~ `a b`"])) == {
        "jaxbeh -f 'd ~ `a b`'": ["a macOS or Linux terminal", "PowerShell"],
        'jaxbeh -f "d ~ `a b`"': ["Windows' Command Prompt"],
    }

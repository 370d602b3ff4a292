import os
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.catalogue import MODELS
from jaxbeh.cli import main as cli

FLAGS = ["--choice", "R", "--stimulus", "S", "-f", "v ~ match", "-f", "k ~ E", "--by", "subject"]
FILES = ["cells.csv", "check.csv", "fit.nc", "overview.csv", "report.html", "summary.csv"]
FILES += ["trials.csv"]


@pytest.fixture
def rdm(trials, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*flags, data=trials):
        data.assign(rt=data["rt"] * 1000).to_csv("trials.csv", sep="\t", index=False)
        return cli.main(["rdm", "trials.csv", *flags])

    return run


def test_a_file_gives_the_library_s_fit_and_keeps_earlier_results(rdm, fit, tmp_path, capsys):
    out = tmp_path / "results"
    assert rdm(*FLAGS, "--plots", "pdf", "--where", "age=old") == 0
    assert (out / "plot-cdf.pdf").read_bytes().startswith(b"%PDF")
    earlier = {path.name: path.read_bytes() for path in out.iterdir()}
    (out / "subjects.csv").write_text("mine")
    assert rdm(*FLAGS) == 0
    assert "as milliseconds" in capsys.readouterr().out
    assert {path.name for path in out.iterdir()} == {*FILES, "earlier-1", "subjects.csv"}
    assert {path.name: path.read_bytes() for path in (out / "earlier-1").iterdir()} == earlier
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "jaxbeh rdm trials.csv --choice R --stimulus S -f &#34;v ~ match&#34;" in page
    np.testing.assert_allclose(
        pd.read_csv(out / "cells.csv")["estimate"], fit.cells()["estimate"], atol=1e-3
    )


def test_results_leave_a_file_of_the_user_s_where_it_is(rdm, tmp_path, capsys):
    assert rdm(*FLAGS, "--out", ".") == 0
    assert "already has trials.csv" in capsys.readouterr().out
    assert {path.name for path in tmp_path.iterdir()} == {"trials.csv", "results-1"}
    assert "p_contaminant" not in (tmp_path / "trials.csv").read_text()
    assert cli.main(["rdm", ".", *FLAGS, "--out", "."]) == 2
    assert "is the folder of data" in capsys.readouterr().err


def test_a_folder_is_fitted_by_file(trials, fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, own in trials.groupby("subject"):
        own.drop(columns="subject").to_csv(f"s{name}.csv", index=False)
    assert cli.main(["rdm", ".", *FLAGS[:-1], "file"]) == 0
    cells = pd.read_csv("results/cells.csv")
    assert cells["file"].unique().tolist() == ["s0.csv", "s1.csv", "s2.csv", "s3.csv"]
    np.testing.assert_allclose(cells["estimate"], fit.cells()["estimate"], atol=1e-3)
    assert len(jb.read(".")) == len(trials)


def test_check_suggests_flags_that_keep_the_trials(tmp_path, capsys):
    rows = ["Welcome,,9000,", *["the trial,\x1b[2Ja,500,true", "Feedback,,800,false"] * 3]
    (tmp_path / "a.csv").write_text("\n".join(["Screen Name,key,RT,ok", *rows, "the trial,b,,"]))
    assert cli.main(["check", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    for part in "Kept 7 rows", "as milliseconds", "1 row with no time", "Feedback (3)", r"\x1b[2J":
        assert part in printed
    assert cli.main(["check", str(tmp_path), *shlex.split(printed.splitlines()[-1])]) == 0
    printed = capsys.readouterr().out
    assert "Kept 3 rows" in printed
    assert "Before you fit" not in printed


def test_every_help_has_an_example_and_loads_nothing_heavy():
    models = [*(entry.command for entry in MODELS.values()), "custom"]
    commands = ["check", "demo", "recover", "power"]
    commands += [f"{verb}{model}" for verb in ("", "recover ", "power ") for model in models]
    code = (
        "import sys; from jaxbeh.cli.main import main;"
        f"[main([*command.split(), '--help']) for command in {['', *commands]}];"
        "assert not {'jax', 'pandas', 'numpy'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    for command in commands:
        assert f"Example: jaxbeh {command} " in done.stdout


def test_sdt_reads_key_names_only_when_told(counts, sampled, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    kinds = [("old", "z", counts["hits"]), ("old", "m", 60 - counts["hits"])]
    kinds += [("new", "z", counts["false_alarms"]), ("new", "m", 60 - counts["false_alarms"])]
    rows = pd.concat(counts[["subject"]].assign(word=a, key=b, k=k) for a, b, k in kinds)
    rows.to_csv("memory.csv", sep=";", index=False)
    flags = ["sdt", "memory.csv", "--stimulus", "word", "--response", "key", "--count", "k"]
    assert cli.main(flags) == 2
    assert "--yes z" in capsys.readouterr().err
    assert cli.main([*flags, "--yes", "z"]) == 0
    assert {"subjects.csv", "roc.csv", "report.html", "fit.nc"} < set(os.listdir("results"))  # noqa: PTH208
    found = pd.read_csv("results/summary.csv")
    np.testing.assert_allclose(found["estimate"], sampled.summary()["estimate"], atol=0.03)
    assert cli.main([*flags, "--yes", "z", "--draws", "20"]) == 3


@pytest.mark.slow
def test_flags_reach_the_model_and_failure_exits_3_after_writing(rdm, trials):
    options = "--choices right,left --fixed A=0 --contaminant 0 --max-ndt 0.4 --where age=young"
    assert rdm(*FLAGS, *options.split(), data=trials[:783]) == 3
    saved = jb.load("results/fit.nc")
    assert (saved.model.choices, saved.model.max_ndt) == (("right", "left"), 0.4)
    assert saved.model.fixed == {"A": 0, "contaminant": 0}
    assert saved.overview()["converged"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "no column 'choice'"),
        (["--choice", "R", "--stimulus", "R"], "both"),
        (["--chioce", "R"], "--chioce"),
        ([*FLAGS, "--where", "age"], "NAME=VALUE"),
        ([*FLAGS, "--contaminant", "some"], "'some'"),
        ([*FLAGS, "--out", "trials.csv"], "Cannot write"),
    ],
)
def test_bad_input_exits_2_with_one_message(rdm, tmp_path, capsys, flags, message):
    assert rdm(*flags) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
    assert [path.name for path in tmp_path.iterdir()] == ["trials.csv"]


def test_no_compress_reaches_the_fit(tmp_path, monkeypatch):
    asked = []

    def fit(*arguments, compress, **options):
        asked.append(compress)
        raise KeyboardInterrupt

    monkeypatch.setattr(jb, "fit", fit)
    for flags in [], ["--no-compress"]:
        cli.main(["rdm", "trials.csv", f"--out={tmp_path}", *flags])
    assert asked == [True, False]

"""The demo as a process. test_manual.py checks each model's, since it has to run them anyway."""

import shlex
import subprocess
import sys

import pandas as pd
import pytest

from jaxbeh.cli import main as cli


def test_the_demo_says_it_is_simulated_and_covers_the_truth(tmp_path):
    command = [sys.executable, "-c", "from jaxbeh.cli.main import run; run()"]
    command += ["demo", "--seed", "1", "--out", "my demo"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("These data are simulated")
    assert done.stdout.splitlines()[-1].startswith('jaxbeh rdm "my demo')
    cells = pd.read_csv(tmp_path / "my demo" / "cells.csv")
    assert cells["true"].between(cells["lower"], cells["upper"]).mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("model", ["lnr", "times"])
def test_a_model_with_no_story_shows_its_example(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert cli.main(["demo", model]) == 0
    cells = pd.read_csv("jaxbeh-demo/cells.csv")
    assert cells["true"].between(cells["lower"], cells["upper"]).mean() > 0.8
    _, *arguments = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert cli.main(arguments) == 0
    pd.testing.assert_frame_equal(pd.read_csv("results/cells.csv"), cells.drop(columns="true"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["ddm"], "mixture"), (["sdt", "--out", "taken"], "Cannot write"), (["--seed=-1"], "seed")],
)
def test_bad_input_stops_before_anything_is_said(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").touch()
    assert cli.main(["demo", *arguments]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out

"""Every page's code runs as a reader would run it: in order, in an empty folder."""

import contextlib
import functools
import inspect
import io
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.cli import main as cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.M | re.S)
NOT_RUN = ("pip ", "pytest", "python -m benchmarks", "mkdocs ")  # CI does these, or they are slow.
DEMOS = ["rdm", "sdt", "learning", "mixture"]


def commands(block):
    """The words of each command in a shell block."""
    for line in block.replace("\\\n", " ").splitlines():
        for command in line.split("&&"):
            words = shlex.split(command, comments=True)
            if words and not command.strip().startswith(NOT_RUN):
                yield words


def tokens(text):
    return [float(x) if re.fullmatch(r"-?\d+\.\d+", x) else x for x in text.split()]


def run(arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert cli.main(arguments) == 0, f"jaxbeh {shlex.join(arguments)}\n{printed.getvalue()}"
    return printed.getvalue()


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def jaxbeh(tmp_path_factory):
    """Runs a command and returns what it printed. Each demo runs once, and is then copied."""

    @functools.cache
    def demo(model):
        with contextlib.chdir(folder := tmp_path_factory.mktemp(model)):
            return folder, run(["demo", model])

    def command(*arguments):
        if arguments[0] != "demo" or not set(arguments[1:]) <= set(DEMOS):
            return run(list(arguments))
        folder, printed = demo(*arguments[1:] or ["rdm"])
        shutil.copytree(folder, Path.cwd(), dirs_exist_ok=True)
        return printed

    return command


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_manual_s_code_runs(page, jaxbeh, capsys):
    text, names = page.read_text(encoding="utf-8"), {}
    for block in BLOCK.finditer(text):
        language, code = block[2], textwrap.dedent(block[3])
        assert language in ("python", "sh", "text"), "Only a `text` block may be left unrun."
        if language == "python":
            above = "\n" * text.count("\n", 0, block.start(3))  # A traceback then names the line.
            exec(compile(above + code, page, "exec"), names)
            printed, shown = capsys.readouterr().out, BLOCK.match(text, block.end() + 2)
            if page.parent.name == "tutorials" and shown:
                assert tokens(printed) == pytest.approx(tokens(shown[3]), abs=0.03)
        for program, *arguments in commands(code) if language == "sh" else ():
            assert program == "jaxbeh"
            jaxbeh(*arguments)
    for fit in names.values():
        if isinstance(fit, jb.Fit):
            assert fit.converged
            assert getattr(fit, "supported", True)


@pytest.mark.slow
@pytest.mark.parametrize("model", DEMOS)
def test_a_demo_shows_the_truth_and_the_command_of_its_tutorial(model, jaxbeh):
    printed, out = jaxbeh("demo", model), Path("jaxbeh-demo")
    assert printed.startswith("These data are simulated")
    assert re.search(r"estimate .*lower +upper .*true$", printed, re.M)
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "These data are simulated" in report
    assert "<th>true</th>" in report
    cells = pd.read_csv(out / "cells.csv")
    assert cells["true"].between(cells["lower"], cells["upper"]).mean() > 0.8
    assert not any("true" in name for name in pd.read_csv(out / "simulated.csv"))

    page = ROOT / "docs" / "tutorials" / f"{model.replace('rdm', 'race')}.md"
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    shown = [words for _, kind, code in blocks if kind == "sh" for words in commands(code)]
    assert shlex.split(printed.splitlines()[-1].replace("\\", "/")) in shown


def test_the_reference_has_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    modules = {name: x for name in jb.__all__ if inspect.ismodule(x := getattr(jb, name))}
    public = {f"{name}.{own}" for name, module in modules.items() for own in module.__all__}
    public |= set(jb.__all__) - set(modules)
    assert public <= set(re.findall(r"^(?:::: |## `)jaxbeh\.([\w.]+)", text, re.M))


def test_the_page_on_adding_a_model_shows_one_whole():
    page = (ROOT / "docs" / "adding-a-model.md").read_text(encoding="utf-8")
    source = (ROOT / "jaxbeh" / "race" / "lnr.py").read_text(encoding="utf-8")
    assert source in page
    assert source.count("\n") < 100

import runpy
import subprocess
import sys
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = set((ROOT / "examples").glob("*.py"))
NEEDS_A_FILE = ROOT / "examples" / "theta_and_caution.py"


def test_pure_functions_load_nothing_heavy_and_set_nothing():
    code = (
        "import sys, jax, jaxbeh as jb; before = dict(jax.config.values);"
        "assert jb.race.rdm_log_prob(0.5, 0, [2, 1], 0.5, 0.5, 0.2).dtype == 'float32';"
        "assert jb.sdt.log_prob(3, 4, 1, 4, 1.0, 0.0, 1.2).dtype == 'float32' and jb.sdt.huvsd;"
        "assert jb.learning.log_likelihood and jb.learning.em;"
        "assert jb.mixture.log_prob(0.5, 1, 0, 1).dtype == 'float32' and jb.mixture.em;"
        "assert not {'pandas', 'matplotlib', 'formulae', 'xarray'} & set(sys.modules);"
        "assert before.items() <= jax.config.values.items()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_fitting_leaves_jax_in_single_precision(fit):
    assert fit.summary()["estimate"].dtype == "float64"
    assert not jax.config.jax_enable_x64


@pytest.mark.slow
def test_the_theta_example_gives_the_published_probabilities(real, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", str(real.parent / "upstream" / "cavanagh_theta_nn.csv")])
    fit = runpy.run_path(str(NEEDS_A_FILE))["fit"]
    off, on = fit.contrast("a", "theta", "dbs", at={"conf": "HC"})["p_positive"]
    assert [1 - off, on] == pytest.approx([0.024, 0.054], abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(EXAMPLES - {NEEDS_A_FILE}), ids=lambda p: p.name)
def test_example_runs(path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert "NOT converge" not in printed

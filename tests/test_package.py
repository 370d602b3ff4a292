import runpy
import subprocess
import sys
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parents[1]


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
@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_example_runs(path, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed
    assert "NOT converge" not in printed

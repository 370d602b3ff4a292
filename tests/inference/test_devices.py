import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbeh as jb
from benchmarks import study
from benchmarks.precision import gaps
from jaxbeh import programs
from jaxbeh.inference.mle import searcher as batch
from jaxbeh.inference.nuts import chain
from jaxbeh.learning import grid, smoothed
from jaxbeh.mixture import expectation
from jaxbeh.numerics import devices

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def test_four_devices_and_two_processes_give_the_answer_of_one_device(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    jobs = {"one": (1,), "four": (4,), "first": (1, port, "0"), "second": (1, port, "1")}
    script, running = Path(__file__).with_name("shared_job.py"), []
    for name, (count, *rest) in jobs.items():
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(count), "PYTHONPATH": str(ROOT)}
        running.append(
            subprocess.Popen([sys.executable, script, tmp_path / name, *rest], env=environment)
        )
    try:
        assert [process.wait(600) for process in running] == [0] * 4
    finally:
        for process in running:
            process.kill()
    found = [dict(np.load(tmp_path / f"{name}.npz")) for name in jobs]
    assert [x["devices"] for x in found] == [1, 4, 2, 2]
    for other in found[1:]:
        np.testing.assert_allclose(other["values"], found[0]["values"], atol=1e-5)


class Exported(Exception):
    pass


LEARNING, WHOLE_STUDY = (
    jb.Learning(0.5, rt="rt"),
    jb.RDM(choice="R", stimulus="S", subject="subject"),
)


@pytest.mark.parametrize(
    ("module", "name", "model", "method"),
    [
        (batch, "minimise_batch", study.model(), "mle"),
        (chain, "transitions", study.model(), "nuts"),
        (programs, "with_first", WHOLE_STUDY, "laplace"),
        (grid, "posterior", LEARNING, "grid"),
        (smoothed, "_em", LEARNING, "em"),
        (expectation, "_em_batch", jb.Mixture(), "em"),
    ],
)
def test_each_engine_s_loop_exports_with_no_host_callback(
    trials, monkeypatch, module, name, model, method
):
    compiled = getattr(module, name)

    def export(*arguments, **options):
        exported = jax.export.export(
            jax.jit(lambda: jax.tree.leaves(compiled(*arguments, **options))),
            platforms=["cuda", "tpu"],
        )
        raise Exported(exported().mlir_module())

    def with_first(function, first):
        nonlocal compiled
        compiled = function
        return lambda *others: export(first, *jax.device_put(others))

    monkeypatch.setattr(module, name, with_first if module is programs else export)
    with pytest.raises(Exported) as caught, devices.batching("in step"):
        data = trials[::29].assign(correct=lambda x: x["R"] == x["S"])
        jb.fit(model, data, method=method, precision=None if method == "laplace" else "float32")
    assert not re.search(r"custom_call @\w*callback", str(caught.value))
    assert method == "laplace" or "xf64>" not in str(caught.value)


@pytest.mark.parametrize(
    ("model", "file", "options"),
    [
        (study.model(), "forstmann.csv", {"by": "subject"}),
        (jb.SDT(), "prm09_counts.csv", {}),
        (LEARNING, "fontanesi2019.csv", {"by": "block", "where": {"subject": 1}}),
        (jb.Mixture(), "dutilh2011_speed.csv", {}),
    ],
    ids=["race", "sdt", "learning", "mixture"],
)
def test_single_precision_lands_within_a_tenth_of_a_standard_error(real, model, file, options):
    each, (double, single) = gaps(model, real / file, **options)
    assert double.converged and single.converged
    assert (double.computed["precision"], single.computed["precision"]) == ("float64", "float32")
    assert 0 < each["estimate"].max() < 0.1

"""An accelerator's way of batching, run on the CPU beside the CPU's own."""

import os
import re
import threading

import jax
import numpy as np
import pandas as pd
import pytest
from jax.sharding import Mesh

import jaxbeh as jb
from benchmarks.devices import gaps
from benchmarks.normal_likelihood import NORMAL
from jaxbeh.catalogue import MODELS
from jaxbeh.core.compiled.packing import pack
from jaxbeh.data.groups import split
from jaxbeh.inference.mle import searcher
from jaxbeh.inference.nuts import chain
from jaxbeh.numerics import devices
from jaxbeh.workflow.examples import simulate_example

VALUES = ["estimate", "lower", "upper"]
SHORT_RUN = {"method": "nuts", "warmup": 40, "draws": 41}


def numbers(people, each):
    generator = np.random.default_rng(0)
    person = np.arange(people).repeat(each)
    x = generator.normal(size=len(person))
    y = generator.normal(size=people)[person] + x + generator.normal(size=len(person))
    return pd.DataFrame({"id": person, "x": x, "y": y})


def both_ways(model, data, **options):
    in_turn = jb.fit(model, data, **options)
    with devices.batching("in step"):
        in_step = jb.fit(model, data, **options)
    assert (in_turn.computed["batching"], in_step.computed["batching"]) == ("in turn", "in step")
    return in_turn, in_step


def record_in_step(monkeypatch, module, name, measure):
    """The `measure` of the arguments of each call that is made in step."""
    measures = []
    function = getattr(module, name)

    def recorded(*arguments, **options):
        if devices.in_step():
            measures.append(measure(*arguments))
        return function(*arguments, **options)

    monkeypatch.setattr(module, name, recorded)
    return measures


@pytest.mark.slow
def test_searches_of_compressed_and_censored_times_agree_in_few_lanes(monkeypatch):
    example = simulate_example(MODELS["Times"], people=3, trials=900, deadline=0.9)
    data = example.data[:-600]  # The last person has fewer.
    lanes = record_in_step(monkeypatch, searcher, "minimise_batch", lambda _, x: len(x.theta))
    in_turn, in_step = both_ways(example.model, data, by="subject")
    assert in_turn.converged and in_step.converged
    expected = in_turn.summary()
    difference = (in_step.summary()[VALUES] - expected[VALUES]).abs().max(axis=1)
    assert (difference < 0.01 * expected["se"]).all()
    assert set(lanes) == {2 * len(expected)}


@pytest.mark.slow
def test_many_groups_take_two_sizes_of_batch(monkeypatch):
    data = numbers(40, 30)
    lanes = record_in_step(monkeypatch, searcher, "minimise_batch", lambda _, x: len(x.theta))
    with devices.batching("in step"):
        fit = jb.fit(jb.Custom(NORMAL), data, by="id")
    means = fit.summary().query("parameter == 'mu'")["estimate"]
    np.testing.assert_allclose(means, data.groupby("id")["y"].mean(), atol=1e-4)
    assert set(lanes) <= {20, 160}


@pytest.mark.slow
def test_chains_in_one_program_make_the_draws_of_chains_in_threads(monkeypatch):
    chains = record_in_step(monkeypatch, chain, "transitions", lambda *x: len(x[-1]))
    in_turn, in_step = both_ways(jb.Custom(NORMAL), numbers(1, 50), **SHORT_RUN)
    # Not R-hat: the two middle draws are equally far from the median, and rounding ranks them.
    for name, draws in in_turn.to_datatree()["posterior"].items():
        np.testing.assert_allclose(in_step.to_datatree()["posterior"][name], draws, atol=1e-7)
    columns = [*VALUES, "ess"]
    np.testing.assert_allclose(in_step.summary()[columns], in_turn.summary()[columns], rtol=1e-4)
    assert set(chains) == {4}


@pytest.mark.slow
def test_a_study_is_sampled_alike():
    model = jb.Custom(NORMAL, "mu ~ x + (1 | id)")
    fits = both_ways(model, numbers(12, 20), warmup=200, draws=400)
    in_turn, in_step = (fit.summary().assign(converged=True) for fit in fits)
    assert gaps(in_turn, in_step).max() < 1


@pytest.mark.slow
def test_unsharded_chains_run_at_once_beside_other_devices(monkeypatch):
    monkeypatch.setattr(devices, "mesh", lambda: Mesh(np.array(jax.devices()[:1]), ("devices",)))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    together = threading.Barrier(2, timeout=30)
    has_met = threading.Event()
    advance = chain.advance

    def once_both_are_here(*arguments):
        if arguments[-1] and not has_met.is_set():
            together.wait()
            has_met.set()
        return advance(*arguments)

    monkeypatch.setattr(chain, "advance", once_both_are_here)
    jb.fit(jb.Custom(NORMAL), numbers(1, 50), chains=2, **SHORT_RUN)
    assert has_met.is_set()


@pytest.mark.slow
def test_a_bound_density_and_its_gradient_multiply_with_all_their_digits():
    density = jb.bind(jb.Custom(NORMAL, "mu ~ x"), numbers(1, 50))
    for function in density.log_density, jax.grad(density.log_density):
        products = re.findall(r".*dot_general.*", jax.jit(function).lower(density.start).as_text())
        assert products
        assert all("HIGHEST" in product for product in products)


@pytest.mark.parametrize(("sizes", "each"), [([12] * 19, 16), ([800] * 250, 1), ([10**6], 1)])
def test_chunks_in_step_are_few_and_mostly_real(sizes, each):
    groups = split(pd.DataFrame({"id": np.arange(len(sizes)).repeat(sizes)}), ["id"])
    with devices.batching("in step"):
        packing = pack(groups, each=each)
    assert packing.real[: packing.spans[-1, 1]].mean() > 0.8
    assert np.diff(packing.spans).max() == -(-sizes[0] * each // 2**17)


def test_the_check_of_devices_sees_each_kind_of_disagreement():
    row = {"parameter": "v", "estimate": 1.0, "lower": 0.8, "upper": 1.2, "converged": True}
    changes = [{"estimate": 1.02}, {"upper": np.inf}, {"lower": np.nan}, {"converged": False}]
    others = pd.DataFrame([row | change for change in [{"estimate": 1.001}, *changes]])
    assert (gaps(pd.DataFrame([row] * 5), others) > 1).tolist() == [False, *[True] * 4]

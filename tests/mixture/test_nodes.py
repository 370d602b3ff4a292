"""Resamples that are refitted on a few nodes, against those refitted on all their points."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize

import jaxbeh as jb
from benchmarks import mixture_study
from benchmarks.mixture_people import shifts
from jaxbeh.mixture import nodes, resampling
from jaxbeh.mixture.classes import Components


def both_ways(monkeypatch, model, data, **options):
    monkeypatch.setattr(resampling, "_MANY_GROUPS", 1)
    return [jb.fit(model, data, by="subject", compress=x, **options) for x in (True, False)]


def chapter(shape):
    return mixture_study.table(mixture_study.chapter(np.random.default_rng(0), shape, shift=0.3))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "precision"),
    [
        ({"subject": "person"}, "float64"),
        ({"truncation": None, "contaminant": 0, "fixed": {"sd[2]": 0.12}}, "float32"),
    ],
)
def test_the_limits_are_those_of_all_the_points(monkeypatch, options, precision):
    data = chapter((2, 1500))
    if "subject" in options:
        data = data.assign(person=data.index // 100)
    climbed_again = []
    only = nodes._only
    monkeypatch.setattr(nodes, "_only", lambda job, x: climbed_again.extend(x) or only(job, x))
    fit, uncompressed = both_ways(monkeypatch, jb.Mixture(**options), data, precision=precision)
    assert shifts(fit, uncompressed).max() < 0.02
    assert len(climbed_again) < 100
    pd.testing.assert_frame_equal(fit.trials(), uncompressed.trials())
    pd.testing.assert_frame_equal(fit.overview(), uncompressed.overview())


@pytest.mark.slow
def test_a_component_too_narrow_for_the_nodes_is_refitted_on_all_the_points(monkeypatch):
    generator = np.random.default_rng(1)
    times = np.append(generator.normal(0.5, 0.006, 150), generator.normal(0.6, 0.15, 1200))
    data = mixture_study.table(generator.permutation(times))
    model = jb.Mixture(subject="person")
    data = data.assign(person=data.index // 90)
    fit, uncompressed = both_ways(monkeypatch, model, data)
    assert shifts(fit, uncompressed).max() < 0.02
    monkeypatch.setattr(nodes, "_TOLERANCE", np.inf)
    assert shifts(jb.fit(model, data, by="subject"), uncompressed).max() > 0.1


def test_the_boundary_of_two_components_is_where_the_odds_are_even():
    generator = np.random.default_rng(0)
    weights = generator.dirichlet([1, 1], 200).T
    means = np.sort(generator.uniform(0.2, 0.8, (2, 200)), axis=0)
    sds = generator.uniform(0.02, 0.3, (2, 200))
    sds[1, :20] = sds[0, :20]
    mixtures = Components(weights, means, sds, np.zeros(200))
    for i, boundary in enumerate(mixtures.boundary(1, logged=False)):
        one = mixtures.take(i)
        if one.apart:
            expected = scipy.optimize.brentq(one.log_ratio, *one.means)
        else:
            expected = one.means[int(one.log_ratio(one.means[0]) > 0)]
        assert boundary == pytest.approx(expected, abs=1e-9)

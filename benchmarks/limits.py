"""How often a profile limit is too narrow, judged by searching at it again from every start."""

from functools import partial

import jax
import numpy as np

from benchmarks import problems, study
from jaxbeh.core import ridges
from jaxbeh.inference.mle import maxima as mle
from jaxbeh.inference.mle.engine import searcher_of
from jaxbeh.inference.mle.peaks import curvature
from jaxbeh.inference.mle.quantity import on_link_scale
from jaxbeh.numerics.trees import take

jax.config.update("jax_enable_x64", True)
print("trials each  finite limits  under 94%  under 90%  noted as rough")
for trials in (800, 300, 120):
    data, _ = study.simulate(40, trials, contaminant=0.02)
    race = problems.bound(study.model(**study.PLAIN), data, ["subject"])
    is_at_pole = partial(ridges.is_at_pole, race)
    searcher, (groups, _, size) = searcher_of(race), race.starts.shape
    cells = on_link_scale(np.eye(size))
    found = mle.estimate(searcher, race.starts, cells, np.ones((groups, size), bool), is_at_pole)
    limits = np.stack([found.intervals.lower, found.intervals.upper])
    side, group, cell = np.nonzero(np.isfinite(limits))
    spring = take(cells, cell), limits[side, group, cell], np.full(len(group), 3e5)
    best = np.full(len(group), np.inf)
    for start in race.starts[group].transpose(1, 0, 2):
        whitener, anchor = np.tile(np.eye(size) / 10, (len(group), 1, 1)), (0.3, start)
        options = {"budget": 80, "tolerance": 1e-4, "spring": spring}
        near = searcher.run(group, start, whitener, anchor=anchor, **options).point
        whitener, _ = curvature(searcher, group, near, whitener, floor=0.1, anchor=anchor)
        point = searcher.run(group, near.theta, whitener, **options).point
        fair = ~is_at_pole(group, point.theta) & (np.abs(point.quantity - spring[1]) < 0.01)
        best[fair] = np.minimum(best, point.loss)[fair]
    peak = searcher.run(group, found.peaks[group, 1]).point.loss
    z = np.sqrt(2 * np.maximum(best - peak, 0))
    rough = ~found.intervals.located[group, cell]
    shares = (z < 1.881).mean(), (z < 1.645).mean(), rough.mean()
    print("{:>11} {:>14} {:>10.1%} {:>10.1%} {:>15.1%}".format(trials, len(z), *shares))

"""The method "em": the best peak, with intervals from resampling, or from a posterior."""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.core.draws import Draws
from jaxbeh.core.notes import WHERE
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.inference.progress import Advance
from jaxbeh.inference.threads import in_threads
from jaxbeh.mixture import gibbs, outcome
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.maxima import Climb, Peaks, climb
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.outcome import REPLICATES, Outcome
from jaxbeh.mixture.samples import Sample
from jaxbeh.results.labelled import Labelled

_MOST_CLUSTERS = 1000  # More people are resampled in teams, which are as independent.
_ROUGH = {"tolerance": 1e-5, "max_steps": 600.0}
_FEW_PEOPLE, _FEW_TRIALS = 8, 100  # The trials are for each component.
_RUNS = 2.33  # The z of an autocorrelation, at p = 0.01.


class Origins(NamedTuple):
    person: Int[np.ndarray, " trials"]  # Numbered alike in every group.
    place: Int[np.ndarray, " trials"]  # In the order in which they were done.


def estimate(
    model: Mixture,
    samples: Mapping[int, Sample],
    peaks: Mapping[int, Peaks],
    origins: Mapping[int, Origins],
    seed: int,
    advance: Advance,
) -> dict[int, Outcome]:
    best = [Climb(x.exact, peaks[i].components.take([0]), x.least_sd) for i, x in samples.items()]
    exact = dict(zip(samples, climb(model, best), strict=True))

    def one(i: int) -> Outcome:
        found, how = _uncertainty(model, samples[i], exact[i].components, origins[i], [seed, i])
        advance(1 / len(samples))
        return _outcome(model, samples[i], found, bool(exact[i].converged[0]), how)

    first, *rest = samples
    return dict(zip(samples, [one(first), *in_threads(one, rest)], strict=True))


def _uncertainty(
    model: Mixture, sample: Sample, best: Components, origins: Origins, seeds: list[int]
) -> tuple[Components, str]:
    """The estimate and then draws about it, and what those come from."""
    cluster, everyone = pd.factorize(origins.person, sort=True)
    # Groups with the same people get the same resamples, so their contrasts are paired.
    paired = [seeds[0], zlib.crc32(everyone.tobytes())]
    generator, unit = np.random.default_rng(paired if len(everyone) > 1 else seeds), "people"
    if len(everyone) == 1:
        cluster = _stretches(sample, best, origins.place)
        unit = "stretches of trials, since rapid responses come in runs"
    few, ways = len(sample.x) < _FEW_TRIALS * model.components, {}
    if cluster.any() or not few:
        how = f"{REPLICATES:,} resamples of {unit if cluster.any() else 'trials'}"
        ways[how] = _replicates(model, sample, best, cluster, generator)
    if few:
        how = "the posterior under wide priors, since resampling so few trials would be too sure"
        ways[how] = gibbs.draw(model, sample, best, generator)
    how = max(ways, key=lambda how: ways[how].weights[0].std())
    return ways[how], how


def _stretches(
    sample: Sample, best: Components, place: Int[np.ndarray, " trials"]
) -> Int[np.ndarray, " trials"]:
    """Neighbouring trials in clusters, if their classes are alike. Otherwise all are 0."""
    order, cluster = np.argsort(place, kind="stable"), np.zeros(len(place), dtype=int)
    x, edge = sample.x[order], best.boundaries(logged=False)
    rapid = x < min((own[0] for own in edge.values()), default=0)
    rapid = rapid - rapid.mean()
    r = rapid[1:] @ rapid[:-1] / max(rapid @ rapid, 1e-9)
    # A file that is sorted by time has lost its order.
    if r * np.sqrt(len(x)) > _RUNS and np.diff(x).min() < 0 < np.diff(x).max():
        cluster[order] = np.arange(len(x)) // min(np.ceil(8 / (1 - r)), -(-len(x) // 8))
    return cluster


def _replicates(
    model: Mixture,
    sample: Sample,
    best: Components,
    cluster: Int[np.ndarray, " trials"],
    generator: np.random.Generator,
) -> Components:
    """The estimate, and then those of resampled clusters, or of trials if there is only one."""
    sizes = np.bincount(cluster)
    if len(sizes) > 1:
        counts, wider = _of_people(sample, cluster, generator), outcome.widening(sizes)
    else:
        counts, wider = _of_trials(sample, generator), 1.0
    points = sample.coarse._replace(counts=np.vstack([sample.coarse.counts, counts]))
    (found,) = climb(model, [Climb(points, best, sample.least_sd)], **_ROUGH)
    centre, values = best.parameters(model), {}
    links = {parameter.name: parameter.link for parameter in model.parameters}
    for name, x in found.components.parameters(model).items():
        linear = links[name].forward(np.append(centre[name], x))
        linear = linear if links[name] == IDENTITY else linear.clip(-30, 30)
        away = linear[2:] - linear[1]
        if 1 < len(sizes) < _FEW_PEOPLE:  # A few people have few resamples, and no tails.
            away = sum(np.roll(away - away.mean(), i) for i in range(9)) / 3
        drawn = links[name].inverse(linear[0] + wider * np.append(0, away))
        values[name] = np.full(len(x), model.fixed[name]) if name in model.fixed else drawn
    if model.contaminant == "estimate":
        values["contaminant"] = _with_unseen(sample, best, values["contaminant"], generator)
    return Components.from_parameters(model, values)


def _with_unseen(
    sample: Sample,
    best: Components,
    shares: Float[np.ndarray, " n"],
    generator: np.random.Generator,
) -> Float[np.ndarray, " n"]:
    """Resamples of data with no stray all agree, so the curvature sets the least spread."""
    x, counts, stray = sample.coarse
    information = CONTAMINANT.a - 1 + counts @ best.responsibilities(x, stray)[1][-1] ** 2
    odds = Link(1.0).forward(shares)
    odds[1:] += generator.normal(0, np.sqrt(max(1 / information - odds.var(), 0)), len(odds) - 1)
    return Link(1.0).inverse(odds)


def _of_people(
    sample: Sample, person: Int[np.ndarray, " trials"], generator: np.random.Generator
) -> Float[np.ndarray, "resamples points"]:
    n, points = min(person.max() + 1, _MOST_CLUSTERS), len(sample.coarse.x)
    each = np.bincount(person % n * points + sample.point, minlength=n * points).reshape(n, -1)
    return _tallies(generator.integers(n, size=(REPLICATES, n)), n) @ each.astype(float)


def _of_trials(
    sample: Sample, generator: np.random.Generator
) -> Float[np.ndarray, "resamples points"]:
    n, counts = len(sample.x), sample.coarse.counts
    if n > 8 * len(counts):
        return generator.multinomial(n, counts / n, REPLICATES).astype(float)
    return _tallies(np.sort(sample.point)[generator.integers(n, size=(REPLICATES, n))], len(counts))


def _tallies(
    drawn: Int[np.ndarray, "resamples n"], size: int
) -> Float[np.ndarray, "resamples size"]:
    places = (drawn + size * np.arange(len(drawn))[:, None]).ravel()
    return np.bincount(places, minlength=len(drawn) * size).reshape(-1, size).astype(float)


def _outcome(
    model: Mixture, sample: Sample, found: Components, converged: bool, how: str
) -> Outcome:
    values = outcome.reported(found, logged=sample.logged)
    draws = Draws({name: x[None] for name, x in values.items()})
    cells = draws.summary({x: outcome.scale(x, "natural", logged=sample.logged) for x in values})
    notes = [f"The intervals{WHERE} come from {how}."]
    if not converged:
        cells[["se", "lower", "upper"]] = np.nan
        notes.append(
            f"The fit did not converge{WHERE}: the likelihood is all but flat, as it is with more "
            "components than the times have. Do not use these estimates. Try fewer components."
        )
    summary = cells[~cells["parameter"].isin([*model.fixed, *model.held])]
    cells, unit = cells.drop(columns=["scale", "se"]), np.zeros(len(sample.x), dtype=int)
    return Outcome(draws, summary, Labelled.of(cells), found.take([0]), unit, converged, notes)

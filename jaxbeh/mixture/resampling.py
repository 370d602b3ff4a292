"""The method "em": the best peak, with intervals from resampling, or from a posterior."""

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Float, Int

from jaxbeh.core.draws import Draws
from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE
from jaxbeh.core.request import Request
from jaxbeh.data.groups import split
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.priors import CONTAMINANT
from jaxbeh.errors import DataError, ModelError, suggest
from jaxbeh.inference.compression import finenesses
from jaxbeh.inference.engine import failed
from jaxbeh.inference.progress import progress
from jaxbeh.inference.threads import in_threads
from jaxbeh.mixture import ensemble, gibbs, nodes
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.expectation import Windows
from jaxbeh.mixture.maxima import ROUGH, Climb, Peaks, climb, find_peaks, held
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.order import order_of
from jaxbeh.mixture.parameters import split_name
from jaxbeh.mixture.problem import MixtureProblem
from jaxbeh.mixture.quantities import reported
from jaxbeh.mixture.samples import FEWEST_POINTS, Points, Sample
from jaxbeh.mixture.windows import p_inside

REPLICATES = 1000
_MOST_CLUSTERS = 1000  # More people are resampled in teams, which are as independent.
_POSTERIOR = "the posterior under wide priors"
_MANY_GROUPS = 16  # With fewer, compiling for `nodes` would take longer than it saves.
IN_RUNS = "stretches of trials, since rapid responses come in runs"
_FEW_PEOPLE = 8
_FEW_TRIALS = 100  # For each component.
_LEAST_POINTS = 6  # Within an SD of a component's mean, for bins to be fine enough.
_UNSURE = 0.1  # The width of an interval for the share of trials that are missing.
_RUNS = 2.33  # The z of an autocorrelation, at p = 0.01.


class Resampled(Estimate):
    """EM's estimate. Its draws are of all that is reported, and have weights in place of splits."""

    @property
    def components(self) -> Components:
        rows = {name: x[0] for name, x in self.draws.population.items()}
        return Components.from_rows(rows, self.problem.model.components)

    @cached_property
    def theta(self) -> Float[np.ndarray, "draws theta"]:
        theta = self.problem.coefficients.theta(self.components.parameters(self.problem.model))  # pyright: ignore
        return np.nan_to_num(theta, posinf=30, neginf=-30)  # A weight can be 0.


class _Origins(NamedTuple):
    """Of the trials that are scored."""

    person: Int[np.ndarray, " trials"]  # Numbered alike in every group.
    place: Int[np.ndarray, " trials"]  # In the order in which they were done.


class _Plan(NamedTuple):
    """How one group's uncertainty is to be found."""

    sample: Sample
    best: Components
    points: Points
    generator: np.random.Generator
    resampled: str  # What is resampled, in the words of a note.
    sizes: Int[np.ndarray, " clusters"]
    refits: Climb | None  # None if trials would be resampled, and are too few.


def estimate(problems: Sequence[MixtureProblem], request: Request) -> list[Estimate]:
    model = problems[0].model
    _require_em_can_hold(model)
    origins = _origins(problems)
    pooled = [problem.pooled() for problem in problems]
    estimates: dict[int, Estimate] = {}
    samples: dict[int, Sample] = {}
    for i, problem in enumerate(pooled):
        try:
            samples[i] = problem.sample
        except DataError as error:
            estimates[i] = failed(problem, 0, error)
    maxima = dict(zip(samples, _maxima(model, list(samples.values())), strict=True))

    fitted = list(samples)
    is_compressed = len(fitted) >= _MANY_GROUPS and finenesses() != (None,)

    def resample(batch: Sequence[int]) -> dict[int, Estimate]:
        plans = [
            _plan(model, samples[i], maxima[i].components, origins[i], [request.seed, i])
            for i in batch
        ]
        refitted = _refitted(model, plans, is_compressed=is_compressed)
        done: dict[int, Estimate] = {}
        for i, plan, refits in zip(batch, plans, refitted, strict=True):
            draws, source = _uncertainty(model, plan, refits, is_compressed=is_compressed)
            done[i] = _resampled(pooled[i], draws, source, converged=bool(maxima[i].converged[0]))
            advance(1 / len(samples))
        return done

    size = nodes.BATCH if is_compressed else 1
    batches = [fitted[first : first + size] for first in range(0, len(fitted), size)]
    with progress("Resampling") as advance:
        # The first goes alone, or each thread would compile.
        for done in [*map(resample, batches[:1]), *in_threads(resample, batches[1:])]:
            estimates |= done
    return [estimates[i] for i in range(len(problems))]


def _require_em_can_hold(model: Mixture) -> None:
    usable = [*model.names, "contaminant"]
    for name in set(model.fixed) - set(usable):
        raise ModelError(f"EM cannot fix {name!r}. {suggest(name, usable)}")
    for k, is_held in enumerate(held(model)[0], 1):
        if split_name(k) in model.fixed and not is_held:
            raise ModelError(
                f"EM can fix {split_name(k)} only with the weights of the faster components. "
                "Fix those too, or use method='mle'."
            )


def _origins(problems: Sequence[MixtureProblem]) -> list[_Origins]:
    model = problems[0].model
    person = np.zeros(sum(len(problem.rows) for problem in problems), dtype=int)
    if model.subject:
        labels = pd.concat(problem.trials.frame[list(model.subject)] for problem in problems)
        rows = np.concatenate([problem.rows for problem in problems])
        person = split(labels.iloc[np.argsort(rows)], model.subject).codes
    origins = []
    for problem in problems:
        trials = problem.trials
        places = trials.places
        if model.trial:
            places = np.argsort(order_of(model, trials.frame, (), places).trials)
        origins.append(_Origins(person[problem.rows][trials.is_scored], places[trials.is_scored]))
    return origins


def _maxima(model: Mixture, samples: Sequence[Sample]) -> list[Peaks]:
    """Each sample's best peak, climbed again on its exact times."""
    pairs = zip(samples, find_peaks(model, samples), strict=True)
    return climb(model, [Climb.of(x, x.exact, y.components.take([0])) for x, y in pairs])


def _resampled(
    problem: MixtureProblem, draws: Components, source: str, *, converged: bool
) -> Resampled:
    sample = problem.sample
    notes = [f"The intervals{WHERE} come from {source}."]
    if not converged:
        notes.append(
            f"The fit did not converge{WHERE}: the likelihood is all but flat, as it is with more "
            "components than the times have. Do not use these estimates. Try fewer components."
        )
    x, counts, of_contaminant = sample.exact
    best = draws.take([0])
    log_density, _ = best.shares(best.log_terms(x), of_contaminant)
    log_likelihood = counts @ log_density + sample.log_jacobian
    if sample.windows:
        log_likelihood -= sample.windows.counts @ np.log(p_inside(sample.windows, best)[:, 0])
    population = reported(draws, logged=sample.logged)
    return Resampled(
        problem,
        converged=converged,
        draws=Draws({name: values[None] for name, values in population.items()}),
        log_likelihood=float(log_likelihood),
        notes=notes,
    )


def widening(trials: Int[np.ndarray, " people"], coefficients: int = 1) -> float:
    """Few people understate their own spread, and are unsure of it: this makes a z into a t.

    Someone with few `trials` counts for less.
    """
    people = max(trials.sum() ** 2 / (trials**2.0).sum(), 2)
    freedom = max(people - coefficients, 1)
    return float(np.sqrt(people / freedom) * scipy.special.stdtrit(freedom, 0.975) / 1.96)


def _plan(
    model: Mixture, sample: Sample, best: Components, origins: _Origins, seeds: list[int]
) -> _Plan:
    cluster, everyone = pd.factorize(origins.person, sort=True)
    if len(everyone) > 1:
        # Groups with the same people get the same resamples, so their contrasts are paired.
        generator = np.random.default_rng([seeds[0], zlib.crc32(everyone.tobytes())])
        resampled = "people"
    else:
        generator = np.random.default_rng(seeds)
        cluster = stretches(sample.x, best, origins.place)
        resampled = IN_RUNS if cluster.any() else "trials"
    points = _points(sample, best)
    refits = None
    if cluster.any() or not _has_few(model, sample):
        refits = _resamples(sample, points, best, cluster, generator)
    return _Plan(sample, best, points, generator, resampled, np.bincount(cluster), refits)


def _has_few(model: Mixture, sample: Sample) -> bool:
    return len(sample.is_scored) < _FEW_TRIALS * model.components


def _refitted(
    model: Mixture, plans: Sequence[_Plan], *, is_compressed: bool
) -> list[Components | None]:
    samples = [plan.sample for plan in plans if plan.refits]
    jobs = [plan.refits for plan in plans if plan.refits]
    if is_compressed and jobs:
        refitted = iter(nodes.refit(model, samples, jobs))
    else:
        refitted = (peaks.components for peaks in climb(model, jobs, **ROUGH))
    return [next(refitted) if plan.refits else None for plan in plans]


def _uncertainty(
    model: Mixture, plan: _Plan, refitted: Components | None, *, is_compressed: bool
) -> tuple[Components, str]:
    """The estimate and then draws about it, and what those come from."""
    sample = plan.sample
    has_few = _has_few(model, sample)

    def posterior(starts: Components) -> Components:
        return ensemble.draw(
            model, sample, plan.points, starts, plan.generator, is_compressed=is_compressed
        )

    draws = {}
    if refitted is not None:
        replicates = _replicates(model, plan, refitted)
        draws[f"{REPLICATES:,} resamples of {plan.resampled}"] = replicates
        if sample.windows and not has_few and _is_unsure_of_losses(sample.windows, replicates):
            source = f"{_POSTERIOR}, since resampling is too sure of trials that may be missing"
            draws[source] = posterior(replicates)
    if has_few:
        drawn = gibbs.draw(model, sample, plan.best, REPLICATES, plan.generator)
        if sample.windows:
            drawn = posterior(drawn)
        draws[f"{_POSTERIOR}, since resampling so few trials would be too sure"] = drawn
    widest = max(draws, key=lambda source: draws[source].weights[0].std())
    return draws[widest], widest


def _points(sample: Sample, best: Components) -> Points:
    """EM takes more steps on truncated times, so those get fewer bins if they can."""
    if sample.windows is None:
        return sample.coarse
    points = sample.binned(FEWEST_POINTS)
    is_fine = (np.abs(points.x - best.means) < best.sds).sum(1).min() >= _LEAST_POINTS
    return points if is_fine else sample.coarse


def _is_unsure_of_losses(windows: Windows, draws: Components) -> bool:
    kept = np.average(p_inside(windows, draws), axis=0, weights=windows.counts)
    return bool(np.ptp(np.quantile(kept, [0.025, 0.975])) > _UNSURE)


def stretches(
    times: Float[np.ndarray, " trials"], best: Components, place: Int[np.ndarray, " trials"]
) -> Int[np.ndarray, " trials"]:
    """Neighbouring trials in clusters, if their classes are alike. Otherwise all are 0."""
    order = np.argsort(place, kind="stable")
    x = times[order]
    rapid = x < (best.boundary(1, logged=False)[0] if len(best.means) > 1 else 0)
    rapid = rapid - rapid.mean()
    correlation = rapid[1:] @ rapid[:-1] / max(rapid @ rapid, 1e-9)
    has_order = np.diff(x).min() < 0 < np.diff(x).max()  # A file that is sorted by time has none.
    cluster = np.zeros(len(place), dtype=int)
    if correlation * np.sqrt(len(x)) > _RUNS and has_order:
        length = min(np.ceil(8 / (1 - correlation)), -(-len(x) // 8))
        cluster[order] = np.arange(len(x)) // length
    return cluster


def _resamples(
    sample: Sample,
    points: Points,
    best: Components,
    cluster: Int[np.ndarray, " trials"],
    generator: np.random.Generator,
) -> Climb:
    """The sample, and then resamples of its clusters, or of its trials if there is only one.

    Each trial keeps its window, given which it is a draw from the truncated distribution.
    """
    sizes = np.bincount(cluster)
    point = sample.place_in(points)
    windows = sample.windows
    if len(sizes) > 1:
        clusters = min(len(sizes), _MOST_CLUSTERS)
        drawn = _tallies(generator.integers(clusters, size=(REPLICATES, clusters)), clusters)
        counts = _of_clusters(drawn, cluster, point)
        if windows:
            seen = np.vstack([windows.counts, _of_clusters(drawn, cluster, sample.window)])
            windows = windows._replace(counts=seen)
    else:
        counts = _of_trials(points, point, generator)
    points = points._replace(counts=np.vstack([points.counts, counts]))
    return Climb(points, windows and sample.penalised(windows), best, sample.least_sd)


def _replicates(model: Mixture, plan: _Plan, refitted: Components) -> Components:
    """The estimate, and then the refits of `_resamples`, moved to lie about it."""
    sample = plan.sample
    best = plan.best
    sizes = plan.sizes
    wider = widening(sizes) if len(sizes) > 1 else 1.0
    centre = best.parameters(model)
    fixed = model.fixed
    links = {parameter.name: parameter.link for parameter in model.parameters}
    values = {}
    for name, x in refitted.parameters(model).items():
        linear = links[name].forward(np.append(centre[name], x))
        linear = linear if links[name] == IDENTITY else linear.clip(-30, 30)
        away = linear[2:] - linear[1]
        if 1 < len(sizes) < _FEW_PEOPLE:  # A few people have few resamples, and no tails.
            away = sum(np.roll(away - away.mean(), i) for i in range(9)) / 3
        drawn = links[name].inverse(linear[0] + wider * np.append(0, away))
        values[name] = np.full(len(x), fixed[name]) if name in fixed else drawn
    if model.contaminant == "estimate":
        values["contaminant"] = _with_unseen(sample, best, values["contaminant"], plan.generator)
    return Components.from_parameters(model, values)


def _with_unseen(
    sample: Sample,
    best: Components,
    shares: Float[np.ndarray, " n"],
    generator: np.random.Generator,
) -> Float[np.ndarray, " n"]:
    """Resamples of data with no contaminant all agree, so the curvature sets the least spread."""
    x, counts, of_contaminant = sample.coarse
    p_contaminant = best.shares(best.log_terms(x), of_contaminant)[1][-1]
    information = CONTAMINANT.a - 1 + counts @ p_contaminant**2
    odds = Link(1.0).forward(shares)
    odds[1:] += generator.normal(0, np.sqrt(max(1 / information - odds.var(), 0)), len(odds) - 1)
    return Link(1.0).inverse(odds)


def _of_clusters(
    drawn: Float[np.ndarray, "resamples clusters"],
    cluster: Int[np.ndarray, " trials"],
    place: Int[np.ndarray, " trials"],
) -> Float[np.ndarray, "resamples places"]:
    """How many trials each resample has in each place, from how often it has each cluster."""
    clusters = drawn.shape[1]
    places = place.max() + 1
    counts = np.bincount(cluster % clusters * places + place, minlength=clusters * places)
    return drawn @ counts.reshape(clusters, -1).astype(float)


def _of_trials(
    points: Points, point: Int[np.ndarray, " trials"], generator: np.random.Generator
) -> Float[np.ndarray, "resamples points"]:
    n = len(point)
    counts = points.counts
    if n > 8 * len(counts):
        return generator.multinomial(n, counts / n, REPLICATES).astype(float)
    return _tallies(np.sort(point)[generator.integers(n, size=(REPLICATES, n))], len(counts))


def _tallies(
    drawn: Int[np.ndarray, "resamples n"], size: int
) -> Float[np.ndarray, "resamples size"]:
    places = (drawn + size * np.arange(len(drawn))[:, None]).ravel()
    return np.bincount(places, minlength=len(drawn) * size).reshape(-1, size).astype(float)

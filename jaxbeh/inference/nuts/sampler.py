"""NUTS for any NumPyro program: chains side by side, a shared warm-up, and a verdict."""

import json
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import copy_context
from dataclasses import astuple
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, UInt32

from jaxbeh.core.request import Sampling
from jaxbeh.errors import ModelError, count
from jaxbeh.inference import checkpoints, threads
from jaxbeh.inference.nuts import chain
from jaxbeh.inference.nuts.chain import ChainState, Effort, Metric, Transition
from jaxbeh.inference.nuts.mode import Mode, contenders, whitened_gap
from jaxbeh.inference.nuts.trajectory import MOST_DOUBLINGS
from jaxbeh.inference.nuts.verdict import Verdict, judge
from jaxbeh.inference.progress import Advance, share_of
from jaxbeh.inference.target import Target
from jaxbeh.inference.threads import cores
from jaxbeh.numerics import devices, precision
from jaxbeh.numerics.trees import put, take

MOST_NUMBERS = 2 * 10**9
_WARMUP = 400
_DRAWS = 1000
# Shares of the warm-up, and the most doublings in each: early on, gradients say more about the
# metric than long trajectories would. It is estimated after all but the last.
_WINDOWS = (
    (0.08, 4),
    (0.12, 5),
    (0.15, 7),
    (0.4, MOST_DOUBLINGS),
    (0.25, MOST_DOUBLINGS),
)
_ACCEPTANCES = (0.7, 0.96, 0.995)  # A run that diverges is repeated with the next.
_OVERDISPERSION = 1.5  # Chains start wider than the posterior, so that R-hat can tell if they meet.
_TRUST = 5  # The old metric counts as this many draws.
_MOST_THINNING = 8
_MOST_RUNS = 4
_SECONDS_PER_CALL = 0.2  # So that Ctrl-C and the progress bar respond.
_DRAWS_PER_SHARED_CALL = 8  # Where devices work together, every process must make the same calls.
_STATISTICS = Transition._fields[3:]
_SITE = "site "  # Before a site's name in a checkpoint.

# Sites, each with shape (chains, draws, ...), to the population's quantities and the effects.
NameSites = Callable[[dict[str, np.ndarray]], tuple[Mapping[str, Any], Mapping[str, Any]]]


class Posterior(NamedTuple):
    """What `sample` needs to know of a model."""

    target: Target
    modes: Sequence[Mode]
    name_sites: NameSites


class Sampled(NamedTuple):
    """The draws of the last run, each with shape `(chains, draws, ...)`, and how it was made."""

    population: Mapping[str, np.ndarray]
    effects: Mapping[str, np.ndarray]
    statistics: dict[str, np.ndarray]  # Under ArviZ's names.
    verdict: Verdict
    acceptance: float
    thinning: int
    warmup: int

    def notes(self, where: str) -> list[str]:
        chains, draws = self.statistics["lp"].shape
        note = f"NUTS kept {draws:,} draws from each of {count(chains, 'chain')}"
        note += f", after {self.warmup:,} iterations of warm-up"
        if self.thinning > 1 or self.acceptance > _ACCEPTANCES[0]:
            note += f"{where}, in a repeated run with a target acceptance of {self.acceptance}"
        if self.thinning > 1:
            note += f" and one draw kept in {self.thinning}"
        return [*self.verdict.notes(where), f"{note}."]


def sample(
    target: Target,
    modes: Sequence[Mode],
    name_sites: NameSites,
    options: Sampling,
    generator: np.random.Generator,
    advance: Advance,
) -> Sampled:
    """Sample from around the best `modes`, and judge the quantities that `name_sites` gives."""
    _require_feasible(target, modes, options)
    sampled: Sampled | None = None

    def compute() -> checkpoints.Arrays:
        nonlocal sampled
        chains = _Chains(target, contenders(modes), options.chains, generator)
        sampled, sites, generator_state = _run_until_converged(
            chains, name_sites, options, generator, advance
        )
        return {
            **sampled.statistics,
            **{_SITE + name: values for name, values in sites.items()},
            "effort": np.array([sampled.acceptance, sampled.thinning, sampled.warmup]),
            "generator": np.array(generator_state),
        }

    saved = checkpoints.kept((target, astuple(options), _state_of(generator)), compute)
    if sampled is None:
        sampled = _from_checkpoint(saved, name_sites, generator)
        advance(1)
    return sampled


def _require_feasible(target: Target, modes: Sequence[Mode], options: Sampling) -> None:
    if not any(np.isfinite(mode.log_density) for mode in modes):
        raise ModelError(
            "No starting values make the data possible. Check the fixed values and priors."
        )
    longest = max(options.warmup or _WARMUP, options.draws or _DRAWS)
    if options.chains * longest * target.size > MOST_NUMBERS:
        raise ModelError(
            f"{options.chains} chains of {longest:,} draws of {target.size:,} unknowns "
            f"pass the limit of {MOST_NUMBERS:,} numbers. Use fewer draws."
        )


def _state_of(generator: np.random.Generator) -> str:
    return json.dumps(generator.bit_generator.state)


def _from_checkpoint(
    saved: checkpoints.Arrays, name_sites: NameSites, generator: np.random.Generator
) -> Sampled:
    """The generator is left as the run left it, so that later draws are the same too."""
    generator.bit_generator.state = json.loads(str(saved["generator"]))
    sites = {
        name.removeprefix(_SITE): values for name, values in saved.items() if name.startswith(_SITE)
    }
    statistics = {name: saved[name] for name in _STATISTICS}
    acceptance, thinning, warmup = saved["effort"]
    return _judged(name_sites, sites, statistics, float(acceptance), int(thinning), int(warmup))


def _judged(
    name_sites: NameSites,
    sites: dict[str, np.ndarray],
    statistics: dict[str, np.ndarray],
    acceptance: float,
    thinning: int,
    warmup: int,
) -> Sampled:
    in_double = {name: precision.fetch(x) for name, x in sites.items() if "effects" not in name}
    population, effects = name_sites(sites | in_double)
    verdict = judge(population, effects, statistics["diverging"], statistics["tree_depth"])
    return Sampled(population, effects, statistics, verdict, acceptance, thinning, warmup)


def _run_until_converged(
    chains: "_Chains",
    name_sites: NameSites,
    options: Sampling,
    generator: np.random.Generator,
    advance: Advance,
) -> tuple[Sampled, dict[str, np.ndarray], str]:
    """The last run, its sites, and the generator's state before `name_sites` could draw from it.

    A run that diverges is repeated with smaller steps, and one that is too short is extended and
    thinned. If the user chose the lengths, there is only one.
    """
    first_warmup = options.warmup or _WARMUP
    length = options.draws or _DRAWS
    most_runs = 1 if options.warmup or options.draws else _MOST_RUNS
    advance = share_of(advance, 1 / (options.chains * (first_warmup + length)))

    run = 1
    acceptance, *higher_acceptances = _ACCEPTANCES
    thinning = 1
    warmup = first_warmup
    chains.warm_up(warmup, acceptance, advance)
    draws = chains.run(length, Effort(), advance)
    advance = share_of(advance, 0)  # The progress bar shows only the first run.
    while True:
        generator_state = _state_of(generator)
        statistics = {name: getattr(draws, name) for name in _STATISTICS}
        sampled = _judged(name_sites, draws.values, statistics, acceptance, thinning, warmup)
        verdict = sampled.verdict
        if verdict.converged or run == most_runs:
            break
        run += 1
        if verdict.divergences and higher_acceptances:
            acceptance = higher_acceptances.pop(0)
            warmup = first_warmup * run
            chains.warm_up(warmup, acceptance, advance)
            draws = chains.run(length, Effort(), advance, thinning=thinning)
            continue
        needed = min(_MOST_THINNING, int(thinning * 2 ** np.ceil(np.log2(verdict.shortfall))))
        if verdict.divergences or verdict.disagree or needed == thinning:
            break
        draws = _extended(chains, draws, thinning, needed, advance)
        thinning = needed
    return sampled, draws.values, generator_state


def _extended(
    chains: "_Chains", draws: Transition, old_thinning: int, thinning: int, advance: Advance
) -> Transition:
    """As many draws at a higher `thinning`. The chains go on, and keep what they already have."""
    every = thinning // old_thinning
    earlier: Transition = take(draws, np.s_[:, every - 1 :: every])
    missing = draws.lp.shape[1] - earlier.lp.shape[1]
    later = chains.run(missing, Effort(), advance, thinning=thinning)
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), earlier, later)


class _Chains:
    """Chains that share a metric and a step size, and are independent once those are fixed."""

    def __init__(
        self, target: Target, modes: Sequence[Mode], number: int, generator: np.random.Generator
    ) -> None:
        best = modes[0]
        self._target = target
        self._metric = Metric(best.position, best.whitener, np.ones(target.size - target.dense))
        keys = generator.integers(2**32, size=(number, 2), dtype=np.uint32)
        self._place(keys, self._starts(modes, number, generator))
        self._restart_tuning(target.size**-0.25)
        self._is_sharded = devices.is_sharded(target)
        # The chains that each call advances. Each team has a thread.
        each = number if devices.in_step() else 1
        self._teams = [slice(first, first + each) for first in range(0, number, each)]
        self._per_call = [2] * len(self._teams)
        _, self._no_draws = chain.advance(target, self._metric, Effort(), self._states[:each], 0)

    def _starts(
        self, modes: Sequence[Mode], number: int, generator: np.random.Generator
    ) -> Float[np.ndarray, "chains size"]:
        """Scattered about each mode in turn, and drawn in until the data are possible."""
        dense = self._target.dense
        scatter = generator.normal(size=(number, self._target.size))
        scatter[:, :dense] *= _OVERDISPERSION
        centres = np.zeros(scatter.shape)
        for centre, mode in zip(centres, cycle(modes)):
            centre[:dense] = whitened_gap(modes[0], mode)
        while scatter.any():
            impossible = np.isinf(chain.probe(self._target, self._metric, centres + scatter).lp)
            if not impossible.any():
                break
            scatter[impossible] /= 2
        return centres + scatter

    def _place(
        self, keys: UInt32[np.ndarray, "chains 2"], y: Float[np.ndarray, "chains size"]
    ) -> None:
        """Put the chains at `y`. They have no step size until `_restart_tuning`."""
        probed = chain.probe(self._target, self._metric, y)
        self._states = [
            ChainState(keys[i], y[i], -probed.lp[i], probed.gradient[i], step=None, tuning=())
            for i in range(len(y))
        ]

    def _restart_tuning(self, step: float) -> None:
        tuning = chain.tuning_from(step)
        self._states = [
            state._replace(step=np.float64(step), tuning=tuning) for state in self._states
        ]

    def warm_up(self, iterations: int, acceptance: float, advance: Advance) -> None:
        self._restart_tuning(self._states[0].step)
        for window, (share, doublings) in enumerate(_WINDOWS):
            draws = self.run(round(share * iterations), Effort(acceptance, doublings), advance)
            # The steps that were taken. Dual averaging's own mean counts those that it proposed
            # beyond the longest, and so settles on the longest even where that is often refused.
            settled = draws.step_size[:, draws.step_size.shape[1] // 2 :]
            step = np.exp(np.log(settled, dtype=float).mean())
            if window < len(_WINDOWS) - 1:
                # The first window's early draws are still on their way in.
                first = draws.y.shape[1] // 2 if window == 0 else 0
                y = np.vstack(draws.y[:, first:], dtype=float)
                gradient = np.vstack(draws.gradient[:, first:], dtype=float)
                self._change_coordinates(_whitening(y, gradient, self._target.dense))
            self._restart_tuning(step)

    def _change_coordinates(self, change: Metric) -> None:
        """`change` maps the new coordinates to the present ones. The chains stay where they are."""
        dense = self._target.dense
        centre, whitener, scales = self._metric
        shift = np.append(whitener @ change.centre[:dense], scales * change.centre[dense:])
        self._metric = Metric(centre + shift, whitener @ change.whitener, scales * change.scales)

        centred = np.array([state.y for state in self._states]) - change.centre
        dense_y = np.linalg.solve(change.whitener, centred[:, :dense].T).T
        local_y = centred[:, dense:] / change.scales
        keys = np.array([state.key for state in self._states])
        self._place(keys, np.hstack([dense_y, local_y]))

    def run(
        self, length: int, effort: Effort, advance: Advance, *, thinning: int = 1
    ) -> Transition:
        """Every chain's next draws. One counts as divergent if any that it stands for was."""
        stop = threading.Event()
        total = length * thinning
        advance_chains = partial(chain.advance, self._target, self._metric, effort)
        # Warm-up needs only the positions and gradients, and sampling only the sites' values.
        is_warm_up = effort.acceptance > 0
        unwanted: dict[str, Any] = {"values": None} if is_warm_up else {"y": None, "gradient": None}
        draws = jax.tree.map(
            lambda like: np.zeros((len(self._states), length, *like.shape[2:]), like.dtype),
            self._no_draws._replace(**unwanted),
        )
        diverged = np.zeros((len(self._states), total), dtype=bool)

        def run_team(i: int) -> None:
            team = self._teams[i]
            done = 0
            while done < total and not stop.is_set():
                per_call = min(self._per_call[i], total - done)
                began = time.perf_counter()
                self._states[team], batch = advance_chains(self._states[team], per_call)
                diverged[team, done : done + per_call] = batch.diverging
                _store(draws, team, batch._replace(**unwanted), done, thinning)
                advance(batch.lp.size)
                done += per_call
                self._per_call[i] = self._paced(per_call, time.perf_counter() - began)

        jobs = [partial(run_team, i) for i in range(len(self._teams))]
        workers = cores(may_be_sharded=self._is_sharded)
        threads.run_all([partial(copy_context().run, job) for job in jobs], workers, stop)
        draws.diverging[:] = diverged.reshape(len(self._states), length, thinning).any(2)
        return draws

    def _paced(self, transitions: int, seconds: float) -> int:
        """How many transitions to make in the next call, given what the last one took."""
        if self._is_sharded:
            wanted = _DRAWS_PER_SHARED_CALL
        else:
            wanted = int(transitions * _SECONDS_PER_CALL / seconds)
        return max(1, min(wanted, chain.capacity(self._target)))


def _store(draws: Transition, team: slice, batch: Transition, done: int, thinning: int) -> None:
    """Thin a `team`'s `batch`, which follows `done` transitions, into its place in `draws`."""
    first = math.ceil(done / thinning)
    end = math.ceil((done + batch.lp.shape[1]) / thinning)
    thinned = take(batch, np.s_[:, -done % thinning :: thinning])
    put(draws, np.s_[team, first:end], thinned)


def _whitening(
    y: Float[np.ndarray, "draws size"], gradient: Float[np.ndarray, "draws size"], dense: int
) -> Metric:
    """The map to `y` from coordinates in which these draws would be standard normal.

    The draws' covariance is the posterior's and the gradients' is its inverse, so their geometric
    mean is exact for a normal from very few draws.
    """
    mean_y = y.mean(0)
    mean_gradient = gradient.mean(0)
    y = y - mean_y
    gradient = gradient - mean_gradient

    y_scatter = y[:, :dense].T @ y[:, :dense] + _TRUST * np.eye(dense)
    gradient_scatter = gradient[:, :dense].T @ gradient[:, :dense] + _TRUST * np.eye(dense)
    root = np.linalg.cholesky(y_scatter)
    values, vectors = np.linalg.eigh(root.T @ gradient_scatter @ root)
    whitener = root @ vectors / values**0.25

    y_squares = (y[:, dense:] ** 2).sum(0) + _TRUST
    gradient_squares = (gradient[:, dense:] ** 2).sum(0) + _TRUST
    scales = (y_squares / gradient_squares) ** 0.25

    newton_step = np.append(
        whitener @ whitener.T @ mean_gradient[:dense], scales**2 * mean_gradient[dense:]
    )
    return Metric(mean_y - newton_step, whitener, scales)

"""NUTS for any NumPyro program: chains in threads, a shared warm-up, and a verdict."""

import json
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
from jaxtyping import Float

from jaxbeh.core.request import Sampling
from jaxbeh.errors import ModelError, count
from jaxbeh.inference import checkpoints, threads
from jaxbeh.inference.nuts import chain
from jaxbeh.inference.nuts.chain import Effort, Metric, State, Transition
from jaxbeh.inference.nuts.mode import Mode, contenders
from jaxbeh.inference.nuts.verdict import Verdict, judge
from jaxbeh.inference.progress import Advance, share_of
from jaxbeh.inference.target import Target
from jaxbeh.inference.threads import cores
from jaxbeh.numerics import devices, precision
from jaxbeh.numerics.trees import take

MOST_NUMBERS = 2 * 10**9
_WARMUP, _DRAWS = 400, 1000
# Shares of the warm-up, and the most doublings in each: early on, gradients say more about the
# metric than long trajectories would. It is estimated after all but the last.
_WINDOWS = (
    (0.08, 4),
    (0.12, 5),
    (0.15, 7),
    (0.4, chain.MOST_DOUBLINGS),
    (0.25, chain.MOST_DOUBLINGS),
)
_ACCEPTANCES = (0.85, 0.96, 0.995)
_TRUST = 5  # The old metric counts as this many draws.
_MOST_THINNING = 8
_MOST_RUNS = 4
_SECONDS_PER_CALL = 0.2  # So that Ctrl-C and the progress bar respond.
_STATISTICS = Transition._fields[3:]

# Sites, each with shape (chains, draws, ...), to the population's quantities and the effects.
Watch = Callable[[dict[str, np.ndarray]], tuple[Mapping[str, Any], Mapping[str, Any]]]


class Posterior(NamedTuple):
    """What `sample` needs to know of a model."""

    target: Target
    modes: Sequence[Mode]
    watch: Watch


class Sampled(NamedTuple):
    """Every array has shape `(chains, draws, ...)`."""

    population: Mapping[str, np.ndarray]
    effects: Mapping[str, np.ndarray]
    statistics: dict[str, np.ndarray]  # Under ArviZ's names.
    verdict: Verdict
    acceptance: float
    thinning: int
    warmup: int

    def notes(self, where: str) -> list[str]:
        chains, draws = self.statistics["lp"].shape
        said = f"NUTS kept {draws:,} draws from each of {count(chains, 'chain')}"
        said += f", after {self.warmup:,} iterations of warm-up"
        if self.thinning > 1 or self.acceptance > _ACCEPTANCES[0]:
            thinned = f" and one draw kept in {self.thinning}" * (self.thinning > 1)
            said += (
                f"{where}, in a repeated run with a target acceptance of {self.acceptance}{thinned}"
            )
        return [*self.verdict.notes(where), f"{said}."]


def sample(
    target: Target,
    modes: Sequence[Mode],
    watch: Watch,
    options: Sampling,
    generator: np.random.Generator,
    advance: Advance,
) -> Sampled:
    """Sample from around the best `modes`, and judge the quantities that `watch` gives."""
    if not any(np.isfinite(mode.log_density) for mode in modes):
        raise ModelError(
            "No starting values make the data possible. Check the fixed values and priors."
        )
    warmup, draws = options.warmup or _WARMUP, options.draws or _DRAWS
    if options.chains * max(warmup, draws) * target.size > MOST_NUMBERS:
        raise ModelError(
            f"{options.chains} chains of {max(warmup, draws):,} draws of {target.size:,} unknowns "
            f"pass the limit of {MOST_NUMBERS:,} numbers. Use fewer draws."
        )
    judged: Any = None

    def compute() -> checkpoints.Arrays:
        nonlocal judged
        chains = _Chains(target, contenders(modes), options.chains, generator)
        made, judged, effort, state = _repeated(chains, watch, options, generator, advance)
        statistics = {name: getattr(made, name) for name in _STATISTICS}
        values = {f"site {name}": x for name, x in made.values.items()}
        return {**statistics, **values, "effort": np.array(effort), "generator": np.array(state)}

    inputs = target, astuple(options), json.dumps(generator.bit_generator.state)
    saved = checkpoints.kept(inputs, compute)
    statistics, (acceptance, thinning, warmed) = {n: saved[n] for n in _STATISTICS}, saved["effort"]
    if judged is None:
        generator.bit_generator.state = json.loads(str(saved["generator"]))
        values = {name[5:]: x for name, x in saved.items() if name.startswith("site ")}
        judged = _judged(watch, values, statistics["diverging"], statistics["tree_depth"])
        advance(1)
    population, effects, verdict = judged
    effort = float(acceptance), int(thinning), int(warmed)
    return Sampled(population, effects, statistics, verdict, *effort)


def _judged(
    watch: Watch, values: dict[str, np.ndarray], diverging: np.ndarray, depth: np.ndarray
) -> tuple[Mapping[str, Any], Mapping[str, Any], Verdict]:
    double = {name: precision.fetch(x) for name, x in values.items() if "effects" not in name}
    population, effects = watch(values | double)
    return population, effects, judge(population, effects, diverging, depth)


def _repeated(
    chains: "_Chains",
    watch: Watch,
    options: Sampling,
    generator: np.random.Generator,
    advance: Advance,
) -> tuple[Transition, Any, tuple[float, int, int], str]:
    """The last run, what was found in it, its effort, and the generator's state at its end."""
    warmup, draws = options.warmup or _WARMUP, options.draws or _DRAWS
    care, thinning, tuned, run, warmed = 0, 1, False, 1, warmup
    earlier: Any = None
    while True:
        told = share_of(advance, (run == 1) / (options.chains * (warmup + draws)))
        if not tuned:
            warmed = warmup * run
            chains.warm_up(warmed, _ACCEPTANCES[care], told)
        left = draws - (0 if earlier is None else earlier.lp.shape[1])
        made = chains.run(left, Effort(), told, thinning=thinning)
        if earlier is not None:
            made = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), earlier, made)
        state = json.dumps(generator.bit_generator.state)
        *_, verdict = judged = _judged(watch, made.values, made.diverging, made.tree_depth)
        tuned = not verdict.divergences or care == len(_ACCEPTANCES) - 1
        longer = min(_MOST_THINNING, int(thinning * 2 ** np.ceil(np.log2(verdict.shortfall))))
        hopeless = tuned and (verdict.divergences or longer == thinning or verdict.disagree)
        if verdict.converged or options.warmup or options.draws or hopeless or run == _MOST_RUNS:
            return made, judged, (_ACCEPTANCES[care], thinning, warmed), state
        # Chains that were only too short go on, and keep what they have at the new thinning.
        every = longer // thinning
        earlier = take(made, np.s_[:, every - 1 :: every]) if tuned else None
        care, thinning, run = care + (not tuned), longer if tuned else thinning, run + 1


class _Chains:
    """Chains that share a metric and a step size, and are independent once those are fixed."""

    def __init__(
        self, target: Target, modes: Sequence[Mode], number: int, generator: np.random.Generator
    ) -> None:
        self._target, mode = target, modes[0]
        self._metric = Metric(mode.position, mode.whitener, np.ones(target.size - target.dense))
        keys = generator.integers(2**32, size=(number, 2), dtype=np.uint32)
        # Start wider than the posterior, so that R-hat can tell if chains fail to meet.
        y = generator.normal(size=(number, target.size))
        y[:, : target.dense] *= 1.5
        centres = np.zeros(y.shape)
        for centre, own in zip(centres, cycle(modes)):
            gap = (own.position - mode.position)[: target.dense]
            centre[: target.dense] = np.linalg.solve(mode.whitener, gap)
        while y.any():
            failed = np.isinf(chain.probe(target, self._metric, centres + y).lp)
            if not failed.any():
                break
            y[failed] /= 2
        self._place(keys, centres + y)
        self._restart_tuning(target.size**-0.25)

    def _place(
        self, keys: Sequence[np.ndarray] | np.ndarray, y: Float[np.ndarray, "n size"]
    ) -> None:
        made = chain.probe(self._target, self._metric, y)
        rows = zip(keys, y, -made.lp, made.gradient, strict=True)
        self._states = [State(*row, None, ()) for row in rows]

    def _restart_tuning(self, step: float) -> None:
        tuning = chain.tuning_from(step)
        self._states = [s._replace(step=np.float64(step), tuning=tuning) for s in self._states]

    def warm_up(self, iterations: int, acceptance: float, advance: Advance) -> None:
        self._restart_tuning(self._states[0].step)
        for i, (share, doublings) in enumerate(_WINDOWS):
            effort = Effort(acceptance, doublings)
            made = self.run(round(share * iterations), effort, advance)
            log_step = np.mean([state.tuning[1] for state in self._states])
            if i < len(_WINDOWS) - 1:
                # The first window's early draws are still on their way in.
                kept = np.s_[:, made.y.shape[1] // 2 * (i == 0) :]
                self._rescale(*(np.vstack(x[kept], dtype=float) for x in (made.y, made.gradient)))
            self._restart_tuning(np.exp(min(log_step, np.log(chain.LONGEST_STEP))))

    def _rescale(
        self, y: Float[np.ndarray, "draws size"], gradient: Float[np.ndarray, "draws size"]
    ) -> None:
        """Centre and whiten by both the draws and their gradients.

        The draws' covariance is the posterior's and the gradients' is its inverse, so their
        geometric mean is exact for a normal from very few draws.
        """
        centre, whitener, scales = self._metric
        dense, mean, slope = len(whitener), y.mean(0), gradient.mean(0)
        both = y - mean, gradient - slope
        spread, steepness = (x[:, :dense].T @ x[:, :dense] + _TRUST * np.eye(dense) for x in both)
        half = np.linalg.cholesky(spread)
        values, vectors = np.linalg.eigh(half.T @ steepness @ half)
        root = half @ vectors / values**0.25
        spread, steepness = ((x[:, dense:] ** 2).sum(0) + _TRUST for x in both)
        stretch = (spread / steepness) ** 0.25
        mean -= np.append(root @ root.T @ slope[:dense], stretch**2 * slope[dense:])
        moved = centre + np.append(whitener @ mean[:dense], scales * mean[dense:])
        self._metric = Metric(moved, whitener @ root, scales * stretch)
        now = np.array([state.y for state in self._states]) - mean
        now = np.hstack([np.linalg.solve(root, now[:, :dense].T).T, now[:, dense:] / stretch])
        self._place([state.key for state in self._states], now)

    def run(
        self,
        draws: int,
        effort: Effort,
        advance: Advance,
        *,
        thinning: int = 1,
    ) -> Transition:
        """Every chain's next `draws`. A draw counts as divergent if any that it stands for was."""
        stop, total = threading.Event(), draws * thinning
        onward = partial(chain.advance, self._target, self._metric, effort)
        _, blank = onward(self._states[0], 0)
        warming = effort.acceptance > 0
        unwanted: dict[str, Any] = dict.fromkeys(["values"] if warming else ["y", "gradient"])
        kept = jax.tree.map(
            lambda x: np.zeros((len(self._states), draws, *x.shape[1:]), x.dtype),
            blank._replace(**unwanted),
        )

        def run_chain(i: int) -> None:
            done, number, diverged = 0, 2, np.zeros(total, dtype=bool)
            while done < total and not stop.is_set():
                number, began = min(number, total - done), time.perf_counter()
                self._states[i], made = onward(self._states[i], number)
                diverged[done : done + number] = made.diverging
                chosen = np.s_[-done % thinning :: thinning]
                place = np.s_[i, -(-done // thinning) : -(-(done + number) // thinning)]
                parts = zip(*map(jax.tree.leaves, (kept, made._replace(**unwanted))), strict=True)
                for whole, part in parts:
                    whole[place] = part[chosen]
                advance(number)
                done += number
                pace = int(number * _SECONDS_PER_CALL / (time.perf_counter() - began))
                pace = 8 if devices.mesh() else pace  # Every process must make the same calls.
                number = max(1, min(pace, chain.capacity(self._target)))
            kept.diverging[i] = diverged.reshape(draws, thinning).any(1)

        jobs = [partial(run_chain, i) for i in range(len(self._states))]
        threads.run_all([partial(copy_context().run, job) for job in jobs], cores(), stop)
        return kept

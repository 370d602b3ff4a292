"""Many searches through one compiled program, in the way that suits the device."""

import math
from collections.abc import Iterable
from functools import partial

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from jaxbeh import programs
from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.compiled.packing import round_up
from jaxbeh.inference.mle.quantity import Quantity, on_link_scale
from jaxbeh.inference.mle.search import ANCHOR, Search, SearchResult, minimise
from jaxbeh.inference.threads import cores, in_threads
from jaxbeh.numerics import devices, precision
from jaxbeh.numerics.trees import take

# How hard the anchor pulls, and towards which points.
Anchor = tuple[float, Float[np.ndarray, "searches theta"]]
# The quantities that are held, their target values, and the springs' stiffnesses.
Spring = tuple[Quantity, Float[np.ndarray, " searches"], Float[np.ndarray, " searches"]]

_CPU_BATCH = 256
_LEAST_CPU_BATCH = 64  # Where theta is long, so that idle lanes copy fewer whiteners.
_MOST_SHORT_THETA = 16
_CPU_TRIALS_PER_CALL = 4_000_000  # Under a second, so that Ctrl-C and the progress bar respond.
_CPU_TRIALS_PER_THREAD = 200_000  # Less work is done before threads would have started.
_USUAL_EVALUATIONS = 30  # Of one search.
_FEWEST_LANES = 16
_MOST_WHITENER_ENTRIES = 2**24  # In one call in step.
_NARROWING = 8  # The last few searches of a batch in step get this many times fewer lanes.


@partial(programs.jit, static_argnames=("mesh",), one_core=True)
def minimise_batch(
    objective: Objective, searches: Search, *, mesh: Mesh | None = None
) -> SearchResult:
    """Run searches one after another, as suits a CPU, or in step, as suits an accelerator."""

    def on_one_device(objective: Objective, searches: Search) -> SearchResult:
        return devices.mapped(partial(minimise, objective), searches)

    return devices.sharded(on_one_device, mesh)(objective, searches)


class Searcher:
    """Runs searches on the groups of one objective. It takes and returns NumPy arrays."""

    def __init__(
        self,
        objective: Objective,
        spans: Int[np.ndarray, "groups 2"],
        centres: Float[np.ndarray, "groups theta"],
        *,
        cost: int | None = None,
    ) -> None:
        """`spans` are each group's chunks, and `centres` its typical values, where anchors pull.

        `cost` is how many trials a chunk costs as much as, if that is not its length.
        """
        self.objective = objective
        self.spans = spans
        self.centres = centres
        self._cost = cost or objective.weights.shape[1]
        self._mesh = devices.mesh()
        self._device_count = self._mesh.size if self._mesh else 1
        in_turn = _CPU_BATCH if centres.shape[1] <= _MOST_SHORT_THETA else _LEAST_CPU_BATCH
        lanes = self._lanes_in_step() if devices.in_step() else [in_turn]
        self._batch_sizes = [per_device * self._device_count for per_device in lanes]

    def _lanes_in_step(self) -> list[int]:
        """Each device's, fewest first. Each number is a program to compile, so two is the most.

        The usual work is a round of profiles: two limits for each element of each group's theta.
        """
        groups, size = self.centres.shape
        usual = round_up(math.ceil(2 * groups * size / self._device_count), least=_FEWEST_LANES)
        in_memory = min(devices.TRIALS_IN_STEP // self._cost, _MOST_WHITENER_ENTRIES // size**2)
        wide = max(1, min(usual, in_memory))
        narrow = wide // _NARROWING
        return [narrow, wide] if narrow >= _FEWEST_LANES else [wide]

    def of(self, objective: Objective) -> "Searcher":
        """For another objective on the same chunks."""
        return Searcher(objective, self.spans, self.centres, cost=self._cost)

    def log_likelihoods(
        self, group: Int[np.ndarray, " n"], theta: Float[np.ndarray, "n theta"]
    ) -> Float[np.ndarray, " n"]:
        """Without the priors, which are all that a span of no chunks gives."""
        of_priors = Searcher(self.objective, self.spans[:, [0, 0]], self.centres, cost=self._cost)
        with np.errstate(invalid="ignore"):
            return of_priors.run(group, theta).point.loss - self.run(group, theta).point.loss

    def run(
        self,
        group: Int[np.ndarray, " searches"],
        theta: Float[np.ndarray, "searches theta"],
        whitener: Float[np.ndarray, "searches theta theta"] | None = None,
        *,
        budget: int | Int[np.ndarray, " searches"] = 1,
        tolerance: float = 0.0,
        anchor: Anchor | None = None,
        spring: Spring | None = None,
        home: Float[np.ndarray, "searches 2 theta"] | None = None,
        longest_step: float = 3.0,
        growth: float = 1.0,
    ) -> SearchResult:
        """Search from each `theta`. By default, only evaluate there."""
        n, size = theta.shape
        if whitener is None:
            whitener = np.broadcast_to(np.eye(size), (n, size, size))
        pull, centre = anchor or (ANCHOR, self.centres[group])
        quantity, target, stiffness = spring or (on_link_scale(0 * theta), np.zeros(n), np.zeros(n))
        searches = Search(
            theta=theta,
            whitener=whitener,
            span=self.spans[group],
            centre=centre,
            pull=np.full(n, pull),
            budget=np.full(n, budget),
            tolerance=np.full(n, tolerance),
            longest_step=np.full(n, longest_step),
            growth=np.full(n, growth),
            quantity=quantity,
            target=target,
            stiffness=stiffness,
            home=np.full((n, 2, size), np.nan) if home is None else home,
        )
        batches = max(math.ceil(n / self._batch_sizes[-1]), 1)
        if devices.in_step():
            return self._run_queued(searches, np.array_split(np.arange(n), batches))
        run_batch = partial(self._run_batch, searches)
        evaluations = min(np.max(budget), _USUAL_EVALUATIONS)
        trials = np.diff(searches.span).sum() * self._cost * evaluations
        if self._mesh or trials < _CPU_TRIALS_PER_THREAD:
            return _joined(map(run_batch, np.array_split(np.arange(n), batches)))
        batches = min(n, max(batches, trials // _CPU_TRIALS_PER_CALL, cores()))
        return _joined(in_threads(run_batch, np.array_split(np.arange(n), batches)))

    def _run_batch(self, searches: Search, chosen: Int[np.ndarray, " some"]) -> SearchResult:
        result, lanes = self._start(searches, chosen)
        return take(precision.fetch(result), lanes)

    def _run_queued(
        self, searches: Search, batches: Iterable[Int[np.ndarray, " some"]]
    ) -> SearchResult:
        """Every batch is sent before any result is asked for, so the host waits only once."""
        results, lanes = zip(*(self._start(searches, chosen) for chosen in batches), strict=True)
        return _joined(map(take, precision.fetch(jax.device_get(results)), lanes))

    def _start(
        self, searches: Search, chosen: Int[np.ndarray, " some"]
    ) -> tuple[SearchResult, Int[np.ndarray, " some"]]:
        """A batch's result, still on the device, and the lane of each chosen search.

        The batch is padded to the least size that holds it, with searches that have nothing to do.
        """
        size = next(size for size in self._batch_sizes if size >= len(chosen))
        # Searches are dealt out in turn, so that a short batch still reaches every device.
        dealt = np.arange(size).reshape(-1, self._device_count).T.ravel()
        batch: Search = take(searches, np.resize(chosen, size)[dealt])
        is_spare = dealt >= len(chosen)
        batch.budget[is_spare] = 0
        batch.span[is_spare] = 0
        result = minimise_batch(self.objective, batch, mesh=self._mesh)
        return result, np.argsort(dealt)[: len(chosen)]


def _joined(results: Iterable[SearchResult]) -> SearchResult:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *results)

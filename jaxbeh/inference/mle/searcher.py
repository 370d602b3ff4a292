"""Many searches through one compiled program, in the way that suits the device."""

from collections.abc import Iterable
from functools import partial

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Float, Int

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.inference.mle.quantity import Quantity, on_link_scale
from jaxbeh.inference.mle.search import ANCHOR, Found, Search, minimise
from jaxbeh.inference.threads import cores, in_threads
from jaxbeh.numerics import devices, precision
from jaxbeh.numerics.trees import take

_CPU_BATCH = 64
_CPU_TRIALS_PER_CALL = 4_000_000  # Under a second, so that Ctrl-C and the progress bar respond.
_ACCELERATOR_TRIALS_PER_CALL = 2**21


@partial(jax.jit, static_argnames=("in_turn", "mesh"))
def minimise_batch(
    objective: Objective, searches: Search, *, in_turn: bool, mesh: Mesh | None = None
) -> Found:
    """Run searches one after another, as suits a CPU, or in step, as suits an accelerator."""

    def each(objective: Objective, searches: Search) -> Found:
        search = partial(minimise, objective)
        return jax.lax.map(search, searches) if in_turn else jax.vmap(search)(searches)

    return devices.sharded(each, mesh)(objective, searches)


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
        """`cost` is how many trials a chunk costs as much as, if that is not its length."""
        self.objective, self.spans, self.centres = objective, spans, centres
        self.length = cost or objective.real.shape[1]
        self._on_cpu = jax.default_backend() == "cpu"
        self._size = _CPU_BATCH
        if not self._on_cpu:
            wanted = len(objective.real) * 32
            self._size = max(4, min(wanted, _ACCELERATOR_TRIALS_PER_CALL // self.length))
        self._mesh = devices.mesh()
        shares = self._mesh.size if self._mesh else 1
        self._size *= shares
        # Searches are dealt out in turn, so that a short batch still reaches every device.
        self._dealt = np.arange(self._size).reshape(-1, shares).T.ravel()
        self._compiled: set[int] = set()

    def run(
        self,
        group: Int[np.ndarray, " searches"],
        theta: Float[np.ndarray, "searches theta"],
        whitener: Float[np.ndarray, "searches theta theta"] | None = None,
        *,
        budget: int | Int[np.ndarray, " searches"] = 1,
        tolerance: float = 0.0,
        anchor: tuple[float, Float[np.ndarray, "searches theta"]] | None = None,
        spring: tuple[Quantity, Float[np.ndarray, " searches"], Float[np.ndarray, " searches"]]
        | None = None,
    ) -> Found:
        """Search from each `theta`. By default, only evaluate there."""
        n, size = theta.shape
        if whitener is None:
            whitener = np.broadcast_to(np.eye(size), (n, size, size))
        pull, centre = anchor or (ANCHOR, self.centres[group])
        searches = Search(
            theta,
            whitener,
            self.spans[group],
            centre,
            np.full(n, pull),
            np.full(n, budget),
            np.full(n, tolerance),
            *(spring or (on_link_scale(0 * theta), np.zeros(n), np.zeros(n))),
        )

        def call(chosen: Int[np.ndarray, " some"]) -> Found:
            padded = np.resize(chosen, self._size) if len(chosen) else np.zeros(self._size, int)
            batch: Search = take(searches, padded)
            batch.budget[len(chosen) :] = batch.span[len(chosen) :] = 0
            options = {"in_turn": self._on_cpu, "mesh": self._mesh}
            found = minimise_batch(self.objective, take(batch, self._dealt), **options)
            return take(precision.fetch(found), np.argsort(self._dealt)[: len(chosen)])

        calls = max(-(-n // self._size), 1)
        if self._mesh or not self._on_cpu:
            return _joined(map(call, np.array_split(np.arange(n), calls)))
        terms = searches.quantity.weights.shape[1]
        if terms not in self._compiled:  # Before the threads, or each would compile for itself.
            call(np.arange(0))
            self._compiled.add(terms)
        workers = cores()
        trials = np.diff(searches.span).sum() * self.length * min(np.max(budget), 30)
        calls = min(n, max(calls, trials // _CPU_TRIALS_PER_CALL, workers))
        return _joined(in_threads(call, np.array_split(np.arange(n), calls)))


def _joined(parts: Iterable[Found]) -> Found:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)

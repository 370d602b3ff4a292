"""A learning model bound to its learners."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.compiled.scoring import chunk_log_prob
from jaxbeh.core.problem import Problem
from jaxbeh.core.program import Program
from jaxbeh.core.trials import Chunk, Obstacles, Scores
from jaxbeh.data.groups import Groups
from jaxbeh.design.coefficients import Coefficients, Linear
from jaxbeh.design.estimability import Estimability
from jaxbeh.errors import DataError, ModelError
from jaxbeh.learning.autoregression import Autoregression
from jaxbeh.learning.learners import Learner
from jaxbeh.learning.likelihood import Parameters
from jaxbeh.learning.model import Learning
from jaxbeh.learning.trials import LearningTrials

if TYPE_CHECKING:
    from jaxbeh.design.sampled_priors import SampledPriors


class LearningProblem(Problem):
    """Each group is one learner. Its `objective` is the likelihood of the paper's filter."""

    @property
    def learners(self) -> list[Learner]:
        return cast(LearningTrials, self.trials).learners

    def check(self) -> None:
        """Every parameter may be fixed, since there are still the states to find."""
        if not any(learner.is_usable for learner in self.learners):
            raise DataError(
                f"The times in {self.model.rt!r} are too few or all the same, so they show nothing."
            )

    def obstacles(self) -> Obstacles:
        # The grid and EM need no design, which takes as long to build as a short run does to fit.
        return self.trials.obstacles(self.groups, len(self.model.free))

    @cached_property
    def objective(self) -> Objective:
        blocks = self.coefficients.blocks
        # Those of the times come last. Where there are none, any values will do.
        rows, offsets = self.coefficients.constants(list(blocks))
        unused = len(Parameters._fields) - len(blocks)
        linear = Linear(np.pad(rows, ((0, unused), (0, 0))), np.pad(offsets, (0, unused)))
        for_each = jax.tree.map(lambda x: np.repeat(x[None], len(self.groups), axis=0), linear)
        chunks = _ChunkAtTheta(self.layout.chunks, for_each)
        chunks, real = jax.device_put((chunks, self.layout.packing.real))
        return Objective(chunk_log_prob, chunks, real, ())

    @cached_property
    def estimability(self) -> Estimability:
        return _ByTimes(self.coefficients, self.groups, self.learners)

    def program(self, group: int) -> Program:
        from jaxbeh.learning import program  # Here, since NumPyro is slow to import.

        return program.of_learner(cast(Learning, self.model), self.learners[group])

    def priors(self, group: int) -> "SampledPriors":
        """To draw from. The grid and NUTS have the same ones in `density`."""
        import numpyro.distributions as dist

        from jaxbeh.design.sampled_priors import SampledPriors

        if self.model.rt:
            raise ModelError(
                "The priors of alpha and log r are flat, so no times can be drawn from them. "
                "Leave `rt` out, or choose values for jb.simulate."
            )
        super().check()
        start = cast(Learning, self.model).start_prior
        # With this prior on q, its root is HalfNormal(0.5).
        defaults = {"q": dist.Gamma(0.5, 2.0), "x0": dist.Normal(start.mean, start.sd)}
        return SampledPriors.bind(self.coefficients, self.model.priors, defaults)


class _ChunkAtTheta(NamedTuple):
    """As `DesignedChunk`, but the slope in `rho` stays exact near 1, where many maxima lie."""

    chunk: Chunk
    linear: Linear  # All six parameters on their link scales.

    def scores(self, theta: Float[Array, " theta"]) -> Scores:
        linked = Parameters(*self.linear.at(theta))  # pyright: ignore[reportArgumentType]
        natural = linked._replace(
            rho=jax.nn.sigmoid(linked.rho), q=jnp.exp(linked.q), r=jnp.exp(linked.r)
        )
        return self.chunk.scores({name: x[None, None] for name, x in natural._asdict().items()})


class _ByTimes(Estimability):
    """A learner with no usable time says nothing of `alpha`, `beta` and `r`."""

    def __init__(
        self, coefficients: Coefficients, groups: Groups, learners: Sequence[Learner]
    ) -> None:
        super().__init__(coefficients, groups)
        self._learners = learners
        of_state = coefficients.constants(list(Autoregression.parameters)).rows
        self._is_of_times = ~of_state.any(0)

    def in_group(
        self, group: int, rows: Float[np.ndarray, "quantities theta"]
    ) -> Bool[np.ndarray, " quantities"]:
        needs_times = (rows[:, self._is_of_times] != 0).any(1)
        return ~needs_times | self._learners[group].has_times

"""The distribution of a response, with whatever its likelihood leaves out worked out."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxbeh.core.likelihood import Likelihood
from jaxbeh.numerics.logarithm import log, log_add_exp
from jaxbeh.numerics.peaked import log_integral_anywhere
from jaxbeh.responses.probing import one_each

Times = Float[Array, "*more rows"]
Choice = Int[Array, " rows"] | None  # None if only a time is observed.

_IMPOSSIBLE = -1e30  # Stands for minus infinity where that would make NaN.


class Law(NamedTuple):
    """A likelihood with all its arguments given, but for the outcomes."""

    likelihood: Likelihood
    arguments: Mapping[str, Float[Array, "rows *options"]]
    options: int

    def log_prob(self, rt: Times, choice: Choice) -> Times:
        log_prob = self.likelihood.log_prob(rt=rt, **_named(choice), **self.arguments)
        return one_each("log_prob", log_prob, rt.shape)

    def log_survival(self, rt: Times) -> Times:
        """Of no response by `rt`, which may be infinite."""
        has_ended = rt == jnp.inf
        has_begun = rt > self._onset
        inside = jnp.where(has_begun & ~has_ended, rt, self._onset + 1)
        if self.likelihood.log_survival:
            log_survival = self.likelihood.log_survival(rt=inside, **self.arguments)
            log_survival = one_each("log_survival", log_survival, rt.shape)
        else:
            each = (self.log_interval(inside, jnp.inf, x) for x in self.choices(rt.shape[-1]))
            log_survival = reduce(log_add_exp, (jnp.maximum(x, _IMPOSSIBLE) for x in each))
        return jnp.where(has_ended, -jnp.inf, jnp.where(has_begun, log_survival, 0))

    def log_interval(self, lower: Any, upper: Any, choice: Choice) -> Times:
        """Of this response between two times, either of which may be infinite."""
        lower, upper = jnp.broadcast_arrays(lower, upper)
        if self.likelihood.log_interval:
            ends = {"lower": lower, "upper": upper}
            log_interval = self.likelihood.log_interval(**ends, **_named(choice), **self.arguments)
            return one_each("log_interval", log_interval, lower.shape)
        if choice is None and self.likelihood.log_survival:
            before = self.log_survival(lower)
            gap = self.log_survival(upper) - before
            is_possible = gap < 0
            between = before + log(-jnp.expm1(jnp.where(is_possible, gap, -1)))
            return jnp.where(is_possible, between, -jnp.inf)
        return self.log_integral(lower, upper, choice)

    def log_integral(self, lower: Times, upper: Times, choice: Choice) -> Times:
        """`log_interval`, by quadrature."""
        onset = self._onset
        return log_integral_anywhere(
            lambda t: self.log_prob(onset + t, choice), lower - onset, upper - onset
        )

    def choices(self, rows: int) -> list[Choice]:
        """Each that is possible."""
        if "choice" not in self.likelihood.outcomes:
            return [None]
        return [jnp.full(rows, option) for option in range(self.options)]

    @property
    def _onset(self) -> Any:
        """The time before which no response comes."""
        return self.arguments.get("ndt", 0.0)


def _named(choice: Choice) -> dict[str, Array]:
    return {} if choice is None else {"choice": choice}

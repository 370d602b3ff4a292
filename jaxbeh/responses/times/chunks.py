"""Timed trials inside compiled code: censoring, truncation and the contaminant, for any likelihood.

A chunk has trials of one kind: timed, bounded or unanswered. In a race, each row's options are
turned so that its winner is option 0, and compiled code need not look for it.
"""

from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxbeh.core.likelihood import Likelihood
from jaxbeh.core.trials import NORMALISER, Chunk, Scores
from jaxbeh.numerics.logarithm import log, log_add_exp
from jaxbeh.responses.times.law import Choice, Law
from jaxbeh.responses.times.timing import BOUNDED, TIMED, UNANSWERED

_LEAST_MASS = 1e-9  # Of a difference of two probabilities, beside the larger. Less is rounding.


class TimedChunk(Chunk):
    kind: Int[Any, "*rows"]  # A place in `kinds`. If each row has its own, all kinds are scored.
    lower: Float[Any, "length rows"]
    upper: Float[Any, "length rows"] | None
    # Where truncation begins and ends, if it does; and then the deadline, if it is needed.
    ends: Float[Any, "ends rows"] | None
    contaminant: Float[Any, "length rows"] | None  # Its log probability of each outcome,
    contaminant_kept: Float[Any, " rows"] | None  # and of escaping truncation.
    inputs: dict[str, Float[Any, " rows"]]
    choice: Int[Any, " rows"] | None  # Between two bounds: 1 for the upper one,
    towards: Float[Any, " rows"] | None  # and -1 where a directed parameter is reversed.
    offered: Bool[Any, "options rows"] | None
    silent: Int[Any, " rows"] | None  # The choice that is never seen.
    likelihood: Likelihood = eqx.field(static=True)
    kinds: tuple[int, ...] = eqx.field(static=True)
    options: int = eqx.field(static=True)
    is_truncated: bool = eqx.field(static=True)

    def scores(self, parameters: Mapping[str, Float[Array, "#options #rows"]]) -> Scores:
        law = self.law(parameters)
        unseen: Any = self._log_unseen(law) if self.is_truncated else None

        def unanswered() -> Float[Array, "length rows"]:
            by_deadline = (unseen if self.is_truncated else self._log_unseen(law))[-1]
            return jnp.broadcast_to(by_deadline, self.lower.shape)

        branches = {
            TIMED: lambda: law.log_prob(self.lower, self.winner),
            BOUNDED: lambda: law.log_interval(self.lower, self.upper, self.winner),
            UNANSWERED: unanswered,
        }
        if jnp.ndim(self.kind):
            each = [branches[kind]() for kind in self.kinds]
            log_prob = jax.lax.select_n(jnp.broadcast_to(self.kind, self.lower.shape), *each)
        else:
            log_prob = jax.lax.switch(self.kind, [branches[kind] for kind in self.kinds])
        log_kept: Any = (
            parameters.get(NORMALISER, self._log_kept(unseen)) if self.is_truncated else 0
        )
        if self.contaminant is None:
            return Scores(log_prob - log_kept)
        share = parameters["contaminant"][0]
        log_usual = log(1 - share)
        log_share = log(share)
        if self.contaminant_kept is not None:
            log_kept = log_add_exp(log_kept + log_usual, self.contaminant_kept + log_share)
        return Scores(log_prob + (log_usual - log_kept), self.contaminant + (log_share - log_kept))

    def normaliser(
        self, parameters: Mapping[str, Float[Array, "#options #rows"]]
    ) -> Float[Array, " rows"]:
        return self._log_kept(self._log_unseen(self.law(parameters)))

    def law(self, parameters: Mapping[str, Float[Array, "#options #rows"]]) -> Law:
        rows = self.lower.shape[1]
        arguments = dict(self.inputs)
        for name, parameter in self.likelihood.declared.items():
            if parameter.per_option:
                value = jnp.broadcast_to(parameters[name], (self.options, rows))
                if self.offered is not None and parameter.absent is not None:
                    value = jnp.where(self.offered, value, parameter.absent)
                arguments[name] = value.T
            else:
                value = jnp.broadcast_to(parameters[name][0], rows)
                if parameter.directed and self.towards is not None:
                    value = value * self.towards
                arguments[name] = value
        return Law(self.likelihood, arguments, self.options)

    @property
    def winner(self) -> Choice:
        if self.options == 1 or self.choice is not None:
            return self.choice
        return jnp.zeros(self.lower.shape[1], dtype=int)

    def _log_unseen(self, law: Law) -> Float[Array, "ends rows"]:
        """By each of `ends`, either no response has come or the silent one has."""
        ends: Any = self.ends
        waiting = law.log_survival(ends)
        if self.silent is None:
            return waiting
        return log_add_exp(waiting, law.log_interval(-jnp.inf, ends, self.silent))

    def _log_kept(self, unseen: Float[Array, "ends rows"]) -> Float[Array, " rows"]:
        """Of escaping truncation. A trial whose response is silent always does."""
        mass = -jnp.expm1(unseen[1] - unseen[0])
        if self.silent is not None:
            mass += jnp.exp(unseen[2] - unseen[0])
        return unseen[0] + log(jnp.maximum(mass, _LEAST_MASS))

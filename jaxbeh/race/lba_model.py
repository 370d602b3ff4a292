"""The declaration of the linear ballistic accumulator."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxbeh.core.likelihood import Hints, Likelihood, TimeSummary
from jaxbeh.core.model import Model
from jaxbeh.design.formula import Formula
from jaxbeh.design.parameter import Parameter
from jaxbeh.errors import ModelError
from jaxbeh.race import aliases
from jaxbeh.race.lba import lba_log_interval, lba_log_prob, lba_log_survival, lba_sample
from jaxbeh.race.parameters import NDT, START_RANGE, THRESHOLD, drift_prior, require_distance
from jaxbeh.race.starts import PACE, Starts, with_distances


def _starts(times: TimeSummary) -> dict[str, Starts]:
    # A time's SD over its mean is about that of the drift.
    v = np.maximum(1.3 * times.decision / times.spread, 1.5) * PACE**0.3
    return with_distances(v, times) | {"sv": np.ones_like(v)}


def _plausible(
    usual_time: Array, v: Array, A: Array, k: Array, sv: Array, **_: Array
) -> dict[str, Array]:
    """In units of `sv`, so that it does not matter which parameter sets the scale."""
    noise = sv * usual_time  # Its SD by that time.
    return {
        "v": v / (sv * jnp.where(v > 0, 15, 2)),
        "A": A / (4 * noise),
        "k": k / (30 * noise),
    }


class LBA(Model):
    """The linear ballistic accumulator of Brown and Heathcote (2008).

    As `jb.RDM`, but each accumulator rises in a straight line, at a rate that is `N(v, sv²)` and
    truncated to be positive. `sv` is 1, which sets the scale, unless one of `v`, `A` and `k` is
    fixed above 0. If `sv` has a formula, its intercept is held there.
    """

    likelihood = Likelihood(
        lba_log_prob,
        response="choice_and_time",
        parameters={
            "v": Parameter(
                "mean drift rate (1/s)",
                "identity",
                prior=partial(drift_prior, 0.5, 1.5),
                sd=1.0,
                per_option=True,
                absent=0.0,
            ),
            "A": START_RANGE,
            "k": THRESHOLD,
            "sv": Parameter("SD of the drift rate (1/s)", per_option=True, personal=False),
            "ndt": NDT,
        },
        sample=lba_sample,
        log_survival=lba_log_survival,
        log_interval=lba_log_interval,
        starts=_starts,
        plausible=_plausible,
        name="Linear ballistic accumulator",
        equation=(
            "rt = ndt + the least of (A + k - Uniform(0, A)) / drift; drift ~ N(v, sv²), over 0"
        ),
        description=(
            "the linear ballistic accumulator (Brown & Heathcote, 2008), with an accumulator for "
            "each of {}. Each starts at a point uniform on (0, A), rises at a rate that is normal "
            "with mean v and SD sv, truncated to be positive, and responds on reaching A + k"
        ),
        references={
            "Brown & Heathcote, 2008": (
                "Brown, S. D., & Heathcote, A. (2008). The simplest complete model of choice "
                "response time: Linear ballistic accumulation. Cognitive Psychology, 57(3), "
                "153–178."
            )
        },
        aliases=aliases.LBA,
        hints=Hints(weakest="A", pole="k", straight=("A", "k", "ndt")),
    )

    def implied(
        self, formulas: Mapping[str, Formula], fixed: Mapping[str, float]
    ) -> Mapping[str, float]:
        if any(self._sets_the_scale(name, x, formulas) for name, x in fixed.items()):
            return {}
        if "sv" not in formulas or not formulas["sv"].variables:
            return {"sv": 1.0}
        if not formulas["sv"].has_intercept:
            raise ModelError(
                f"'{formulas['sv']}' needs an intercept, which is held to set the scale."
            )
        link = self.links.get("sv", self.declared["sv"].range)
        return {"sv_Intercept": float(link.forward(1.0))}

    def _sets_the_scale(self, name: str, value: float, formulas: Mapping[str, Formula]) -> bool:
        """Whether holding this value does. On a log scale, a slope is only a ratio."""
        parameter, _, column = name.partition("_")
        if parameter not in ("v", "A", "k", "sv"):
            return False
        link = self.links.get(parameter, self.declared[parameter].range)
        if link.name == "identity" or not column:
            return value != 0
        formula = formulas.get(parameter)
        if formula is None or formula.has_intercept:
            return column == "Intercept"
        terms = re.split(r"\s*[-+*]\s*", formula.terms)
        first_term = next(term for term in terms if term not in ("", "0", "1"))
        return "[" in column and re.sub(r"\[.*?\]", "", column) == first_term

    def check_values(self, values: Mapping[str, Any]) -> None:
        require_distance(values)

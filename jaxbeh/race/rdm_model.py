"""The declaration of the racing diffusion model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Array

from jaxbeh.core.likelihood import Hints, Likelihood, TimeSummary
from jaxbeh.core.model import Model
from jaxbeh.design.parameter import Parameter
from jaxbeh.race import aliases
from jaxbeh.race.interval import rdm_log_interval
from jaxbeh.race.likelihood import rdm_log_prob, rdm_log_survival, rdm_sample
from jaxbeh.race.parameters import NDT, START_RANGE, THRESHOLD, require_distance
from jaxbeh.race.starts import PACE, Starts, with_distances


def _starts(times: TimeSummary) -> dict[str, Starts]:
    # A Wald time has the mean distance / v and the variance distance / v³.
    return with_distances(PACE * np.sqrt(times.decision) / times.spread, times)


def rdm_plausible(usual_time: Array, v: Array, A: Array, k: Array, **_: Array) -> dict[str, Array]:
    """The three can grow together until the noise plays no part. `A` leads, so is held nearest."""
    noise = usual_time**0.5  # Its SD by that time.
    return {"v": v * usual_time / (15 * noise), "A": A / (1.5 * noise), "k": k / (30 * noise)}


def _population_drift(usual: float) -> Any:
    """Drifts range widely, and a usual one is the winner's. A loser's is often near 0."""
    import numpyro.distributions as dist  # Here, since it is slow to import.

    return dist.LogNormal(round(float(np.log(usual)) - 0.5, 1), 1.5)


class RDM(Model):
    """The racing diffusion model of Tillman, Van Zandt and Logan (2020).

    Each response has an accumulator. It starts uniformly in `(0, A)`, drifts at rate `v` with unit
    noise, and responds on reaching `A + k`. The response time is the first finish plus `ndt`.
    """

    likelihood = Likelihood(
        rdm_log_prob,
        response="choice_and_time",
        parameters={
            "v": Parameter(
                "drift rate (1/s)",
                population_prior=_population_drift,
                per_option=True,
                absent=0.0,
                may_be_zero=True,
            ),
            "A": START_RANGE,
            "k": THRESHOLD,
            "ndt": NDT,
        },
        sample=rdm_sample,
        log_survival=rdm_log_survival,
        log_interval=rdm_log_interval,
        starts=_starts,
        plausible=rdm_plausible,
        name="Racing diffusion model",
        equation="dx = v dt + dW from Uniform(0, A); rt = ndt + the time until any x reaches A + k",
        description=(
            "the racing diffusion model (Tillman et al., 2020), with an accumulator for each of "
            "{}. Each starts at a point uniform on (0, A), drifts at rate v with a noise SD of 1 "
            "per square root of a second, and responds on reaching A + k"
        ),
        references={
            "Tillman et al., 2020": (
                "Tillman, G., Van Zandt, T., & Logan, G. D. (2020). Sequential sampling models "
                "without random between-trial variability: The racing diffusion model of speeded "
                "decision making. Psychonomic Bulletin & Review, 27(5), 911–936."
            )
        },
        aliases=aliases.RDM,
        hints=Hints(
            weakest="A",
            pole="k",
            scaled=("v", "A", "k"),
            noiseless=1000,
            straight=("v", "A", "k", "ndt"),
        ),
    )

    def check_values(self, values: Mapping[str, Any]) -> None:
        require_distance(values)

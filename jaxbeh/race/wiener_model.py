"""The declaration of the Wiener diffusion model."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from jaxtyping import Array

from jaxbeh.core.likelihood import Hints, Likelihood, TimeSummary
from jaxbeh.core.model import Model
from jaxbeh.design.formula import Formula
from jaxbeh.design.parameter import Parameter
from jaxbeh.errors import ModelError
from jaxbeh.race import aliases
from jaxbeh.race.parameters import NDT, drift_prior
from jaxbeh.race.starts import PACE, Starts
from jaxbeh.race.wiener import wiener_log_interval, wiener_log_prob, wiener_sample
from jaxbeh.race.wiener_survival import wiener_log_survival


def _starts(times: TimeSummary) -> dict[str, Starts]:
    # With no drift, the mean time is a² / 4.
    unit = np.sqrt(times.decision)
    return {
        "v": 0.5 * np.sqrt(PACE) / unit,
        "a": 2.5 * PACE**0.25 * unit,
        "z": np.full(unit.shape, 0.5),
        "sv": 2 * times.variety / unit,
    }


def _plausible(usual_time: Array, v: Array, a: Array, sv: Array, **_: Array) -> dict[str, Array]:
    """The three can grow together until the noise plays no part.

    With no `sv`, the limit of `a` is that of an error in some 250,000 trials. Times that rise
    gradually draw `a` and `v` far beyond it, and leave every error to the contaminant.
    """
    noise = usual_time**0.5  # Its SD by that time.
    return {
        "v": v * usual_time / (6 * noise),
        "a": a / (5 * noise),
        "sv": sv * usual_time / (1.25 * noise),
    }


class Wiener(Model):
    """The Wiener diffusion model, for two responses: `choices=(lower, upper)`.

    Evidence starts at `z a`, and moves with unit noise and a drift that is `N(v, sv²)` until it
    reaches 0 or `a`. Given a `stimulus`, `v` points to the correct response's bound, and otherwise
    to the upper one. With `correct`, `z` is one half. `z` and `ndt` do not vary between trials.
    """

    likelihood = Likelihood(
        wiener_log_prob,
        response="choice_and_time",
        parameters={
            "v": Parameter(
                "drift rate (1/s)",
                "identity",
                prior=partial(drift_prior, 0, 5),
                sd=1.0,
                directed=True,
            ),
            "a": Parameter("distance between the bounds"),
            "z": Parameter("start, as a share of the way to the upper bound", "logit", sd=0.25),
            # One person's trials say little of this.
            "sv": Parameter(
                "SD of the drift rate across trials (1/s)", personal=False, may_be_zero=True
            ),
            "ndt": NDT,
        },
        sample=wiener_sample,
        log_survival=wiener_log_survival,
        log_interval=wiener_log_interval,
        starts=_starts,
        plausible=_plausible,
        name="Wiener diffusion model",
        equation=(
            "dx = drift dt + dW from z a; drift ~ N(v, sv²); rt = ndt + the time until 0 or a"
        ),
        description=(
            "the Wiener diffusion model (Ratcliff, 1978), with a bound for each of {}. Evidence "
            "starts at a fraction z of the distance a between the bounds, and moves with a noise "
            "SD of 1 per square root of a second and a drift with mean v and, across trials, a "
            "normal SD of sv. The start and the non-decision time did not vary across trials"
        ),
        references={
            "Ratcliff, 1978": (
                "Ratcliff, R. (1978). A theory of memory retrieval. Psychological Review, 85(2), "
                "59–108."
            )
        },
        aliases=aliases.WIENER,
        hints=Hints(weakest="sv", scaled=("a", "v", "sv"), noiseless=30),
    )

    def implied(
        self, formulas: Mapping[str, Formula], fixed: Mapping[str, float]
    ) -> Mapping[str, float]:
        if not self.correct:
            return {}
        if fixed.get("z", 0.5) != 0.5 or ("z" in formulas and formulas["z"].variables):
            raise ModelError(
                "With `correct` there is no bias, since nobody knows the right answer before a "
                "trial. To estimate z, give `choice` and `stimulus`."
            )
        return {"z": 0.5}

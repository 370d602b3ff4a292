"""Finding out whether a user's likelihood reads other trials, which the engines cut into blocks."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.core.compiled.packing import pack
from jaxbeh.custom.bound import columns
from jaxbeh.custom.model import Custom
from jaxbeh.custom.scoring import Rows, Scorer
from jaxbeh.data.groups import Groups
from jaxbeh.errors import ModelError

_PROBED = 64  # Trials.
_QUANTILES = (0.5, 0.25, 0.75, 0.02)  # Of the priors. A low one makes more data possible.


def require_whole_runs(model: Custom, frame: pd.DataFrame, groups: Groups) -> None:
    """One that reads earlier trials is right only if each group's trials reach it together."""
    trials = np.arange(min(len(frame), _PROBED))
    half = trials[: len(trials) // 2 + 1]
    in_order = _log_probs(model, frame, trials)
    reads_later = not _are_equal(_log_probs(model, frame, half), in_order[:, half])
    is_independent = _are_equal(_log_probs(model, frame, trials[::-1]), in_order[:, ::-1])
    are_whole = not model.groupings and (np.diff(pack(groups).spans) == 1).all()
    if reads_later or not (is_independent or are_whole):
        raise ModelError(
            "`log_prob` gives a trial another value when the trials around it change. The engines "
            "score trials in blocks, so the fit would be wrong. If it needs earlier outcomes, put "
            "them in columns and name those in `inputs`. If it carries a state that depends on "
            "the parameters, call it in a NumPyro model of your own."
        )


def _log_probs(
    model: Custom, frame: pd.DataFrame, trials: Int[np.ndarray, " trials"]
) -> Float[np.ndarray, "quantiles trials"]:
    data = {role: jnp.asarray(x) for role, x in columns(model, frame.iloc[trials]).items()}
    scorer = Scorer.of(model.likelihood)
    log_probs = []
    for quantile in _QUANTILES:
        linear = {}
        for parameter in model.parameters:
            value = np.quantile(model.likelihood.drawn[parameter.name], quantile)
            # A parameter with a formula has each trial's own value.
            varies = parameter.formula.variables or model.groupings
            linear[parameter.name] = jnp.asarray(value + (0.05 * np.sin(trials) if varies else 0))
        log_probs.append(scorer.at(Rows(data, ()), linear))
    return np.array(log_probs)


def _are_equal(one: Float[np.ndarray, "..."], other: Float[np.ndarray, "..."]) -> bool:
    rounding = np.sqrt(np.finfo(one.dtype).eps)
    return np.allclose(one, other, rtol=rounding, atol=rounding, equal_nan=True)

"""What a signal detection fit does and does not show, in plain sentences."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from jaxbeh.core.notes import WHERE
from jaxbeh.design import priors
from jaxbeh.results.notes import on_centring, on_fixed, on_penalty
from jaxbeh.sdt.methods import Outcome
from jaxbeh.sdt.model import MEANS
from jaxbeh.sdt.quantities import CORRELATION_SD, WIDENED, Fitted
from jaxbeh.sdt.study import Study

_INTERVALS = {
    "mle": (
        "Limits of coefficients, d, c and sigma_s are profile limits. The others, and those of "
        "people and contrasts, rest on a normal approximation."
    ),
    "moments": "Limits come from resampling the people; those of each person are approximate.",
}


def on_findings(outcome: Outcome, share: float, *, alone: bool) -> list[str]:
    """`share` is the `prior_share`. Figures are given only for a fit that is `alone`."""
    study, summary, notes = outcome.fitted.study, outcome.summary.set_index("parameter"), []
    if not outcome.converged:
        return notes
    if (outcome.cells["d"].values["upper"] < 0).all():
        notes.append(f"Answers{WHERE} are below chance. Check which labels mean signal and yes.")
    if "sigma_s" not in summary.index:
        return notes
    name = WIDENED if study.assumes_independence else "sigma_s"
    lower, upper = summary.loc[name, ["lower", "upper"]].to_numpy(dtype=float)
    averaged = "" if study.blocks["sigma_s"].is_constant else "averaged over conditions, "
    basis = f"{averaged}the interval of {name}" + f" ({lower:.2f} to {upper:.2f})" * alone
    if lower > 1 or upper < 1:
        side = "more" if lower > 1 else "less"
        notes.append(f"The signal varies {side} than the noise{WHERE}: {basis} excludes 1.")
    elif lower <= 1:
        notes.append(f"Equal variances cannot be ruled out{WHERE}: {basis} includes 1.")
    if share > 0.5 or (alone and share > 0):
        figure = f"{share:.2f} of" if alone else "over half"
        verdict = (
            "sigma_s owes much to its prior" if share > 0.5 else "sigma_s is mostly from the data"
        )
        notes.append(
            f"The posterior variance of log sigma_s is {figure} its prior's{WHERE}: {verdict}."
        )
    return notes


def prior_share(fitted: Fitted) -> float:
    """The variance of log `sigma_s` in the posterior over that in the prior, if it has both."""
    block, (given, defaults) = fitted.study.blocks["sigma_s"], fitted.study.priors()
    own = not block.is_constant and (set(block.names) & set(given) or block.held.any())
    if not fitted.draws.statistics or not block.free or own:
        return np.nan
    prior = _log_variance(given.get("sigma_s", defaults["sigma_s"]))
    return float(np.log(fitted.cells("sigma_s")[1]).var(1).mean() / float(prior))


@jax.jit
def _log_variance(distribution: Any) -> Float[Array, ""]:
    x = jnp.linspace(-12, 12, 12001)
    inside = distribution.support(jnp.exp(x))
    weights = jax.nn.softmax(jnp.where(inside, distribution.log_prob(jnp.exp(x)) + x, -jnp.inf))
    return weights @ (x - weights @ x) ** 2


def on_model(study: Study, method: str, *, alone: bool) -> list[str]:
    model, notes = study.model, []
    if study.assumes_independence:
        notes.append(
            "Yes and no show sigma_s only if d and c are uncorrelated across people, which ratings "
            f"often show to be false. {WIDENED} allows a correlation of N(0, {CORRELATION_SD}²); "
            "base any claim about the variances on it. The other estimates and the ROC assume none."
        )
    if study.blocks["sigma_s"].free and not (alone and study.blocks["sigma_s"].is_constant):
        notes.append("Where sigma_s differs, compare sensitivity by d_a or auc, not by d.")
    notes += _on_one_sided(study)
    notes += on_centring(study.factors) + on_fixed(model.fixed, ("sigma_s", 1))
    if method != "nuts":
        return [*notes, _INTERVALS[method], *on_penalty(model.priors)]
    if model.prior_set == "lages" and study.blocks["sigma_s"].free:
        notes.append(
            "The paper's priors push sigma_s above 1 when people differ little. Use them to "
            "reproduce the paper, and the default priors to test for unequal variances."
        )
    return [
        *notes,
        f"Priors{WHERE}: {'; '.join([*priors.each_described(model.priors), *_defaults(study)])}.",
    ]


def _defaults(study: Study) -> list[str]:
    stated = {}
    for block in study.coefficients:
        name = block.parameter.name
        left = [i for i in block.free if block.names[i] not in study.model.priors]
        if left and MEANS.get(name) not in study.model.priors:
            shown = "each width" if name in study.widths else name.removeprefix("partial_")
            stated[shown + " by condition" * (not block.is_constant)] = study.defaults[name].text
    return [f"{name} ~ {text}" for name, text in stated.items()]


def _on_one_sided(study: Study) -> list[str]:
    """`d` moves both means, so a predictor that one stimulus lacks gets twice its effect."""
    notes = []
    for name in study.blocks["d"].matrix.formula.variables:
        values = pd.factorize(study.frame[name])[0][study.row]
        for kind, other, own in (
            ("signal", "noise", study.signal),
            ("noise", "signal", ~study.signal),
        ):
            if np.ptp(values[~own]) == 0:
                notes.append(
                    f"{name!r} varies only on {kind} trials{WHERE}. Their mean is half of d from "
                    f"the centre, so its distance from the {other} changes by half of each effect "
                    f"of {name!r} on d."
                )
    return notes

"""A mixture and its estimation, in the words of a methods section."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxbeh.errors import count, listing
from jaxbeh.mixture.model import POOLING, Mixture
from jaxbeh.responses.times.cuts import Cuts
from jaxbeh.responses.times.fit import on_observation
from jaxbeh.results import methods


def on_likelihood(model: Mixture) -> str:
    times = "Response times"
    if model.cycle:
        times += f", taken from the latest of the displays that came every {model.cycle:g} s,"
    components = count(model.components, f"{model.family} component")
    return f"{times} were modelled as a mixture of {components} (after Parsons, 2020)."


def on_model(model: Mixture, method: str, cuts: Cuts | None, *, has_people: bool) -> list[str]:
    """What follows `on_likelihood`. `has_people` is whether a fit holds several."""
    scales = "to the logit of a weight, a mean and the log of an SD"
    if model.links:
        linked = listing((f"{x.name} {name}" for name, x in model.links.items()), quoted=False)
        scales = f"to {linked}, and otherwise {scales}"
    said = methods.on_formulas(model.formulas, scales)
    if has_people and method in POOLING:
        said.append("People's trials were pooled, and each person was scored by the common fit.")
    elif has_people:
        said += methods.on_people(model.subject, model.personal, model.correlate)
    said += methods.on_fixed(model.held, ["contaminant"])
    said += methods.on_limits(x for x in model.parameters if x.name in model.links)
    said += methods.on_ties(model.pooled() if method == "mle" else model)
    if cuts:
        said.append(_on_cuts(cuts, is_pooled=has_people and method in POOLING))
    cauchy = "with Cauchy times about the median, cut off at 0 unless some time was negative"
    words = "uniform over the cycle" if model.cycle else cauchy
    return said + on_observation(model, words, has_cuts=False)


def _on_cuts(cuts: Cuts, *, is_pooled: bool) -> str:
    upper = "just under each person's slowest time"
    if is_pooled:
        upper = "near the lower quartile of people's slowest times"
    is_cut = np.isfinite(cuts.low)
    lower = ""
    if is_cut.any():
        lower = ", and at the fastest time"
        lower += "" if is_cut.all() else " wherever the fit made a trim there plausible"
    return (
        "Since trials may have been trimmed or timed out, the components were truncated in each "
        f"condition {upper}{lower}. Trials beyond these cuts were classified, but not scored."
    )


def on_estimation(method: str, notes: Sequence[str], *, has_people: bool) -> str:
    if method == "em":
        sources = (re.match(r"The intervals.* come from (.*?)(, since|\.$)", x) for x in notes)
        return (
            "Parameters were estimated by the EM algorithm (Dempster et al., 1977) from several "
            f"starts, with 95% intervals from {' or '.join(x[1] for x in sources if x)}."
        )
    if method == "mle" and has_people:
        return (
            "Parameters were estimated by maximum likelihood, with 95% intervals from a sandwich "
            "estimate over people."
        )
    if method == "mle" and any("sandwich estimate over stretches" in note for note in notes):
        return (
            f"{methods.ESTIMATION[method]} Where rapid responses came in runs, the intervals were "
            "instead from a sandwich estimate over stretches of trials."
        )
    return methods.ESTIMATION[method]


def on_classes(model: Mixture, supported: pd.Series) -> list[str]:
    if model.components == 1:
        return []
    said = [
        "A trial was classed as rapid if it was faster than the boundary, the time at which the "
        "fastest component and the others were equally probable. For comparison, responses were "
        f"also split at a cutoff of {model.cutoff:g} s."
    ]
    if model.deadline or model.rt_bounds:
        said.append("A censored trial took the likeliest class that its limits allowed.")
    said.append(
        "The mixture counted as supported if it had a lower BIC than both an ex-Gaussian and a "
        "shifted lognormal distribution, and its boundary lay between its first two means."
    )
    if model.tied:
        said.append("For that test, the mixture was fitted again with no parameters tied.")
    if len(supported) > 1:
        return [*said, f"This held in {supported.sum():,} of the {len(supported):,} fits."]
    return [*said, "It was supported." if supported.all() else "It was NOT supported."]

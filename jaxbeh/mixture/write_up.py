"""A mixture and its estimation, in the words of a methods section."""

import re
from collections.abc import Sequence

import pandas as pd

from jaxbeh.errors import count, listing
from jaxbeh.mixture.model import Mixture
from jaxbeh.results import methods


def describe(
    model: Mixture, method: str, supported: pd.Series, notes: Sequence[str], pooled: bool
) -> tuple[list[str], list[str]]:
    """`pooled` is whether a fit holds several people."""
    times = "Response times"
    if model.cycle:
        times += f", taken from the latest of the displays that came every {model.cycle:g} s,"
    formulas = [parameter.formula for parameter in model.parameters]
    components = count(model.components, f"{model.family} component")
    said = [
        f"{times} were modelled as a mixture of {components} (after Parsons, 2020).",
        *methods.on_formulas(formulas, "to the logit of a weight, a mean and the log of an SD"),
        *[f"Weights and means varied between people ({listing(model.subject, quoted=False)})."]
        * bool(model.subject and method == "nuts"),
        *["People's trials were pooled, and each person was scored by the common fit."]
        * (pooled and method != "nuts"),
        *methods.on_fixed(model.held, ["contaminant"]),
        *methods.on_contaminants(
            model.contaminant,
            "uniform over the cycle"
            if model.cycle
            else "with Cauchy times about the median, cut off at 0 unless some time was negative",
        ),
    ]
    return said, [_estimation(method, notes, pooled), *_on_classes(model, supported)]


def _estimation(method: str, notes: Sequence[str], pooled: bool) -> str:
    if method == "nuts":
        return methods.NUTS.format("mean")
    if method == "em":
        ways = (re.match(r"The intervals.* come from (.*?)(, since|\.$)", note) for note in notes)
        return (
            "Parameters were estimated by the EM algorithm (Dempster et al., 1977) from several "
            f"starts, with 95% intervals from {' or '.join(x[1] for x in ways if x)}."
        )
    sandwich = "95% intervals from a sandwich estimate over people"
    return (
        "Parameters were estimated by maximum likelihood, with "
        f"{sandwich if pooled else methods.PROFILE}."
    )


def _on_classes(model: Mixture, supported: pd.Series) -> list[str]:
    if model.components == 1:
        return []
    held = f"This held in {supported.sum():,} of the {len(supported):,} fits."
    return [
        "A trial was classed as rapid if it was faster than the boundary, the time at which the "
        "fastest component and the others were equally probable. For comparison, responses were "
        f"also split at a cutoff of {model.cutoff:g} s.",
        "The mixture counted as supported if it had a lower BIC than both an ex-Gaussian and a "
        "shifted lognormal distribution, and its boundary lay between its first two means.",
        held if len(supported) > 1 else f"It was {'' if supported.all() else 'NOT '}supported.",
    ]

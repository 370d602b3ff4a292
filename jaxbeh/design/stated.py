"""Default priors, with the words in which a fit states them."""

from collections.abc import Mapping, Sequence
from typing import Any

from jaxbeh.arguments import names
from jaxbeh.design import priors
from jaxbeh.design.coefficients import Coefficients
from jaxbeh.design.distributions import Stated, half_t
from jaxbeh.design.effects import Factor
from jaxbeh.design.priors import PartialCorrelation

_LKJ = "LKJ(2)"


def stated(distribution: Any) -> Stated:
    return Stated(priors.describe("", distribution), distribution)


def spread_priors(factors: Sequence[Factor], scales: Mapping[str, float]) -> dict[str, Stated]:
    """For the factors' SDs and correlations. `scales` are typical SDs for each parameter."""
    defaults = {}
    for factor in factors:
        defaults |= {e.sd: half_t(scales[e.parameter] / e.unit) for e in factor.effects}
        for pair in factor.pairs():
            defaults[pair.parameter] = Stated(_LKJ, PartialCorrelation(pair.shape))
    return defaults


def in_common(of_groups: Sequence[Mapping[str, Stated]]) -> dict[str, Stated]:
    """The defaults of several groups, in words that are true of each."""
    defaults = dict(of_groups[0])
    for name, first in defaults.items():
        if any(other[name].text != first.text for other in of_groups):
            texts = [other[name].text for other in of_groups]
            defaults[name] = first._replace(text=_without_numbers(texts))
    return defaults


def _without_numbers(texts: Sequence[str]) -> str:
    """Distributions of one kind, such as `Normal(1, 2)`, with words for the numbers that differ."""
    kind = texts[0].partition("(")[0]
    if ", " not in texts[0]:
        return f"{kind}(a scale from the group's times)"
    scales = {text.rpartition(", ")[2].removesuffix(")") for text in texts}
    scale = scales.pop() if len(scales) == 1 else "a scale from them too"
    return f"{kind}(a centre from the group's times, {scale})"


def sentence(
    coefficients: Coefficients, given: Mapping[str, Any], defaults: Mapping[str, Stated], where: str
) -> str:
    """Every prior in use `where`. Parameters that share one are listed together."""
    names_by_prior: dict[str, list[str]] = {}
    for name, prior in given.items():
        names_by_prior.setdefault(priors.describe(name, prior), []).append(name)
    for name, block in coefficients.blocks.items():
        if name not in given and any(block.names[i] not in given for i in block.free):
            text = defaults[name].text
            names_by_prior.setdefault(text, []).append("correlations" if text == _LKJ else name)
    parts = (f"{', '.join(names(each))} ~ {text}" for text, each in names_by_prior.items())
    return (
        f"Priors{where}: {'; '.join(parts)}. A parameter's prior holds in each of its conditions."
    )

"""Default priors, with the words in which a fit states them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxbeh.design import priors
from jaxbeh.design.coefficients import Coefficients
from jaxbeh.design.distributions import Stated, half_t
from jaxbeh.design.effects import Factor, PartialCorrelation


def stated(distribution: Any) -> Stated:
    return Stated(priors.describe("", distribution), distribution)


def spread_priors(factors: Sequence[Factor], scales: Mapping[str, float]) -> dict[str, Stated]:
    """For the factors' SDs and correlations. `scales` are typical SDs for each parameter."""
    defaults = {}
    for factor in factors:
        defaults |= {e.sd: half_t(scales[e.parameter] / e.unit) for e in factor.effects}
        for pair in factor.pairs():
            defaults[pair.parameter] = Stated("LKJ(2)", PartialCorrelation(pair.shape))
    return defaults


def in_common(of_groups: Sequence[Mapping[str, Stated]]) -> dict[str, Stated]:
    """The defaults of several groups, in words that are true of each."""
    defaults = dict(of_groups[0])
    for name, first in defaults.items():
        if any(other[name].text != first.text for other in of_groups):
            kind = first.text.partition("(")[0]
            scales = {re.sub(r".*, ", "", other[name].text) for other in of_groups}
            scale = scales.pop() if len(scales) == 1 else "a scale from them too)"
            defaults[name] = first._replace(text=f"{kind}(a centre from the group's times, {scale}")
    return defaults


def sentence(
    coefficients: Coefficients, given: Mapping[str, Any], defaults: Mapping[str, Stated], where: str
) -> str:
    """Every prior in use `where`. Parameters that share one are listed together."""
    shared: dict[str, dict[str, None]] = {}
    for name, prior in given.items():
        shared.setdefault(priors.describe(name, prior), {})[name] = None
    for name, block in coefficients.blocks.items():
        if name not in given and {block.names[i] for i in block.free} - {*given}:
            text = defaults[name].text
            shared.setdefault(text, {})["correlations" if text == "LKJ(2)" else name] = None
    parts = (f"{', '.join(names)} ~ {text}" for text, names in shared.items())
    return (
        f"Priors{where}: {'; '.join(parts)}. A parameter's prior holds in each of its conditions."
    )

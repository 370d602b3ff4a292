"""Sentences that several models say."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.model import Model
from jaxbeh.core.notes import WHERE, merged
from jaxbeh.data.groups import Groups
from jaxbeh.design import priors
from jaxbeh.design.effects import Factor
from jaxbeh.errors import count, listing
from jaxbeh.results.methods import described_ties, widens_comparisons
from jaxbeh.results.questions.of_draws import share_a_baseline

_MANY_CONTAMINANTS = 0.1
WIDENED = (
    "Where people are compared, an interval is widened if they scatter more than the model "
    "expects. The draws, the cells and any parameter with its own term by person are not."
)
NO_BASELINE = (
    "The groups differ in their levels or their centring, so their coefficients and averages are "
    "not comparable. Compare their cells."
)


def on_estimates(estimates: Sequence[Estimate], groups: Groups, method: str) -> list[str]:
    """What any model with formulas says of its priors, its group effects and what it fixed."""
    fitted = [estimate for estimate in estimates if estimate.is_fitted]
    problem = fitted[0].problem
    model = problem.model
    notes = on_centring(problem.structure.factors)
    if method in ("nuts", "laplace"):
        notes += _on_priors(estimates, groups)
    if problem.structure.factors:
        notes.append(
            f"The cells are medians over {listing(model.groupings)}, not means. An SD is that of "
            "an effect on the link scale, where 0.1 on a log scale is about 10%."
        )
    notes += [WIDENED] if widens_comparisons(estimates) else []
    if model.variables and not share_a_baseline(
        [estimate.problem.structure for estimate in fitted]
    ):
        notes.append(NO_BASELINE)
    notes += on_fixed(model.fixed, ("contaminant", 0))
    notes += on_ties(model)
    if method not in ("nuts", "laplace"):
        notes += on_penalty(model.priors, with_weak_prior=model.has_weak_prior)
    return notes


def _on_priors(estimates: Sequence[Estimate], groups: Groups) -> list[str]:
    """One sentence for each problem, however many groups it has."""
    from jaxbeh.design import stated  # Here, since NumPyro is slow to import.

    sentences = {}
    for problem in dict.fromkeys(estimate.problem for estimate in estimates if estimate.has_draws):
        size = len(problem.groups)
        of_groups = [problem.default_priors(group) for group in {0, size // 2, size - 1}]
        where = WHERE if size == 1 else ""
        defaults = stated.in_common(of_groups)
        sentences[problem] = stated.sentence(
            problem.coefficients, problem.given_priors, defaults, where
        )
    return merged(groups, [[sentences[x.problem]] if x.has_draws else [] for x in estimates])


def on_fixed(fixed: Mapping[str, float], usual: tuple[str, float] | None = None) -> list[str]:
    """The `usual` name and value are not worth a mention."""
    held = [f"{name} = {value:g}" for name, value in fixed.items() if (name, value) != usual]
    return [f"Held fixed: {listing(held, quoted=False)}."] if held else []


def on_ties(model: Model) -> list[str]:
    if not model.tied:
        return []
    return [f"Tied on the link scale: {described_ties(model)}."]


def on_penalty(given: Mapping[str, Any], *, with_weak_prior: bool = False) -> list[str]:
    penalties = []
    if given:
        penalties.append(f"the prior {listing(priors.each_described(given), quoted=False)}")
    if with_weak_prior:
        penalties.append("a weak prior that is flat over plausible values")
    if not penalties:
        return []
    return [
        f"The estimates and intervals are penalised by {', and by '.join(penalties)}. The log "
        "likelihood leaves the prior out."
    ]


def on_centring(factors: Sequence[Factor]) -> list[str]:
    centred = [effect.name for factor in factors for effect in factor.effects if effect.centred]
    if not centred:
        return []
    return [
        f"The group effect {listing(centred, quoted=False)} is about its predictor's mean, so "
        "the intercept's SD and correlations are those at that mean."
    ]


def on_contaminants(
    p_contaminant: Float[np.ndarray, " trials"], groups: Groups, model: str
) -> list[str]:
    notes = [
        f"Probable contaminants: {(p_contaminant > 0.5).sum():,} of "
        f"{count(len(p_contaminant), 'trial')}. The table of trials marks them."
    ]
    many = np.bincount(groups.codes, p_contaminant) / groups.sizes > _MANY_CONTAMINANTS
    if many.any():
        notes.append(
            f"The contaminant takes over {_MANY_CONTAMINANTS:.0%} of trials{groups.phrase(many)}, "
            f"so the {model} describes only the rest. Look at the plots."
        )
    return notes

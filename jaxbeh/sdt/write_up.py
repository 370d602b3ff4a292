"""A signal detection model and its estimation, in the words of a methods section."""

from collections.abc import Sequence

from jaxbeh.design.links import IDENTITY
from jaxbeh.errors import listing
from jaxbeh.results import methods
from jaxbeh.sdt.model import SDT

_OF_POPULATION = {
    **methods.ESTIMATION,
    "mle": (
        "Parameters were estimated by maximum likelihood, with each person's effects integrated "
        f"out numerically. Coefficients and SDs have {methods.PROFILE}, and other quantities "
        "normal approximations."
    ),
    "moments": (
        "Parameters were estimated from the moments of people's z-transformed hit and false-alarm "
        "rates, with 95% intervals from resampling people."
    ),
}
_OF_OBSERVERS = {
    **methods.ESTIMATION,
    "mle": (
        "Parameters were estimated by maximum likelihood, with no count added to extreme rates. "
        f"Coefficients have {methods.PROFILE}, and contrasts normal approximations."
    ),
}


def describe(model: SDT, method: str, *, if_correlated: bool) -> tuple[list[str], list[str]]:
    """`if_correlated` is whether the summary has `sigma_s_if_correlated`."""
    is_equal = model.variance == "equal"
    rule = "the answer is yes when the evidence exceeds a criterion c"
    is_rated = bool(model.rating or model.confidence)
    if is_rated:
        rule = (
            "a rating counts the person's own thresholds that the evidence exceeds, and c is "
            "their middle"
        )
    kind = f"an {model.variance}-variance signal detection model of a single observer"
    if model.subject:
        kind = (
            f"a hierarchical {model.variance}-variance signal detection model (after Lages, 2024)"
        )
    said = [
        f"{'Confidence ratings' if is_rated else 'Yes/no answers'} were modelled with {kind}. "
        "Evidence is normal, with mean -d/2 and SD 1 on noise trials and mean d/2 and SD "
        f"{'1' if is_equal else 'sigma_s'} on signal trials; {rule}."
    ]
    if model.confidence:
        said.append(
            "Each yes or no and its confidence made one rating, on a scale from the surest no to "
            "the surest yes."
        )
    scales = [x.name if x.link == IDENTITY else f"{x.link.name} {x.name}" for x in model.parameters]
    if model.subject:
        said += _on_people(model, scales)
    said += methods.on_formulas(model.formulas, f"to {listing(scales, quoted=False)}")
    said += methods.on_fixed(model.fixed, ["sigma_s"] if is_equal else [])
    said += methods.on_ties(model)
    if if_correlated:
        said.append(
            "Yes/no answers identify sigma_s only if d and c are uncorrelated between people, so "
            "we also report it under a correlation that is normal about 0 with SD 0.3."
        )
    return said, [(_OF_POPULATION if model.subject else _OF_OBSERVERS)[method]]


def _on_people(model: SDT, scales: Sequence[str]) -> list[str]:
    pairs = zip(model.formulas, scales, strict=True)
    varied = [scale for formula, scale in pairs if formula.parameter in model.personal]
    if not varied:
        return []
    subject = f"The values of {listing(varied, quoted=False)}"
    if not model.predictors:
        return [f"{subject} varied normally between people."]
    return [
        f"{subject}, and each of their effects that changed within a person, varied normally "
        "between people, unless a formula says otherwise. Each parameter's effects were correlated."
    ]

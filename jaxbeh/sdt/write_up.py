"""A signal detection model and its estimation, in the words of a methods section."""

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
        "Parameters were estimated by maximum likelihood, with no correction of extreme rates. "
        f"Coefficients have {methods.PROFILE}, and contrasts normal approximations."
    ),
}


def describe(model: SDT, method: str, *, if_correlated: bool) -> tuple[list[str], list[str]]:
    """`if_correlated` is whether the summary has `sigma_s_if_correlated`."""
    is_equal = model.variance == "equal"
    rule = "the answer is yes when the evidence exceeds a criterion c"
    if model.rating:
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
        f"{'Confidence ratings' if model.rating else 'Yes/no answers'} were modelled with {kind}. "
        "Evidence is normal, with mean -d/2 and SD 1 on noise trials and mean d/2 and SD "
        f"{'1' if is_equal else 'sigma_s'} on signal trials; {rule}."
    ]
    scales = [x.name if x.link == IDENTITY else f"{x.link.name} {x.name}" for x in model.parameters]
    if model.subject:
        said.append(f"Both {scales[0]} and {scales[1]} varied normally between people.")
    said += methods.on_formulas(model.formulas, f"to {listing(scales, quoted=False)}")
    said += methods.on_fixed(model.fixed, ["sigma_s"] if is_equal else [])
    said += methods.on_ties(model)
    if if_correlated:
        said.append(
            "Yes/no answers identify sigma_s only if d and c are uncorrelated between people, so "
            "we also report it under a correlation that is normal about 0 with SD 0.3."
        )
    return said, [(_OF_POPULATION if model.subject else _OF_OBSERVERS)[method]]

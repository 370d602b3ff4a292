"""A race that learns and its estimation, in the words of a methods section."""

from jaxbeh.joint.model import LearningRace
from jaxbeh.results import methods


def describe(model: LearningRace, method: str) -> tuple[list[str], list[str]]:
    said = [
        "Answers and response times were modelled jointly, as a racing diffusion (Tillman et al., "
        "2020) between the correct and the wrong response whose drifts follow a hidden learning "
        "state (cf. Prerau et al., 2009). The state x is a Gaussian random walk from x0, with "
        "variance q < 1 per trial, and the drifts are v exp(share x) and v exp((share - 1) x). "
        "Each accumulator starts at a point uniform on (0, A), has a noise SD of 1 per square root "
        "of a second, and responds on reaching A + k; the response time adds a non-decision time, "
        "ndt. The state was integrated out by a Gaussian filter with numerical quadrature.",
        *methods.on_formulas(
            model.formulas, "on the log scale, to x0 itself, and to the logits of q and share"
        ),
        *methods.on_fixed(model.fixed, ["contaminant"]),
        *methods.on_strays(
            model.contaminant,
            "with a random answer and a half-Cauchy time scaled by the median response time",
        ),
    ]
    how = ", integrated over the parameters by importance sampling under jaxbeh's default priors"
    return said, [
        methods.ESTIMATION[method],
        f"Learning curves are posterior medians with 95% intervals{how * (method == 'mle')}. A run "
        "was above chance from the first trial at which the probability that x exceeded 0 stayed "
        f"at {model.certainty:g} or more.",
    ]

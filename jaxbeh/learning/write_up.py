"""A learning curve and its estimation, in the words of a methods section."""

from jaxbeh.learning.model import Learning
from jaxbeh.results import methods

_AS_KNOWN = "The curves come from its filter and smoother, and take the estimates as known."
_ESTIMATION = {
    "grid": (
        "The posterior of the states was computed by numerical integration, with the parameters "
        "integrated out. Curves are posterior medians with central 95% intervals."
    ),
    "nuts": methods.NUTS.format("median"),
    "em": f"Parameters were estimated by the EM algorithm of Prerau et al. (2009). {_AS_KNOWN}",
    "mle": (
        f"Parameters were estimated by maximising the approximate likelihood of Prerau et al. "
        f"(2009), with {methods.PROFILE}. {_AS_KNOWN}"
    ),
}
_GROUP_CURVES = {
    "responses": (
        "Each group's curve was fitted to its mean responses on each trial, as a random walk in "
        "the log odds of a correct answer or in log time. Groups were compared trial by trial, "
        "with t intervals that allow for differences between learners and for the bias of "
        "smoothing."
    ),
    "fitted": "Groups' mean curves were compared trial by trial, with t intervals over learners.",
}


def on_model(model: Learning, method: str) -> list[str]:
    measures = []
    if model.correct:
        chance = "each trial's own" if isinstance(model.chance, str) else f"{model.chance:.3g}"
        measures.append(f"the log odds of a correct answer are those of chance ({chance}) plus x")
    if model.rt:
        measures.append("the log response time is normal about a linear function of x")
    fitted = model.fitted_by(method)
    is_random_walk = fitted.is_bayesian and fitted.fixed["rho"] == 1
    process = "random walk" if is_random_walk else "first-order autoregression"
    on_start = []
    if fitted.is_bayesian and "x0" in fitted.free:
        on_start.append(
            "Its start had a normal prior with mean {:g} and SD {:g}.".format(*model.start_prior)
        )
    return [
        "Learning was modelled with a state-space model (Prerau et al., 2009). A hidden state x "
        f"follows a Gaussian {process} over trials; {' and '.join(measures)}.",
        *on_start,
        *methods.on_fixed(model.fixed),
    ]


def on_estimation(model: Learning, method: str, *, compares_groups: bool) -> list[str]:
    stayed = f"stayed at {model.certainty:g} or more to the last trial"
    sentences = [_ESTIMATION[method]]
    if model.correct:
        sentences.append(
            "A learner was above chance from the first trial at which the posterior probability "
            f"of that, given the answers alone and a N(0, 1) prior on x at the start, {stayed}."
        )
    sentences.append(
        "A learner had improved from the first trial at which the probability that x exceeded its "
        f"starting value {stayed}."
    )
    if compares_groups:
        sentences.append(_GROUP_CURVES[model.group_curves])
    return sentences

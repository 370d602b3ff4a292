"""What a learning fit says about each learner, and about its method."""

from jaxbeh.core.notes import WHERE
from jaxbeh.design.priors import each_described
from jaxbeh.learning.estimate import LearnerEstimate
from jaxbeh.learning.events import first_staying
from jaxbeh.learning.learners import LEAST_TIMES, Learner, are_wild
from jaxbeh.learning.model import Learning
from jaxbeh.results.notes import on_fixed, on_penalty

_DEFAULT_PRIORS = {
    "q": "sqrt(q) ~ HalfNormal(0.5)",
    "beta": "beta sqrt(q / r) ~ Normal(0, 0.5)",
    "alpha": "alpha flat",
    "r": "log r flat",
}


def on_learner(model: Learning, learner: Learner, estimate: LearnerEstimate) -> list[str]:
    """Here and below, the `model` is from `fitted_by`."""
    notes = list(estimate.notes)
    if learner.times_unused:
        notes.append(
            f"The times say nothing{WHERE}: they are all the same, or fewer than {LEAST_TIMES}. "
            "They were not used."
        )
    curves = estimate.curves
    if curves is None:
        return notes
    if not model.is_bayesian and are_wild(learner.log_times).any():
        notes.append(
            f"Some times{WHERE} are far from all the rest, and can distort every curve but "
            "`p_above_chance`. The default method takes such outliers as missing."
        )
    if learner.has_answers and curves.p_above_chance is not None:
        has_improved = first_staying(curves.p_improved, model.certainty) >= 0
        is_above_chance = first_staying(curves.p_above_chance, model.certainty) >= 0
        if has_improved and not is_above_chance:
            notes.append(
                f"The state improved{WHERE}, but accuracy was not shown to be above chance. Do not "
                "report that as learning the right answer."
            )
    return notes


def on_method(model: Learning, method: str) -> list[str]:
    on_trials = (
        f"`above_chance` is the trial from which P(accuracy > chance) stays at {model.certainty:g} "
        "or more, by the answers alone. `improved` is the same for P(state > its start), by every "
        "measure given. Each dates the evidence, not the onset, so compare groups by their curves."
    )
    if model.is_bayesian:
        return [on_trials, *on_fixed(model.declaration.fixed), _on_priors(model)]
    warning = (
        "This method takes its estimates as known, so its bands are too narrow, and `improved` "
        "often reports mere speeding-up, or nothing at all. Base claims on the default method."
    )
    if method == "em":
        warning += " EM gives its parameters no intervals."
    return [on_trials, *on_fixed(model.fixed), *on_penalty(model.priors), warning]


def _on_priors(model: Learning) -> str:
    priors = each_described(model.priors)
    of_start = "x0 ~ Normal({:g}, {:g})".format(*model.start_prior)
    for name, default in {"x0": of_start, **_DEFAULT_PRIORS}.items():
        if name in model.free and name not in model.priors:
            priors.append(default)
    if "rho" not in model.declaration.fixed:
        priors.append("rho = 1")
    return f"Estimates are posterior medians. Priors: {'; '.join(priors) or 'none'}."

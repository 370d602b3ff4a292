"""What each person's trials say about their own value of a quantity, with no pull to the mean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.core.draws import Draws, effect_name, standard_error
from jaxbeh.core.estimate import Estimate
from jaxbeh.data.groups import split
from jaxbeh.data.labels import rows_among
from jaxbeh.data.people import Name, kind_of
from jaxbeh.design.shorthand import id_column
from jaxbeh.errors import ModelError, listing
from jaxbeh.inference.covariance import Likelihoods
from jaxbeh.numerics import precision
from jaxbeh.results.questions.measure import Measure
from jaxbeh.results.questions.of_draws import OfDraws
from jaxbeh.results.questions.weights import contrasts_of

if TYPE_CHECKING:
    from jaxbeh.results.fit import Fit

_NOTHING = pd.DataFrame(index=range(1))
_STEP = 1e-3  # In an effect's SDs.
_FLAT = 1e-9
_LEAST_VARIANCE = 1e-4  # Of an error, in standard units. It is as good as none.
_MOST_DISTORTION = 0.1  # See `_require_normal_errors`.


class People(NamedTuple):
    """Those of one population.

    The first values of their `likelihoods` are the quantities, in standard units. Any others are
    what those trade off against.
    """

    group: pd.DataFrame  # One row, with the `by` columns that tell populations apart.
    keys: pd.DataFrame
    likelihoods: Likelihoods

    def only(self, chosen: Int[np.ndarray, " some"]) -> "People":
        likelihoods = Likelihoods(*(x[chosen] for x in self.likelihoods))
        return People(self.group, self.keys.iloc[chosen], likelihoods)


def populations(fit: "Fit", quantities: Sequence[str]) -> list[People]:
    """A quantity that has conditions is averaged over them."""
    measures = [fit._measure(quantity) for quantity in quantities]
    if measures[0].grid.groupings:
        of_draws = cast(list[OfDraws], measures)
        return [
            People(fit._keys.iloc[[i]], *_from_effects(estimate, of_draws))
            for i, estimate in enumerate(of_draws[0].by_group)
            if estimate.has_draws
        ]
    if not fit.by:
        raise ModelError(
            "This fit has no values for single people. Fit each apart with `by`, or, if the model "
            "takes `subject`, together by 'nuts' or 'laplace'."
        )
    if len(measures) > 1:
        raise ModelError(
            "In fits of single people the errors of two parameters are related, which would pass "
            "for a correlation. Fit the people together, with `subject`."
        )
    return _from_separate_fits(fit, measures[0])


def measured(values: Float[np.ndarray, " people"], variances: np.ndarray | None) -> Likelihoods:
    """Of one value each, with these variances of error or with none."""
    if variances is None:
        centre, scale = values.mean(), values.std()
        variances = np.zeros(len(values))
    else:  # A wild estimate has a wide interval, and must not set the scale.
        lower, centre, upper = np.quantile(values, [0.16, 0.5, 0.84])
        scale = max((upper - lower) / 2, np.sqrt(np.quantile(variances, 0.1)) / 2)
    precisions = 1 / np.maximum(variances / scale**2, _LEAST_VARIANCE)
    return Likelihoods(precisions[:, None, None], (precisions * (values - centre) / scale)[:, None])


def _from_separate_fits(fit: "Fit", measure: Measure) -> list[People]:
    """People with several fits make a population for each session."""
    measure.require_comparable()
    keys = fit._keys
    named = [name for name in fit.by if kind_of(name) in (Name.PEOPLE, Name.ANIMALS, Name.LIKELY)]
    ids = id_column(keys, named or fit.by)
    sessions = [name for name in fit.by if name != ids] if keys[ids].duplicated().any() else []
    mean = contrasts_of(measure.grid.conditions((), _NOTHING)).sums
    estimate, lower, upper = measure.intervals(mean, tested=False)[:, 0, :3].T
    with np.errstate(invalid="ignore"):
        errors = standard_error(lower, upper)
        is_usable = np.isfinite(estimate + errors) & (errors > 0)
    is_usable &= fit._tables["overview"]["converged"].to_numpy()
    found = []
    for members in split(keys, sessions).members():
        usable = members[is_usable[members]]
        if len(usable):
            _require_normal_errors(measure.name, estimate[usable], lower[usable], upper[usable])
            likelihoods = measured(estimate[usable], errors[usable] ** 2)
            found.append(
                People(keys[sessions].iloc[usable[:1]], keys[[ids]].iloc[usable], likelihoods)
            )
    return found


def _require_normal_errors(
    name: str,
    estimate: Float[np.ndarray, " people"],
    lower: Float[np.ndarray, " people"],
    upper: Float[np.ndarray, " people"],
) -> None:
    """Lopsided intervals misstate the errors. That matters as far as errors make the spread."""
    with np.errstate(all="ignore"):
        lopsidedness = np.median(np.abs(np.log((upper - estimate) / (estimate - lower))))
        spread = np.ptp(np.quantile(estimate, [0.16, 0.84])) / 2
        share = np.fmin((np.median(standard_error(lower, upper)) / spread) ** 2, 1)
    if not lopsidedness * share <= _MOST_DISTORTION:
        raise ModelError(
            f"Fitted alone, each person's {name} has too wide and lopsided an interval to correct "
            "for. Fit the people together, with `subject` in place of `by`, and ask that fit."
        )


def _from_effects(
    estimate: Estimate, measures: Sequence[OfDraws]
) -> tuple[pd.DataFrame, Likelihoods]:
    """All of a person's effects trade off, so a covariate of one could pass for one of another.

    Each quantity is therefore kept with the combination of effects that it trades off against most.
    """
    problem = estimate.problem
    people = problem.structure.factors[0]
    sd, root = people.covariance(problem.coefficients, estimate.theta)
    scale = np.nanmedian(sd, 0)[:, None] * np.linalg.cholesky(np.nanmean(root @ root.mT, 0))
    linearised = [_linearised(estimate, measure, scale) for measure in measures]
    at_no_effect, slopes = (np.array(each) for each in zip(*linearised, strict=True))
    if np.linalg.matrix_rank(slopes / np.linalg.norm(slopes, axis=1)[:, None], 1e-4) < len(slopes):
        raise ModelError(
            f"{listing(x.name for x in measures)} follow from the same group effects, so the model "
            "itself makes their correlation perfect."
        )
    information, shift = _of_standard_effects(estimate, scale)
    covariance = np.linalg.inv(np.eye(len(scale)) + information)
    mean = (covariance @ shift[..., None])[..., 0]

    sizes = np.linalg.norm(slopes, axis=1, keepdims=True)
    axes, _ = np.linalg.qr(np.vstack([slopes, slopes @ covariance.mean(0)]).T)
    kept = np.vstack([slopes / sizes, axes.T[len(slopes) :]])
    posterior_precision = np.linalg.inv(kept @ covariance @ kept.T)
    own_precision = posterior_precision - np.linalg.inv(kept @ kept.T)
    own_shift = (posterior_precision @ (mean @ kept.T)[..., None])[..., 0]
    # What predictors such as a group add is part of how people differ.
    added = (at_no_effect - at_no_effect.mean(1, keepdims=True)) / sizes
    own_shift += (own_precision[..., : len(slopes)] @ added.T[..., None])[..., 0]
    spreads = np.ones(len(kept))
    spreads[: len(slopes)] = np.hypot(1, added.std(1))
    likelihoods = Likelihoods(own_precision * np.outer(spreads, spreads), own_shift * spreads)
    return people.levels.keys, likelihoods


def _of_standard_effects(estimate: Estimate, scale: Float[np.ndarray, "q q"]) -> Likelihoods:
    """Each person's, about their estimated effects. Those are `scale` times the standard ones."""
    people = estimate.problem.structure.factors[0]
    count = len(people.levels)
    at_estimate = np.s_[:] if estimate.is_sampled else np.s_[:1]
    effects = tuple(x.mean(0) for x in estimate.laid_out(at_estimate))
    with precision.scope():
        guess, *_ = expand(estimate.problem.hierarchy, estimate.point, effects)
    shift = guess.shift + np.tensordot(estimate.point, guess.response, 1)
    scale = scale * np.array([[effect.unit] for effect in people.effects])
    information = scale.T @ np.moveaxis(guess.precision, 2, 0)[:count] @ scale
    return Likelihoods(information, shift.T[:count] @ scale)


def _linearised(
    estimate: Estimate, measure: OfDraws, scale: Float[np.ndarray, "q q"]
) -> tuple[Float[np.ndarray, " people"], Float[np.ndarray, " q"]]:
    """Each person's value if they had no effects, and its slope in the standard effects."""
    problem = estimate.problem
    people = problem.structure.factors[0]
    count = len(people.levels)
    steps = _STEP * np.hstack([np.zeros((len(scale), 1)), scale])
    effects = {}
    for effect, step in zip(people.effects, steps, strict=True):
        name = effect_name(people, effect)
        moved = step[None, :, None].repeat(count, axis=2)
        effects[name] = estimate.draws.effects[name]._replace(values=moved)
    population = {
        name: np.full((1, steps.shape[1]), np.nanmedian(values))
        for name, values in estimate.draws.population.items()
    }
    nudged = replace(estimate, draws=Draws(population, effects))

    grid = replace(measure.grid, design=problem.trials.design, by=())
    cells = grid.conditions(people.levels.by, people.levels.keys)
    means = contrasts_of(cells, within=people.levels.by)
    values = measure.link.forward(measure.of(nudged, means.sums))
    values = values[rows_among(people.levels.keys, means.strata)]
    slopes = (values[:, 1:] - values[:, :1]).mean(0) / _STEP
    if not np.linalg.norm(slopes) > _FLAT:
        raise ModelError(
            f"In this model {measure.name} has no group effect of its own, so it cannot say how "
            f"people differ in it. Give it one, as in '(1 | {':'.join(people.levels.by)})'."
        )
    return values[:, 0], slopes

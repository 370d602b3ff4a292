"""Starting values: from the data where the likelihood says how, and otherwise from its priors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxbeh.core.model import Model
from jaxbeh.core.trials import Starts, Trials
from jaxbeh.design.structure import Structure

_FROM_PRIORS = 64
_QUANTILES = (0.5, 0.1, 0.01)  # A low value of an onset makes more of the data possible.
_SHARE_OF_USUAL_SD = 0.6


class FirstGuess(NamedTuple):
    """For a model with group effects. An engine begins at the likeliest candidate."""

    candidates: Float[np.ndarray, "candidates theta"]
    effects: Float[np.ndarray, "people q"]


def natural_starts(trials: Trials, members: Sequence[Int[np.ndarray, " some"]]) -> Starts:
    """Every parameter's, for each set of trials, within the range of its link."""
    model = trials.model
    starts = dict(trials.starts(members))
    if model.likelihood.starts is None:
        starts = {name: x[:, :1] for name, x in starts.items()} | _from_priors(model)
    shape = np.broadcast_shapes((len(members), 1), *map(np.shape, starts.values()))
    return {
        parameter.name: parameter.link.inside(np.broadcast_to(starts[parameter.name], shape))
        for parameter in model.parameters
    }


def _from_priors(model: Model) -> dict[str, Float[np.ndarray, " starts"]]:
    """The priors' medians, their low ends, and draws from them."""
    starts = {}
    for name, draws in model.likelihood.prior_draws.items():
        linear = np.append(np.quantile(draws, _QUANTILES), draws[: _FROM_PRIORS - len(_QUANTILES)])
        starts[name] = model.declared[name].range.inverse(linear)
    return starts


def first_guess(
    trials: Trials, structure: Structure, by_person: Starts, usual_sds: dict[str, float]
) -> FirstGuess:
    model = trials.model
    people = structure.factors[0]
    effects = np.zeros((len(people.levels), len(people.effects)))
    sds = {name: _SHARE_OF_USUAL_SD * sd for name, sd in usual_sds.items()}
    medians = {name: np.median(starts, axis=0) for name, starts in by_person.items()}
    if model.likelihood.starts is None:
        each = [{name: x[i] for name, x in medians.items()} for i in range(_FROM_PRIORS)]
        return FirstGuess(np.array([structure.start(values, sds) for values in each]), effects)
    values = {name: x[0] for name, x in medians.items()}
    if trials.onset:
        onsets = by_person[trials.onset][:, 0]
        link = structure.blocks[trials.onset].parameter.link
        constant = _as_constant(structure, trials.onset)
        if constant is not None:
            effects = np.outer(link.forward(onsets) - link.forward(values[trials.onset]), constant)
        elif model.fixed.get("contaminant") == 0:
            values[trials.onset] = onsets.min()
    return FirstGuess(structure.start(values, sds)[None], effects)


def _as_constant(structure: Structure, parameter: str) -> Float[np.ndarray, " q"] | None:
    """A person's effects that add 1 to this parameter on every row, if any do."""
    people = structure.factors[0]
    columns = np.zeros((len(people.levels.codes), len(people.effects)))
    for i, effect in enumerate(people.effects):
        if effect.parameter == parameter and structure.fixed.get(effect.sd) != 0:
            columns[:, i] = 1 if effect.values is None else effect.values / effect.unit
    used = columns.any(0)
    weights = np.zeros(len(people.effects))
    weights[used] = np.linalg.lstsq(columns[:, used], np.ones(len(columns)))[0]
    return weights if np.allclose(columns @ weights, 1) else None

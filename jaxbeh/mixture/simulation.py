"""Times drawn from a mixture, for given parameters or from a fit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.columns import assigned, beside
from jaxbeh.data.reading import Source
from jaxbeh.design.values import read_design
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.contaminant import Strays
from jaxbeh.mixture.model import Mixture, first_weight
from jaxbeh.mixture.study import Study
from jaxbeh.mixture.weights import as_splits


def draw(
    model: Mixture, each: Components, strays: Strays | None, generator: np.random.Generator
) -> tuple[Float[np.ndarray, " trials"], Int[np.ndarray, " trials"]]:
    """Times, and their components: 0 for a stray. By default, strays suit the other times."""
    n = len(each.share)
    chosen = (generator.random(n) > each.weights.cumsum(0)[:-1]).sum(0)
    x = generator.normal(each.means[chosen, np.arange(n)], each.sds[chosen, np.arange(n)])
    times = np.exp(x) if model.family == "lognormal" else x
    stray = generator.random(n) < each.share
    strays = strays or Strays.suiting(times, model.cycle)
    times[stray] = strays.sample(generator, int(stray.sum()))
    return times, np.where(stray, 0, chosen + 1)


def simulate(
    model: Mixture, parameters: Mapping[str, Any], design: Source | int, seed: int
) -> pd.DataFrame:
    """See `jb.simulate`."""
    frame = read_design(design, model.formulas, model.predictors, model.groupings).frame
    study, generator = Study(model, frame, personal=True), np.random.default_rng(seed)
    sds = (effect.sd for factor in study.factors for effect in factor.effects)
    unstated = dict.fromkeys(("contaminant", *sds), 0.0)
    theta = study.stated({**unstated, **model.fixed, **_splits(model, parameters)})
    each = study.components(theta, study.new_effects(theta, generator)).take(study.units.codes)
    times, component = draw(model, each, None, generator)
    if model.cycle:  # The response follows the second display, or each later one half as often.
        times += model.cycle * generator.geometric(0.5, len(times))
    return beside(assigned(frame, {model.rt: times}), {"true_component": component})


def _splits(model: Mixture, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters under the model's own names, from weights as a summary lists them."""
    given = {first_weight(name): value for name, value in parameters.items()}
    held = {name: x for name, x in model.held.items() if name.startswith("weight[")}
    return as_splits(held | given, model.components)

"""What a fit reports besides the parameters: the later weights, the medians and the boundaries."""

from functools import partial

import numpy as np

from jaxbeh.core.problem import Derived
from jaxbeh.mixture.classes import Components, Numbers, boundary_names, weights_from
from jaxbeh.mixture.model import Mixture


def derived(model: Mixture) -> dict[str, Derived]:
    numbers = range(1, model.components + 1)
    splits = tuple(model.names[: model.components - 1])
    measures = {}
    for k in numbers:
        if f"weight[{k}]" not in splits:
            # A lone component has no split, and its weight takes the shape of its SD.
            measures[f"weight[{k}]"] = (
                Derived(splits, partial(_weight, k))
                if splits
                else Derived(("sd[1]",), np.ones_like)
            )
    if model.is_logged:
        measures |= {f"median[{k}]": Derived((f"mean[{k}]",), _median) for k in numbers}
    for k, name in enumerate(boundary_names(model.components), 1):
        measures[name] = Derived(tuple(model.names), partial(_boundary, model, k))
    return measures


def _weight(k: int, *splits: Numbers) -> Numbers:
    return weights_from(splits, splits[0].shape)[k - 1]


def _median(mean: Numbers) -> Numbers:
    return np.exp(mean.clip(max=700))


def _boundary(model: Mixture, k: int, *parameters: Numbers) -> Numbers:
    values = dict(zip(model.names, parameters, strict=True), contaminant=0.0)
    return Components.from_parameters(model, values).boundary(k, logged=model.is_logged)


def reported(components: Components, *, logged: bool) -> dict[str, Numbers]:
    """The parameters, and what follows from them in seconds."""
    values = components.rows()
    if logged:
        values |= {f"median[{k}]": _median(mean) for k, mean in enumerate(components.means, 1)}
    return values | components.boundaries(logged=logged)


def reported_names(model: Mixture) -> list[str]:
    """Those of `reported`, in its order."""
    numbers = range(1, model.components + 1)
    names = [*(f"{name}[{k}]" for k in numbers for name in ("weight", "mean", "sd")), "contaminant"]
    if model.is_logged:
        names += [f"median[{k}]" for k in numbers]
    return names + boundary_names(model.components)


def scale(model: Mixture, name: str, usual: str) -> str:
    """That of a row of the summary. A lognormal's means and SDs are those of the log time."""
    is_of_time = name.startswith(("mean[", "sd[", "sd(mean["))
    return "log" if model.is_logged and is_of_time else usual

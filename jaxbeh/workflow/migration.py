"""From an earlier stored format to today's, so that a saved fit keeps its meaning.

Where a default has changed, the model of an earlier fit states the default that it had.
"""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from jaxbeh.design.declaration import with_flat
from jaxbeh.workflow.earlier_effects import with_effects_spelled_out


def migrated(header: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """The `header` that today's format has for this fit."""
    arguments = dict(header["arguments"])
    if header["format"] == 1:
        arguments = _with_whole_times(header, arguments)
        arguments = _with_flat_priors(header, arguments)
        arguments = with_effects_spelled_out(header, arguments, tables)
        if header["model"] == "Learning":
            arguments = _with_learners_near_chance(header, arguments)
            header = _with_runs_averaged(header)
    return {**header, "arguments": arguments}


def _with_whole_times(header: Mapping[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A mixture had no `truncation`, and no upper end meant that no slow trial was missing."""
    low, high = arguments.get("truncation") or (None, math.inf)
    if high is None:
        return {**arguments, "truncation": [low, math.inf]}
    if header["model"] in ("Mixture", "LearningRace"):
        return {"truncation": None, **arguments}
    return arguments


def _with_flat_priors(header: Mapping[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A maximum had no weak prior."""
    if header["method"] == "mle" and header["model"] in ("RDM", "LBA", "Wiener", "LearningRace"):
        return {**arguments, "priors": with_flat(arguments["priors"])}
    return arguments


def _with_learners_near_chance(
    header: Mapping[str, Any], arguments: dict[str, Any]
) -> dict[str, Any]:
    """The start had a standard normal prior, and a group's curve was the mean of its learners'."""
    priors = dict(arguments["priors"])
    if header["method"] in ("grid", "nuts") and "x0" not in arguments["fixed"]:
        priors.setdefault("x0", {"distribution": "Normal", "loc": 0.0, "scale": 1.0})
    return {**arguments, "priors": priors, "group_curves": "fitted"}


def _with_runs_averaged(header: Mapping[str, Any]) -> Mapping[str, Any]:
    """Saved group curves kept apart only what `within` named."""
    call = header.get("call", {})
    if "learner" not in call.get("groups", {}):
        return header
    return {**header, "call": {**call, "groups": {**call["groups"], "average": True}}}

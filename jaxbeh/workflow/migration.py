"""From an earlier stored format to today's, so that a saved fit keeps its meaning.

Where a default has changed, the model of an earlier fit states the default that it had.
"""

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
    return {**header, "arguments": arguments}


def _with_whole_times(header: Mapping[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A mixture had no `truncation`."""
    if header["model"] in ("Mixture", "LearningRace"):
        return {"truncation": None, **arguments}
    return arguments


def _with_flat_priors(header: Mapping[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A maximum had no weak prior."""
    if header["method"] == "mle" and header["model"] in ("RDM", "LBA", "Wiener", "LearningRace"):
        return {**arguments, "priors": with_flat(arguments["priors"])}
    return arguments

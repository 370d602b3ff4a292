"""From an earlier stored format to today's, so that a saved fit keeps its meaning.

Where a default has changed, the model of an earlier fit states the default that it had.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def migrated(header: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """The `header` that today's format has for this fit."""
    arguments = dict(header["arguments"])
    if header["format"] == 1:
        arguments = _with_whole_times(header, arguments)
    return {**header, "arguments": arguments}


def _with_whole_times(header: Mapping[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A mixture had no `truncation`."""
    if header["model"] in ("Mixture", "LearningRace"):
        return {"truncation": None, **arguments}
    return arguments

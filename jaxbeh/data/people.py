"""A column of people that the user has not named."""

import re
from collections.abc import Sequence

import pandas as pd

from jaxbeh.arguments import fold_name
from jaxbeh.data.groups import split

_PEOPLE = re.compile(r"^(subj(ect)?|participant|animal|rat|mouse|monkey)(_?(id|nr))?$")


def unnamed_people(
    frame: pd.DataFrame, apart: Sequence[str], named: Sequence[str] = ()
) -> str | None:
    """One that is named like people, and has several among rows that are alike in `apart`."""
    for name in (
        str(x) for x in frame if _PEOPLE.match(fold_name(x)) and x not in (*apart, *named)
    ):
        if frame[name].groupby(split(frame, apart).codes).nunique().max() > 1:
            return name
    return None

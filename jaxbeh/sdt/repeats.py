"""Rows of counts that the model would add up. They may be different people's."""

import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.core.model import Model
from jaxbeh.core.request import Request
from jaxbeh.data.groups import split
from jaxbeh.data.people import is_named_like_a_sitting
from jaxbeh.data.table import Table
from jaxbeh.design.formula import spelled
from jaxbeh.errors import DataError, count, listing


def with_repeats_settled(model: Model, table: Table, request: Request) -> Table:
    """They are added up only if asked, or if a column shows them to be one person's blocks."""
    if request.is_simulated or not _holds_counts(model, table.frame):
        return table
    outcomes = model.response.outcomes
    kind = [x for x in outcomes if x != model.count] if model.stimulus else []
    alike = list(names([*request.by, *model.grouping_columns, *model.predictors, *kind]))
    frame = table.frame.dropna(subset=[*alike, *outcomes])
    repeats = frame[frame.duplicated(alike, keep=False)] if alike else frame
    if len(repeats) < 2:
        return table
    others = [name for name in frame.columns if name not in (*alike, *outcomes)]
    differing = _differing(repeats, alike, others)
    sittings = [name for name in differing if is_named_like_a_sitting(name)]
    rows = f"{count(len(repeats), 'row')} of counts"
    if request.pool:
        return table.note(f"Added up {rows} that the model does not tell apart, as asked.")
    if sittings and not repeats.duplicated([*alike, *sittings]).any():
        return table.note(f"Added up {rows} over the values of {listing(sittings)}.")
    raise DataError(f"{rows} {_question(model, differing)}")


def _holds_counts(model: Model, frame: pd.DataFrame) -> bool:
    """Rows whose count is always 1 are trials."""
    if not model.stimulus:
        return True
    return bool(model.count and (pd.to_numeric(frame[model.count], errors="coerce") > 1).any())


def _differing(repeats: pd.DataFrame, alike: list[str], others: list[str]) -> list[str]:
    """Those `others` that differ among like rows, with the fewest values first."""
    values = repeats[others].groupby(split(repeats, alike).codes).nunique()
    differing = [name for name in others if values[name].max() > 1]
    return sorted(differing, key=lambda name: repeats[name].nunique())


def _question(model: Model, differing: list[str]) -> str:
    whose = f"repeat a {'/'.join(model.subject)}" if model.subject else "would be one observer's"
    if not differing:
        return (
            f"{whose}, and no column tells them apart. If they are different people's, give each "
            "person a label of their own. To add them up, give pool=True."
        )
    column = differing[0]
    if model.subject:
        remedy = f"name both columns, as in subject={[column, *model.subject]}"
    else:
        remedy = f"name their column in `subject` or `by`, as in by={column!r}"
    return (
        f"{whose}, and differ in {listing(differing)}. If they are different people's, {remedy}. "
        f"If they are conditions, put them in a formula, as in 'c ~ {spelled(column)}', or choose "
        "one with `where`. To add them up, give pool=True."
    )

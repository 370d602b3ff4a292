"""Groups that are each a study of their own: fitted in turn, and their tables joined."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from jaxbeh.columns import beside
from jaxbeh.core.draws import Draws
from jaxbeh.core.notes import WHERE, merged
from jaxbeh.data.groups import Groups
from jaxbeh.design.structure import Structure
from jaxbeh.errors import DataError, ModelError
from jaxbeh.results.comparisons import share_a_baseline
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.tables import stacked


def each(
    job: Callable[[int], Any], groups: Iterable[int], failures: dict[int, ValueError]
) -> dict[int, Any]:
    """One group's failure does not spoil the others. If all fail, the first error is raised."""
    done = {}
    for i in groups:
        try:
            done[i] = job(i)
        except (DataError, ModelError) as error:
            failures[i] = error
    if not done:
        raise failures[min(failures)]
    return done


class Findings(NamedTuple):
    """What a method makes of one group."""

    summary: pd.DataFrame
    cells: Labelled
    draws: Draws
    log_likelihood: float
    converged: bool
    notes: list[str]


def joined(
    groups: Groups,
    found: Mapping[int, Findings],
    failures: Mapping[int, ValueError],
    predictors: pd.DataFrame,
    **sizes: Any,
) -> tuple[dict[str, pd.DataFrame], list[str], tuple[Draws, ...]]:
    """A fit's tables, notes and draws. `sizes` are the first columns of its overview."""
    everyone = range(len(groups))
    said = [
        found[i].notes if i in found else [f"Nothing was fitted{WHERE}. {failures[i]}"]
        for i in everyone
    ]
    summary = stacked(groups, {i: Labelled.of(x.summary) for i, x in found.items()}, predictors)
    cells = stacked(groups, {i: x.cells for i, x in found.items()}, predictors)
    overview = {
        **sizes,
        "log_likelihood": pd.Series({i: x.log_likelihood for i, x in found.items()}),
        "converged": [i in found and found[i].converged for i in everyone],
    }
    tables = {
        "summary": summary.table(),
        "cells": cells.in_order(predictors).table(),
        "overview": beside(groups.keys, overview),
    }
    draws = tuple(found[i].draws if i in found else Draws() for i in everyone)
    return tables, merged(groups, said), draws


def require_one_baseline(studies: Sequence[Structure], name: str) -> None:
    varied = [b.parameter.name for b in studies[0].blocks.values() if not b.is_constant]
    if name.startswith(tuple(f"{x}_" for x in varied)) and not share_a_baseline(studies):
        raise ModelError(
            f"The groups differ in their levels or their centring, so {name!r} does not mean the "
            "same in each. Compare the parameter itself, with the conditions in `within`."
        )

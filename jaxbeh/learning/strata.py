"""Which runs may share a group curve: whose they are, and which phases stay apart."""

from collections.abc import Sequence

import pandas as pd

from jaxbeh.data.groups import split
from jaxbeh.data.people import Name, kind_of
from jaxbeh.data.phases import is_named_like_a_phase


def learner_columns(
    traits: pd.DataFrame, by: Sequence[str], named: Sequence[str]
) -> list[str] | None:
    """Those that tell learners apart, or None if that is unclear.

    `traits` has a row per run. The `named` columns are compared or kept apart already.
    """
    candidates = [name for name in by if name not in named and not is_named_like_a_phase(name)]
    others = [str(name) for name in traits if name not in (*by, *named)]
    for columns, kind in (
        (candidates, Name.PEOPLE),
        (candidates, Name.ANIMALS),
        (candidates, Name.LIKELY),
        (others, Name.PEOPLE),  # As when the runs are files, and a person has several.
        (others, Name.ANIMALS),
    ):
        for name in columns:
            if kind_of(name) == kind and traits[name].notna().all() and traits[name].nunique() > 1:
                return [name]
    if len(candidates) < 2:
        return candidates
    conditions = [name for name in traits if name in (*by, *named) and name not in candidates]
    unrepeated = [name for name in candidates if not traits.duplicated([name, *conditions]).any()]
    return unrepeated[:1] or None


def kept_apart(
    traits: pd.DataFrame,
    by: Sequence[str],
    learner: Sequence[str],
    between: Sequence[str],
    within: Sequence[str],
) -> list[str]:
    """`within`, and then any phase and each other `by` column that leaves something to compare.

    A column that only numbers a learner's runs does not. Each of its values belongs to one learner,
    or holds one of the levels of `between` on which a learner is compared with themselves.
    """

    def varies(columns: Sequence[str], given: Sequence[str]) -> bool:
        return len(split(traits, [*given, *columns])) > len(split(traits, given))

    apart = list(within)
    phases = [str(name) for name in traits if is_named_like_a_phase(name)]
    for name in [*phases, *by]:
        if name in (*apart, *learner, *between) or not varies([name], [*apart, *between]):
            continue
        finer = [*apart, name]
        if between and not varies(between, finer):
            continue
        is_paired = varies(between, [*learner, *apart])
        breaks_pairs = is_paired and not varies(between, [*learner, *finer])
        if name in phases or (varies(learner, finer) and not breaks_pairs):
            apart = finer
    return apart

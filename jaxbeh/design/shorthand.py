"""The group effects that `subject=` stands for: whatever is compared varies by person."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import formulae
import pandas as pd

from jaxbeh.data.groups import split
from jaxbeh.design.formula import Formula, GroupTerm, calls_as_written, parse
from jaxbeh.design.matrix import is_factor


def by_person(
    formulas: Sequence[Formula],
    varied: Collection[str],
    frame: pd.DataFrame,
    subject: tuple[str, ...],
    correlate: str,
    proportional: Collection[str] = (),
    *,
    keeps_intercept: bool = False,
) -> list[Formula]:
    """Add a group term to the `varied` parameters' formulas, unless one is by person already.

    It has every term that changes within a person. The first factor gets an effect for each level.
    Those correlate far less than an intercept and a difference from it do, and their priors do not
    depend on which level is the reference. `keeps_intercept` asks for the other coding.

    A `proportional` parameter whose formula has only slopes gets no intercept by person either.
    """
    person = split(frame, subject).codes
    ids = id_column(frame, subject)
    tag = "all" if correlate == "all" else ""
    completed = []
    for formula in formulas:
        if formula.parameter in varied and not formula.says_what_varies(subject, ids):
            changes = frame[list(formula.variables)].groupby(person).nunique().max() > 1
            changing = set(changes.index[changes])
            is_proportional = formula.parameter in proportional
            effects = _within(formula, frame, changing, is_proportional, keeps_intercept)
            if effects is not None:
                term = GroupTerm(effects, subject, correlate != "none", tag)
                formula = replace(formula, groups=(term, *formula.groups))
        completed.append(formula)
    return completed


def id_column(frame: pd.DataFrame, subject: Sequence[str]) -> str:
    """Of several columns that name a person, such as a study and an id: the id."""
    return max(subject, key=lambda name: frame[name].nunique())


def _within(
    formula: Formula,
    frame: pd.DataFrame,
    changing: set[str],
    is_proportional: bool,
    keeps_intercept: bool,
) -> Formula | None:
    """The terms without offsets, and without any factor that is constant within each person."""

    def are_factors(components: Sequence[Any]) -> bool:
        used = {name for x in components for name in x.var_names if name in formula.variables}
        return all(is_factor(frame[name], name in formula.factors) for name in used)

    described = formulae.model_description(formula.terms).common_terms
    terms = [getattr(x, "components", ()) for x in described if x.name not in formula.offsets]
    only_slopes = is_proportional and not any(are_factors(term) for term in terms)
    written = calls_as_written(formula)
    kept = {}
    for term in terms:
        components = [
            x for x in term if x.var_names & changing or (only_slopes and not are_factors([x]))
        ]
        if components:
            kept[":".join(written.get(x.name, f"`{x.name}`") for x in components)] = components
    if only_slopes and not kept:
        return None
    has_levels = any(are_factors(components) for components in kept.values())
    intercept = "0" if only_slopes or (has_levels and not keeps_intercept) else "1"
    return parse(f"{formula.parameter} ~ {' + '.join([intercept, *kept])}")

"""The group effects that `subject=` stands for: everything that can vary by person does."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import formulae
import pandas as pd

from jaxbeh.data.groups import split
from jaxbeh.design.formula import Formula, GroupTerm, parse
from jaxbeh.design.matrix import is_factor


def by_person(
    formulas: Sequence[Formula],
    varied: Collection[str],
    frame: pd.DataFrame,
    subject: tuple[str, ...],
    correlate: str,
) -> list[Formula]:
    """Add a group term to the `varied` parameters' formulas, unless one is by person already."""
    person, result = split(frame, subject).codes, []
    for formula in formulas:
        stated = any(set(term.by) <= set(subject) for term in formula.groups)
        if formula.parameter in varied and not stated:
            changes = frame[list(formula.variables)].groupby(person).nunique().max() > 1
            effects = _within(formula, frame, set(changes.index[changes]))
            term = GroupTerm(effects, subject, correlate != "none", "all" * (correlate == "all"))
            formula = replace(formula, groups=(term, *formula.groups))
        result.append(formula)
    return result


def _within(formula: Formula, frame: pd.DataFrame, changing: set[str]) -> Formula:
    """The terms without any factor that is constant within each person.

    The first factor gets an effect for each level. Those correlate far less than an intercept and a
    difference from it do, and their priors do not depend on which level is the reference.
    """

    def text(part: Any) -> str:
        if part.name in formula.variables:
            return f"`{part.name}`"
        # In the text of a call, formulae has dropped the backticks.
        quoted = sorted(
            (x for x in formula.variables if not x.isidentifier()), key=len, reverse=True
        )
        if not quoted:
            return part.name
        return re.sub("|".join(map(re.escape, quoted)), r"`\g<0>`", part.name)

    terms: dict[str, bool] = {}
    for term in formulae.model_description(formula.terms).common_terms:
        parts = [x for x in getattr(term, "components", ()) if x.var_names & changing]
        used = {name for x in parts for name in x.var_names & set(formula.variables)}
        if parts:
            factors = (is_factor(frame[name], name in formula.factors) for name in used)
            terms[":".join(map(text, parts))] = all(factors)
    intercept = "0" if any(terms.values()) else "1"
    return parse(f"{formula.parameter} ~ {' + '.join([intercept, *terms])}")

"""The effects that `subject` stood for in stored format 1, as terms of the formulas."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.data.groups import split
from jaxbeh.design import matrix
from jaxbeh.design.coefficients import null_space
from jaxbeh.design.formula import Formula, GroupTerm, parse
from jaxbeh.design.shorthand import id_column

# These were common to everyone, even with a predictor.
_COMMON = {
    "RDM": ("contaminant",),
    "LBA": ("sv", "contaminant"),
    "Wiener": ("sv", "contaminant"),
    "SDT": ("sigma_s",),
    "Mixture": ("sd",),
}
# Their other parameters always had an intercept by person, and nothing more unless it was written.
_WITH_INTERCEPTS = ("SDT", "Mixture")


def with_effects_spelled_out(
    header: Mapping[str, Any], arguments: dict[str, Any], tables: Mapping[str, pd.DataFrame]
) -> dict[str, Any]:
    subject = names(arguments.get("subject"))
    data = tables["data"]
    if not subject or not _has_effects(header, data, subject):
        return arguments
    common = _COMMON.get(header["model"], ())
    texts = list(arguments["formulas"])
    if header["by"]:  # A contrast between the groups needs a word on these too.
        estimated = {_kind(name) for name in tables["summary"]["parameter"]}
        written = {parse(text).parameter for text in texts}
        texts += [f"{name} ~ 1" for name in common if name in estimated - written]
    ids = id_column(data, subject)
    formulas = []
    for text in texts:
        formula = parse(text)
        is_unstated = not formula.says_what_varies(subject, ids)
        if _kind(formula.parameter) in common:
            had_no_effect = is_unstated
        elif header["model"] in _WITH_INTERCEPTS:
            had_no_effect = False
            if formula.parameter not in arguments["fixed"]:
                formula = _with_intercept(formula, subject, data)
        else:  # A term by the study alone was taken to be by person.
            had_no_effect = is_unstated and any(set(x.by) <= set(subject) for x in formula.groups)
        if had_no_effect:
            formula = replace(formula, common_to=(subject,))
        formulas.append(text if formula == parse(text) else str(formula))
    return {**arguments, "formulas": formulas}


def _has_effects(header: Mapping[str, Any], data: pd.DataFrame, subject: Sequence[str]) -> bool:
    if header["model"] != "Mixture":
        return True
    by = header["by"]
    has_several = len(split(data, names([*by, *subject]))) > len(split(data, by))
    return header["method"] == "nuts" and has_several


def _kind(parameter: str) -> str:
    """`sd` for a mixture's `sd[1]`."""
    return parameter.partition("[")[0]


def _with_intercept(formula: Formula, subject: tuple[str, ...], data: pd.DataFrame) -> Formula:
    """Unless some sum of its effects by person is the same on every row already."""
    if not formula.variables and not formula.groups:
        return formula
    ids = id_column(data, subject)
    terms = [x for x in formula.groups if ids in x.by and set(x.by) <= set(subject)]
    built = [matrix.build(term.effects, data, len(data)) for term in terms]
    columns = np.hstack([np.ones((len(data), 1)), *(x.values[x.index[:, 0]] for x in built)])
    scaled = columns / np.abs(columns).max(0).clip(1e-300)
    if np.abs(null_space(scaled)[0]).sum() > 1e-6:
        return formula
    intercept = GroupTerm(Formula(formula.parameter, "1"), subject, True)
    return replace(formula, groups=(intercept, *formula.groups))

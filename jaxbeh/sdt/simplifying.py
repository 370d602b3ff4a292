"""The simpler model that one observer's data call for."""

from dataclasses import replace
from typing import Any

from jaxbeh.core.model import Model
from jaxbeh.core.request import Request
from jaxbeh.data.groups import split
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, ModelError, listing
from jaxbeh.sdt.repeats import with_repeats_settled

_IDENTIFYING = "ratings, or conditions that change c and not d"


def simplified(model: Model, table: Table, request: Request) -> tuple[Model, Table]:
    if model.subject:
        model, table = _without_population(model, table, request)
    table = with_repeats_settled(model, table, request)
    if not model.subject:
        model, table = _with_equal_variances(model, table)
    return model, table


def _changed(model: Model, **options: Any) -> Model:
    return type(model).from_plain(model.to_plain() | options)


def _without_population(model: Model, table: Table, request: Request) -> tuple[Model, Table]:
    """If no fit has more than one person."""
    by = request.by
    subject = list(model.subject)
    is_absent = subject == ["subject"] and bool(table.frame["subject"].isna().all())
    has_group_terms = any(formula.groups for formula in model.formulas)
    if is_absent:
        if has_group_terms or "subject" in (*by, *model.predictors):
            others = listing(table.frame.columns.drop("subject"), most=30)
            raise DataError(
                f"The data have no column 'subject', or it is empty. They have {others}."
            )
        table = replace(table, frame=table.frame.drop(columns="subject"))
    else:
        named = table.frame.dropna(subset=[*by, *subject])
        has_several = len(split(named, [*by, *subject])) > len(split(named, by))
        if has_several or has_group_terms:
            return model, table
        table = table.drop_gaps(subject)
    observer = _changed(model, subject=None)
    reason = "There is no column 'subject'" if is_absent else "Each fit has one person"
    return observer, table.note(f"{reason}, so the model is that of a single observer.")


def _with_equal_variances(model: Model, table: Table) -> tuple[Model, Table]:
    """If nothing that one observer did could show `sigma_s`, and the user says nothing of it."""
    d, c, sigma_s = model.formulas
    has_ratings = model.confidence or (
        model.rating and len(model.ratings or table.frame[model.rating].dropna().unique()) > 2
    )
    moves_only_c = set(c.variables) - {*d.variables, *sigma_s.variables}
    is_stated = any(name.startswith("sigma_s") for name in (*model.fixed, *model.priors))
    if has_ratings or moves_only_c or is_stated:
        return model, table
    if sigma_s.variables:
        raise ModelError(
            f"One observer's yes and no cannot show '{sigma_s}'. That takes {_IDENTIFYING}. Take "
            "the formula out."
        )
    return _changed(model, variance="equal"), table.note(
        "One observer's yes and no cannot show sigma_s, so it is held at 1 and d is the usual d'. "
        f"To estimate it takes {_IDENTIFYING}."
    )

"""People are never run together unasked. This is the one rule for that, whatever the model."""

import re
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.core.model import Model
from jaxbeh.core.request import Request
from jaxbeh.data.people import Name, Sign, is_between, kind_of, sign_of_people, trait_that_differs
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError

POOLED = re.compile(r"Pooled the trials (over the values of .*), as asked\..*")
_TO_POOL = "If the trials are one person's, or are to be fitted as such, give pool=True."


def settled_people(
    model: Model, request: Request, read: Callable[[Model, Request], Table], *, takes_by: bool
) -> tuple[Model, Request, Table]:
    """With any column that surely holds people in `by` or as `subject`. A doubt is a question."""
    table = read(model, request)
    if request.is_simulated:
        return model, request, table
    while sign := _sign(model, request, table.frame):
        name = sign.column
        if request.pool:
            return model, request, table.note(_on_pooling(name))
        if name is None or not sign.is_sure:
            raise _question(model, request, sign, takes_by=takes_by)
        if model.takes_any_people(request.method):
            model = model.from_plain(model.to_plain() | {"subject": name})
            note = f"Took {name!r} as the people."
        else:
            _require_fit_of_each(model, request, table.frame, sign, takes_by=takes_by)
            request = replace(request, by=(name, *request.by))
            note = _on_fitting_apart(model, name)
        table = read(model, request).note(note)
    if not request.pool:
        _require_one_person_to_a_label(model, request, table.frame)
    return model, request, table


def _sign(model: Model, request: Request, frame: pd.DataFrame) -> Sign | None:
    needed = model.response.columns()
    of_people = [x for x in model.predictors if kind_of(x) in (Name.PEOPLE, Name.LIKELY)]
    if model.dynamics:  # A run would go on from one person to the next, whatever the formulas.
        in_model = [*model.people, *model.dynamics.run]
    else:
        in_model = [*model.grouping_columns, *of_people]
    used = [*model.response.roles.values(), *needed.labels, *needed.others, *model.trial_columns]
    used += [name for name in model.predictors if name not in of_people]
    has_outcome = frame[list(model.response.outcomes)].notna().any(axis=1).to_numpy()
    return sign_of_people(
        frame if has_outcome.all() else frame[has_outcome],
        [name for name in names([*request.by, *in_model]) if frame[name].notna().any()],
        used,
        model.predictors,
        are_named=any(frame[name].notna().any() for name in model.subject),
        are_trials=not needed.are_counts,
        are_numbered=bool(model.trial_columns),
    )


def _require_one_person_to_a_label(model: Model, request: Request, frame: pd.DataFrame) -> None:
    """Many labs number their people from 1 in each group or experiment."""
    in_model = [name for name in model.people if frame[name].notna().any()]
    people = [
        name
        for name in names([*in_model, *request.by])
        if name in model.subject or kind_of(name) in (Name.PEOPLE, Name.ANIMALS, Name.LIKELY)
    ]
    if not people:
        return
    if trait := trait_that_differs(frame, names([*request.by, *in_model])):
        if model.subject and in_model:
            remedy = f"name both columns in `subject`, as in {[trait, *model.subject]}"
        elif in_model:
            remedy = f"name people in the formulas as {trait}:{people[-1]}"
        else:
            remedy = f"add {trait!r} to `by`"
        raise DataError(
            f"One {people[-1]!r} has several values of {trait!r}, so a label may stand for several "
            f"people. If it does, {remedy}. If each label is one person, give pool=True."
        )


def _takes_subject(model: Model) -> bool:
    return "subject" in model.arguments(model.likelihood)


def _require_fit_of_each(
    model: Model, request: Request, frame: pd.DataFrame, sign: Sign, *, takes_by: bool
) -> None:
    """Ask, where fitting the people apart would not answer what the user has asked."""
    if not takes_by:
        raise _question(model, request, sign, takes_by=False)
    if not _takes_subject(model):  # Then there is no other way to fit them.
        return
    if model.grouping_columns and not model.subject:
        said = f"{sign.said}, and none of the model's group effects is theirs"
        raise _question(model, request, sign._replace(said=said), takes_by=True)
    people = str(sign.column)
    for name in model.predictors:
        if is_between(frame, name, people):
            raise DataError(
                f"{sign.said}, each with only one value of {name!r}, so no person's own fit can "
                f"show its effect. For a model of the population, give subject={people!r}. Or take "
                f"{name!r} out of the formulas, and compare the people's fits with `contrast`. "
                f"{_TO_POOL}"
            )
    for name in request.by:
        if is_between(frame, name, people):
            said = f"{sign.said}, several to a value of {name!r}"
            raise _question(model, request, sign._replace(said=said), takes_by=True)


def _on_pooling(name: str | None) -> str:
    if name is None:
        return "Took all the trials as one person's, as asked."
    return (
        f"Pooled the trials over the values of {name!r}, as asked. The estimates and intervals "
        "take them as one person's."
    )


def _on_fitting_apart(model: Model, name: str) -> str:
    population = f" For the population, give subject={name!r}." if _takes_subject(model) else ""
    return (
        f"Each value of {name!r} was fitted apart, since it names people.{population} For one fit "
        "to all their trials, give pool=True."
    )


def _question(model: Model, request: Request, sign: Sign, *, takes_by: bool) -> DataError:
    name = sign.column
    ways = []
    if not takes_by:
        ways.append("To use one person's trials, choose them with `where`.")
    elif name is None:
        ways.append("To fit each apart, add a column of people and name it in `by`.")
    elif request.by:
        ways.append(f"To fit each apart, add {name!r} to `by`.")
    else:
        ways.append(f"To fit each apart, give by={name!r}.")
    if name and _takes_subject(model):
        ways.append(f"For a model of the population, give subject={name!r}.")
    return DataError(" ".join([f"{sign.said}.", *ways, _TO_POOL]))

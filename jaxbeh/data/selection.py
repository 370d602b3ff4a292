"""`where`: the rows that it keeps, and how a message writes it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from jaxbeh import shell
from jaxbeh.arguments import fold_name
from jaxbeh.data import labels
from jaxbeh.data.numbers import GAPS
from jaxbeh.data.table import Table
from jaxbeh.data.wanted import Wanted
from jaxbeh.errors import DataError, listing, quote, suggest

NOT = "not"


def listed(choice: Any) -> tuple[list[Any], bool]:
    """The values of one column's entry in `where`, and whether they are the ones to leave out."""
    if isinstance(choice, Mapping):
        if list(choice) != [NOT]:
            raise DataError(
                f"To leave values out in `where`, write {{'not': [...]}}, not {choice}."
            )
        return listed(choice[NOT])[0], True
    return list(choice) if pd.api.types.is_list_like(choice) else [choice], False


def select(table: Table, column: str) -> Table:
    """Keep the rows that `where` chooses in one column."""
    choice = table.wanted.where[column]
    values, is_negated = listed(choice)
    cells = table.frame[column]
    spellings = defaultdict(list)
    for label in cells.dropna().unique().tolist():
        spellings[labels.folded(label)].append(label)
    stated = set(map(labels.text, values))
    matching = []
    for value in values:
        key = labels.folded(value)
        if _is_gap(value):
            matching += GAPS
        elif key in spellings:
            matching += _meant(table, column, value, spellings[key], stated)
        elif key not in map(labels.folded, table.passed_over):
            available = suggest(value, (x for x in cells.dropna().unique() if x != ""))
            raise DataError(f"No row has {quote(value)} in {column!r}. {available}")
    matched = cells.astype(object).isin(matching).to_numpy()
    if any(map(_is_gap, values)):
        matched = matched | cells.isna().to_numpy()
    return table.drop(matched if is_negated else ~matched, reason(column, choice))


def _is_gap(value: Any) -> bool:
    return bool(pd.isna(value) or value == "")


def _meant(
    table: Table, column: str, value: Any, spellings: list[Any], stated: set[str]
) -> list[Any]:
    """Those `spellings` that are `value`. `stated` are all that `where` lists."""
    exact = [label for label in spellings if labels.text(label) == labels.text(value)]
    if exact and len(str(value)) < 3 and str(value).isalpha():  # Case may be all that differs.
        return exact
    others = [label for label in spellings if labels.text(label) not in stated]
    usual = exact or others[:1]
    return usual + [label for label in others if labels.is_same(table, column, usual[0], label)]


def reason(column: str, choice: Any) -> str:
    values, is_negated = listed(choice)
    return f"whose {column!r} is {'' if is_negated else 'not '}{either(values)}"


def either(values: Iterable[Any]) -> str:
    shown = ["empty" if _is_gap(value) else quote(value) for value in values]
    return listing(shown, quoted=False, last="or")


def excludes(wanted: Wanted, known: Mapping[str, str]) -> str | None:
    """Why `where` leaves out a whole file or sheet, of which these labels are `known`."""
    for column, choice in wanted.where.items():
        if (label := known.get(fold_name(column))) is not None:
            values, is_negated = listed(choice)
            compare = str if is_negated else labels.folded
            if (compare(label) in map(compare, values)) == is_negated:
                return reason(column, choice)
    return None


def flags(where: Mapping[str, Any]) -> str:
    arguments = []
    for column, choice in where.items():
        values, is_negated = listed(choice)
        for value in values:
            arguments += ["--where", f"{column}{'!=' if is_negated else '='}{labels.text(value)}"]
    return shell.for_user(arguments)


def leaving_out(wanted: Wanted, column: str, labels: Sequence[str]) -> str:
    """The user's `where`, changed to leave out these files or sheets too."""
    where = dict(wanted.where)
    key = next((name for name in where if fold_name(name) == column), column)
    values, is_negated = listed(where.get(key, {NOT: []}))
    where[key] = {NOT: [*values, *labels]} if is_negated else [x for x in values if x not in labels]
    return phrase(where)


def phrase(where: Mapping[str, Any]) -> str:
    """The option, as Python and as flags."""
    return f"where={dict(where)} ({flags(where)})"

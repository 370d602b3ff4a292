"""What a set of formulas reads: predictors, and the columns that name people or items."""

import re
from collections.abc import Collection, Sequence

from jaxbeh.arguments import names
from jaxbeh.design.formula import Formula

_PERSON = re.compile(r"^(sub|part|person|observer|animal|pp?n?$|p?id$|s$)", re.IGNORECASE)


def predictors(formulas: Sequence[Formula]) -> tuple[str, ...]:
    """The columns that the formulas read, apart from those that only name a group."""
    parts = (part for formula in formulas for part in formula.parts)
    return names(name for part in parts for name in part.variables)


def groupings(formulas: Sequence[Formula], subject: Sequence[str]) -> tuple[str, ...]:
    """The columns that name people, items and so on."""
    return names([*subject, *(name for by in _groups(formulas) for name in by)])


def people(formulas: Sequence[Formula], never: Collection[str] = ()) -> tuple[str, ...]:
    """The groups that are named like people, or else that have most terms."""
    candidates = [by for by in _groups(formulas) if set(by).isdisjoint(never)]

    def merit(by: tuple[str, ...]) -> tuple[bool, int]:
        return bool(_PERSON.search(by[-1])), candidates.count(by)

    return max(candidates, key=merit, default=())


def _groups(formulas: Sequence[Formula]) -> list[tuple[str, ...]]:
    """The columns after the bar of each group term."""
    return [term.by for formula in formulas for term in formula.groups]

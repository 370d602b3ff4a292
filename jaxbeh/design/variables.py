"""What a set of formulas reads: predictors, and the columns that name people or items."""

import re
from collections.abc import Collection, Sequence

from jaxbeh.arguments import names
from jaxbeh.design.formula import Formula

_PERSON = re.compile(r"^(sub|part|person|observer|animal|pp?n?$|p?id$|s$)", re.IGNORECASE)


def is_named_like_people(column: object) -> bool:
    return bool(_PERSON.search(str(column).strip()))


def predictors(formulas: Sequence[Formula]) -> tuple[str, ...]:
    """The columns that the formulas read, apart from those that only name a group."""
    return names(name for f in formulas for part in f.parts for name in part.variables)


def groupings(formulas: Sequence[Formula], subject: Sequence[str]) -> tuple[str, ...]:
    """The columns that name people, items and so on."""
    return names([*subject, *(name for f in formulas for term in f.groups for name in term.by)])


def people(formulas: Sequence[Formula], never: Collection[str] = ()) -> tuple[str, ...]:
    """The groups that are named like people, or else that have most terms."""
    terms = [term.by for f in formulas for term in f.groups if set(term.by).isdisjoint(never)]
    return max(terms, key=lambda by: (is_named_like_people(by[-1]), terms.count(by)), default=())

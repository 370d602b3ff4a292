"""A parameter's formula, checked so that it can name only columns and a few functions.

formulae is imported where it is used. It loads pandas, which a file of pure functions that also
declares a model must not.
"""

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

from jaxbeh.errors import ModelError, quote, suggest

MOST_CHARACTERS = 1000
_MOST_CROSSINGS = 10  # Each `*` doubles the number of terms.
_FACTORS = ("C", "S", "T")
_CODINGS = ("Treatment", "Sum")
_STATEFUL = ("center", "scale", "poly", "bs")
_FUNCTIONS = (*_FACTORS, *_CODINGS, *_STATEFUL, "I", "log", "exp", "sqrt", "abs")
_ALIASES = {"factor": "C", "as.factor": "C", "relevel": "C", "ln": "log", "standardize": "scale"}
_NOT_AS_IN_R = {
    "^": "Write a power as I(x ** 2), and interactions with * or :.",
    "[": (
        "It takes no list. For another reference level, write C(condition, 'level'); put "
        "backticks round a column name with symbols."
    ),
}
_NAME = r"(?:`[^`]+`|[^\W\d][\w.]*)"


class GroupTerm(NamedTuple):
    """`(effects | by)`, or with `||` if they are not correlated.

    As in brms, the effects of all terms `(effects |tag| by)` with one tag are correlated.
    """

    effects: "Formula"
    by: tuple[str, ...]
    correlated: bool
    tag: str = ""

    def __str__(self) -> str:
        by = ":".join(map(spelled, self.by))
        bar = f"|{self.tag}|" if self.tag or not self.correlated else "|"
        return f"({self.effects.terms} {bar} {by})"


@dataclass(frozen=True)
class Formula:
    """Everything but `groups` describes the terms that are common to all groups."""

    parameter: str
    terms: str
    variables: tuple[str, ...] = ()
    factors: frozenset[str] = frozenset()  # Variables that C, S or T make categorical.
    stateful: bool = False  # Whether a term depends on all the trials, as center(x) does.
    groups: tuple[GroupTerm, ...] = ()

    def __str__(self) -> str:
        return " + ".join([f"{self.parameter} ~ {self.terms}", *map(str, self.groups)])

    @property
    def has_intercept(self) -> bool:
        return not {"0", "-1"} & {term.replace(" ", "") for term in _summands(self.terms)}

    @property
    def parts(self) -> tuple["Formula", ...]:
        """This formula, and that of each group term's effects."""
        return self, *(term.effects for term in self.groups)


def spelled(column: str) -> str:
    """As a formula must name it."""
    return column if column.isidentifier() else f"`{column}`"


def formula_text(text: Any) -> str:
    if isinstance(text, list | tuple):
        raise ModelError(
            "Give each formula as an argument of its own. For a list, write *formulas."
        )
    if not isinstance(text, str) or not _has_two_sides(text):
        raise ModelError(f"{quote(text)} is not a formula. Write one like 'k ~ condition'.")
    return text


def parse(text: str) -> Formula:
    """Read `parameter ~ terms`."""
    parameter, terms = (side.strip() for side in formula_text(text).split("~", 1))
    if len(text) > MOST_CHARACTERS or _blanked(terms).count("*") > _MOST_CROSSINGS:
        raise ModelError(
            f"The formula {quote(text)} is over the limit of {MOST_CHARACTERS} characters "
            f"and {_MOST_CROSSINGS} `*`."
        )
    common, groups = [], []
    for term in _summands(terms):
        # Quoted text may hold anything, so look for the bar with it blanked out.
        bar = re.search(r"\|(\s*\w*\s*\|)?", _blanked(term))
        if bar is None:
            common.append(term)
            continue
        by = term[bar.end() : -1].strip()
        if term[0] + term[-1] != "()" or not re.fullmatch(rf"{_NAME}(\s*[:/]\s*{_NAME})*", by):
            raise ModelError(
                f"Cannot read the group effect {quote(term)}. Add it to the other terms, in "
                "brackets of its own, as in 'condition + (1 | item)'."
            )
        effects = _parse_terms(text, parameter, term[1 : bar.start()].strip())
        found = list(re.finditer(_NAME, by))
        names = tuple(name[0].strip("`") for name in found)
        # `a/b` is `a` and `a:b`.
        ends = [i for i, x in enumerate(found, 1) if not by[x.end() :].lstrip().startswith(":")]
        tag = bar[0].strip("| ")
        groups += [GroupTerm(effects, names[:end], bar[0] == "|" or bool(tag), tag) for end in ends]
    terms = " + ".join(common or ["1"]).replace("+ -", "-") if groups else terms
    return replace(_parse_terms(text, parameter, terms), groups=tuple(groups))


def description(terms: str) -> Any:
    """What formulae makes of some terms, ready to be evaluated."""
    import formulae

    described = formulae.model_description(terms)
    # It codes terms in the order given, and fails if `a:b` comes before `b`.
    described.common_terms.sort(key=lambda term: len(getattr(term, "components", ())))
    for term in described.common_terms:
        for part in getattr(term, "components", ()):
            if hasattr(part, "call"):
                _take_reference(part.call)
            elif term.name == "Intercept":  # A column, whose term would replace the constant's.
                term.name = "Intercept_"
    return described


def _take_reference(call: Any) -> None:
    """`C(x, 'b')` and `C(x, ref='b')` are `T(x, 'b')`, under the name that the user wrote."""
    from formulae.terms.call_resolver import LazyValue

    if "reference" in call.kwargs and call.callee in ("C", "T"):
        call.kwargs["ref"] = call.kwargs.pop("reference")
    is_level = len(call.args) > 1 and isinstance(call.args[1], LazyValue)
    if call.callee == "C" and (is_level or "ref" in call.kwargs):
        call.callee = "T"


def _has_two_sides(text: str) -> bool:
    terms = text.partition("~")[2]
    return bool(terms.strip()) and "~" not in _blanked(terms)


def _blanked(terms: str) -> str:
    return re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", lambda found: "_" * len(found[0]), terms)


def _summands(terms: str) -> list[str]:
    """Split at each `+`, and before each `-`, that is outside all brackets."""
    depth, cuts = 0, [0]
    for i, character in enumerate(_blanked(terms)):
        depth += (character == "(") - (character == ")")
        if depth == 0 and character in "+-" and i:
            cuts.append(i)
    return [terms[a:b].removeprefix("+").strip() for a, b in pairwise([*cuts, len(terms)])]


def _parse_terms(text: str, parameter: str, terms: str) -> Formula:
    import formulae
    from formulae.scanner import Scanner

    unreadable = ModelError(
        f"Cannot read the formula {quote(text)}. Join terms with +, : or *, and put backticks "
        "round a column name with spaces or symbols."
    )
    for symbol, advice in _NOT_AS_IN_R.items():
        if symbol in _blanked(terms):
            raise ModelError(f"Cannot read the formula {quote(text)}. {advice}")
    try:
        tokens = Scanner(terms).scan(add_intercept=False)
    except Exception as error:  # formulae raises many unrelated types.
        raise unreadable from error
    words = ["", "", *(token.lexeme for token in tokens)]
    if "|" in words:
        raise unreadable
    variables: dict[str, None] = {}
    factors = set()
    for i, token in enumerate(tokens[:-1]):
        caller, before, word, after = words[i : i + 4]
        is_operand = token.kind in ("IDENTIFIER", "BQNAME", "NUMBER", "STRING", "RIGHT_PAREN")
        if word in "[]" or (is_operand and re.match(r"[\w`'\"]", after)):
            raise unreadable
        if word == "**" and (not re.fullmatch(r"\d(\.\d+)?", after) or words.count("**") > 3):
            raise ModelError(f"{quote(text)} may have up to three powers, each a number under 10.")
        if token.kind not in ("IDENTIFIER", "BQNAME") or after == "=":
            continue
        if after == "(" and word not in _FUNCTIONS:
            nearest = suggest(_ALIASES.get(word, word), _FUNCTIONS)
            raise ModelError(f"{quote(text)} cannot call {quote(word)}. {nearest}")
        is_coding = word in _CODINGS and before in (",", "=")
        if after != "(" and not is_coding:
            variables[word.strip("`")] = None
            if before == "(" and caller in _FACTORS:
                factors.add(word.strip("`"))
    try:
        described = formulae.model_description(terms).common_terms
    except Exception as error:
        raise unreadable from error
    if not described:
        raise ModelError(f"{quote(text)} has no terms. To hold {parameter} constant, use `fixed`.")
    stateful = any(word in _STATEFUL and after == "(" for word, after in pairwise(words))
    return Formula(parameter, terms, tuple(variables), frozenset(factors), stateful)

"""A parameter's formula, checked so that it can name only columns and a few functions.

formulae is imported where it is used. It loads pandas, which a file of pure functions that also
declares a model must not.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

from jaxbeh.errors import ModelError, quote, suggest

MOST_CHARACTERS = 1000
_MOST_CROSSINGS = 10  # Each `*` doubles the number of terms.
_FACTORS = ("C", "S", "T")
_CODINGS = ("Treatment", "Sum")
_STATEFUL = ("center", "scale", "poly", "bs")
_FUNCTIONS = (*_FACTORS, *_CODINGS, *_STATEFUL, "I", "log", "exp", "sqrt", "abs", "offset")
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
        bar = "|" if self.correlated and not self.tag else f"|{self.tag}|"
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
    offsets: tuple[str, ...] = ()  # The terms `offset(x)`, whose coefficients are held at 1.
    common_to: tuple[tuple[str, ...], ...] = ()  # The `by` of each term `(0 | by)`: no effect.

    def __str__(self) -> str:
        without_effects = (f"(0 | {':'.join(map(spelled, by))})" for by in self.common_to)
        terms = [self.terms, *map(str, self.groups), *without_effects]
        return f"{self.parameter} ~ {' + '.join(terms)}"

    @property
    def has_intercept(self) -> bool:
        return not {"0", "-1"} & {term.replace(" ", "") for term in _summands(self.terms)}

    @property
    def parts(self) -> tuple["Formula", ...]:
        """This formula, and that of each group term's effects."""
        return self, *(term.effects for term in self.groups)

    def says_what_varies(self, subject: Collection[str], person: str) -> bool:
        """Whether it has a term by person. Of the `subject` columns, `person` has the ids."""
        groupings = [*(term.by for term in self.groups), *self.common_to]
        return any(person in by and set(by) <= set(subject) for by in groupings)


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
    common = []
    groups = []
    common_to = []
    for term in _summands(terms):
        bar = re.search(r"\|(\s*\w*\s*\|)?", _blanked(term))
        if bar is None:
            common.append(term)
        elif term[1 : bar.start()].strip() == "0":
            common_to += _groupings(term, bar)
        else:
            groups += _group_terms(text, parameter, term, bar)
    if groups or common_to:
        terms = " + ".join(common or ["1"]).replace("+ -", "-")
    formula = _parse_terms(text, parameter, terms)
    return replace(formula, groups=tuple(groups), common_to=tuple(common_to))


def _groupings(term: str, bar: re.Match[str]) -> list[tuple[str, ...]]:
    """The columns after a term's bar. `a/b` is two groupings: by `a`, and by `a:b`."""
    by = term[bar.end() : -1].strip()
    if term[0] + term[-1] != "()" or not re.fullmatch(rf"{_NAME}(\s*[:/]\s*{_NAME})*", by):
        raise ModelError(
            f"Cannot read the group effect {quote(term)}. Add it to the other terms, in "
            "brackets of its own, as in 'condition + (1 | item)'."
        )
    columns = []
    groupings = []
    for name in re.finditer(_NAME, by):
        columns.append(name[0].strip("`"))
        if not by[name.end() :].lstrip().startswith(":"):
            groupings.append(tuple(columns))
    return groupings


def _group_terms(text: str, parameter: str, term: str, bar: re.Match[str]) -> list[GroupTerm]:
    """What one term with a bar stands for."""
    groupings = _groupings(term, bar)
    effects = _parse_terms(text, parameter, term[1 : bar.start()].strip())
    if effects.offsets:
        raise ModelError(
            f"In {quote(text)}, an offset is inside a group effect. It has no coefficient that "
            "could vary, so add it to the other terms, as in 'offset(x) + (1 | item)'."
        )
    tag = bar[0].strip("| ")
    correlated = bar[0] == "|" or bool(tag)
    return [GroupTerm(effects, by, correlated, tag) for by in groupings]


def description(terms: str) -> Any:
    """What formulae makes of some terms, ready to be evaluated."""
    import formulae

    described = formulae.model_description(terms)
    # It codes terms in the order given, and fails if `a:b` comes before `b`.
    described.common_terms.sort(key=lambda term: len(getattr(term, "components", ())))
    for term in described.common_terms:
        for part in getattr(term, "components", ()):
            if _is_offset(part):
                part.call.callee = "I"  # A column like any other, under the name that it has.
            elif hasattr(part, "call"):
                _take_reference(part.call)
            elif term.name == "Intercept":  # A column, whose term would replace the constant's.
                term.name = "Intercept_"
    return described


def calls_as_written(formula: Formula) -> dict[str, str]:
    """The text of each outermost call, under formulae's name for it.

    That name has lost any backticks and inner brackets, and so may mean something else.
    """
    import formulae

    blanked = _blanked(formula.terms)
    calls = {}
    end = 0
    for opening in re.finditer(r"[\w.]+\s*\(", blanked):
        if opening.start() < end:
            continue
        end = opening.end()
        while blanked.count("(", opening.start(), end) > blanked.count(")", opening.start(), end):
            end = blanked.index(")", end) + 1
        text = formula.terms[opening.start() : end]
        (term,) = formulae.model_description(f"0 + {text}").common_terms
        calls[term.name] = text
    return calls


def _is_offset(component: Any) -> bool:
    return hasattr(component, "call") and component.call.callee == "offset"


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
    """Quoted text may hold anything, so symbols are looked for with it blanked out."""
    return re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", lambda quoted: "_" * len(quoted[0]), terms)


def _summands(terms: str) -> list[str]:
    """Split at each `+`, and before each `-`, that is outside all brackets."""
    depth = 0
    cuts = [0]
    for i, character in enumerate(_blanked(terms)):
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        elif character in "+-" and depth == 0 and i > 0:
            cuts.append(i)
    cuts.append(len(terms))
    return [terms[start:end].removeprefix("+").strip() for start, end in pairwise(cuts)]


def _parse_terms(text: str, parameter: str, terms: str) -> Formula:
    """Terms with no group effects. `text` is the whole formula, for messages."""
    import formulae
    from formulae.scanner import Scanner

    for symbol, advice in _NOT_AS_IN_R.items():
        if symbol in _blanked(terms):
            raise ModelError(f"Cannot read the formula {quote(text)}. {advice}")
    try:
        tokens = Scanner(terms).scan(add_intercept=False)
    except Exception as error:  # formulae raises many unrelated types.
        raise _unreadable(text) from error
    variables, factors, calls = _names_in(text, tokens)
    try:
        described = formulae.model_description(terms).common_terms
    except Exception as error:
        raise _unreadable(text) from error
    if not described:
        raise ModelError(f"{quote(text)} has no terms. To hold {parameter} constant, use `fixed`.")
    return Formula(
        parameter,
        terms,
        tuple(dict.fromkeys(variables)),
        frozenset(factors),
        stateful=any(name in _STATEFUL for name in calls),
        offsets=_offsets(text, described, calls.count("offset"), variables),
    )


def _names_in(text: str, tokens: Sequence[Any]) -> tuple[list[str], list[str], list[str]]:
    """The variables, those of them that are made factors, and the functions that are called."""
    words = ["", "", *(token.lexeme for token in tokens)]
    if "|" in words:
        raise _unreadable(text)
    variables = []
    factors = []
    calls = []
    for i, token in enumerate(tokens[:-1]):
        caller, before, word, after = words[i : i + 4]
        is_operand = token.kind in ("IDENTIFIER", "BQNAME", "NUMBER", "STRING", "RIGHT_PAREN")
        if word in "[]" or (is_operand and re.match(r"[\w`'\"]", after)):
            raise _unreadable(text)
        if word == "**" and (not re.fullmatch(r"\d(\.\d+)?", after) or words.count("**") > 3):
            raise ModelError(f"{quote(text)} may have up to three powers, each a number under 10.")
        if token.kind not in ("IDENTIFIER", "BQNAME") or after == "=":
            continue
        is_coding = word in _CODINGS and before in (",", "=")
        if after == "(":
            if word not in _FUNCTIONS:
                nearest = suggest(_ALIASES.get(word, word), _FUNCTIONS)
                raise ModelError(f"{quote(text)} cannot call {quote(word)}. {nearest}")
            calls.append(word)
        elif not is_coding:
            variables.append(word.strip("`"))
            if before == "(" and caller in _FACTORS:
                factors.append(word.strip("`"))
    return variables, factors, calls


def _offsets(
    text: str, described: Sequence[Any], written: int, variables: Collection[str]
) -> tuple[str, ...]:
    """The names of the terms that are offsets, of which the text has as many as are `written`."""
    terms = [term for term in described if any(map(_is_offset, getattr(term, "components", ())))]
    if len(terms) != written or any(len(term.components) > 1 for term in terms):
        raise ModelError(
            f"In {quote(text)}, an offset must be added once, as a term of its own. It cannot be "
            "subtracted, or be inside an interaction or a function. Do the arithmetic inside it, "
            "as in offset(-x * y)."
        )
    for term in terms:
        call = term.components[0].call
        if len(call.args) != 1 or call.kwargs or term.var_names.isdisjoint(variables):
            raise ModelError(
                f"In {quote(text)}, an offset takes one column, or one expression of columns, as "
                "in offset(log(x)). To hold a coefficient at a number, use `fixed`."
            )
    return tuple(term.name for term in terms)


def _unreadable(text: str) -> ModelError:
    return ModelError(
        f"Cannot read the formula {quote(text)}. Join terms with +, : or *, and put backticks "
        "round a column name with spaces or symbols."
    )

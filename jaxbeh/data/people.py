"""The signs that some rows are those of several people, whom the user has not named."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.data import numbers
from jaxbeh.data.labels import LEAST_LEVEL, text

Codes = Int[np.ndarray, " rows"]


class Name(IntEnum):
    """What a column's name says of it, from the surest sign of people to the faintest."""

    PEOPLE = 0
    ANIMALS = 1  # Or the stimuli, in an experiment on people.
    LIKELY = 2
    FILES = 3
    POSSIBLE = 4


# These match a name without its case, accents, spaces and punctuation.
_NUMBER = r"(ids?|idx|index|ind|n|nr|no|nb|num|number|nummer|numero|code)"
_LABEL = rf"({_NUMBER}|name|label|key|initials|identifier|uid|uuid|(public|private|external)id)"
_PERSON = (
    "subject|subj|sbj|participant|particip|ppt|ptp|ptcpt|ppant|pp[nt]|respondent|testee|examinee|volunteer"
    "|versuchsperson|vpn?|proband|teilnehmer|proefpersoon|deelnemer|sujet|sujeto|sujeito|soggetto"
    "|participante|partecipante|uczestnik|koehenkilo|forsoksperson|испытуемыи|участник"
    "|被试|被試|受试者|被験者|参加者"
)
_ANIMAL = (
    "animal|rat|mouse|mice|monkey|macaque|marmoset|pigeon|bird|fish|bee|fly|dog|ferret|observer"
)
_ONLY_WITH_NUMBER = "sub|pp|worker|user|patient|learner|student|child|infant|sona|mturk"
_NAMES = {
    Name.PEOPLE: rf"(id|code|expinfo|script|url)?({_PERSON})s?{_LABEL}?"
    rf"|({_ONLY_WITH_NUMBER}){_NUMBER}|pid|prolificp?id",
    Name.ANIMALS: rf"(id)?({_ANIMAL})s?{_LABEL}?",
    Name.LIKELY: rf"id|ids|idnr|idnum|idnumber|idcode|subs?|ss|su|pp|pnr|partid|pnum|pcode|snum"
    rf"|sid|uid|(person|people|individual|listener|rater|reader|player){_LABEL}?|initials"
    r"|learners?|user(name)?|worker|uniqueid|runid|assignmentid",
    Name.FILES: r"(source|log|data)?file(name)?|datafilebasename|sheet",
    Name.POSSIBLE: r"s|p|pn|sn|name|code|obs|who|part|patient|student|child|infant|uuid"
    r"|case|responseid",
}
_COUNTER = re.compile(
    rf"(n|num|count|sub)?trials?({_NUMBER}|count|counter|inblock)?"
    r"|.*this(trial|rep)?n|countlogger|counttrial(sequence|loop)"
)
_STRETCH = re.compile(
    r"(exp|n|num)?(block|blk|bloc|session|sess|ses|run|day|date|phase|stage|epoch|round|series|list"
    r"|cycle|rep|repeat|repetition|practice|task|cond|condition|game|problem|episode|visit|wave"
    rf"|procedure|running)s?({_NUMBER}|count|name|type|block|trial)?"
)
_SITTING = re.compile(rf"(block|blk|session|sess|ses|run|day)s?{_NUMBER}?")
_STRETCH_IN_A_NAME = re.compile(r"(block|session|sess?|run|day|part)[-_ ]?\d+", re.IGNORECASE)
_TRAIT = re.compile(
    rf"(subject|participant|age)?(group|sex|gender|cohort|genotype|strain|experiment|exp|study|site)"
    rf"({_NUMBER}|name)?"
)
_MOST_REPEATED = 0.25  # Of the trial numbers. Practice that is numbered apart repeats fewer.
_MOST_UNLABELLED = 0.1
_MOST_WITH_TWO_TRAITS = 0.1  # Of the people. A few may have been entered wrongly.
_LONGEST_NAME_OF_A_STRETCH = 19  # A date and a time. Longer ones are keys that a server drew.


class Sign(NamedTuple):
    """Of several people in one fit. `said` is the evidence, as a sentence without its stop."""

    column: str | None
    is_sure: bool
    said: str


def unnamed_people(
    frame: pd.DataFrame, apart: Sequence[str], named: Sequence[str] = ()
) -> str | None:
    """The column that holds, or may hold, several people among rows that are alike in `apart`.

    The columns in `named` have another meaning.
    """
    sign = sign_of_people(frame, apart, named)
    return sign.column if sign else None


def sign_of_people(
    frame: pd.DataFrame,
    apart: Sequence[str],
    used: Collection[str] = (),
    predictors: Sequence[str] = (),
    *,
    are_named: bool = False,
    are_trials: bool = True,
    are_numbered: bool = False,
) -> Sign | None:
    """The strongest sign of several people among rows that are alike in `apart`.

    Parameters
    ----------
    used, predictors
        The columns that have another meaning, and those of them that are conditions.
    are_named
        Whether `apart` holds the people, whatever its columns are called.
    are_trials
        Whether a row is a trial. Otherwise a person may have only one.
    are_numbered
        Whether the model has a column of trial numbers, and so asks about repeats by itself.
    """
    kinds = {str(name): kind for name in frame if (kind := kind_of(name)) is not None}
    if _are_from_bids(frame):
        kinds["sub"] = Name.PEOPLE
    of_apart = {kinds[name] for name in apart if name in kinds}
    free = {name: kind for name, kind in kinds.items() if name not in (*apart, *used)}
    rows = _Rows(frame, apart, predictors, LEAST_LEVEL if are_trials else 1)
    several = [name for name in free if rows.differ_in(name)]
    several.sort(key=lambda name: (free[name], -frame[name].count(), -frame[name].nunique()))
    alike = {free[name] for name in free if name not in several and _is_filled(frame[name])}

    are_named = are_named or bool(of_apart & {Name.PEOPLE, Name.ANIMALS})
    doubt = None
    if are_named:
        doubt = "differs within the people that you named"
    elif Name.PEOPLE in alike:
        doubt = "differs where another column names one person"
    for name in several:
        if free[name] == Name.PEOPLE or (free[name] == Name.ANIMALS and not doubt):
            return _by_name(rows, name, free[name], doubt)
    if are_named or Name.LIKELY in of_apart or alike & {Name.PEOPLE, Name.ANIMALS}:
        return None
    if Name.LIKELY in alike:
        several = [name for name in several if free[name] == Name.LIKELY]
    for name in several:
        if sign := _by_values(rows, name, free[name]):
            return sign
    if are_numbered or Name.LIKELY in alike:
        return None
    return _by_counter(rows, used)


def trait_that_differs(frame: pd.DataFrame, apart: Sequence[str]) -> str | None:
    """A column such as `group` of which many people have several values, as if labels were reused.

    Rows that are alike in `apart` should be one person's.
    """
    rows = _Rows(frame, apart, (), LEAST_LEVEL)
    for name in rows.names:
        if _TRAIT.fullmatch(_letters(name)) and frame[name].nunique() > 1:
            have_several = rows.column(name).groupby(rows.fits).nunique() > 1
            if have_several.mean() > _MOST_WITH_TWO_TRAITS and rows.come_in_stretches(name):
                return name
    return None


def kind_of(name: object) -> Name | None:
    letters = _letters(name)
    return next((kind for kind, words in _NAMES.items() if re.fullmatch(words, letters)), None)


def is_named_like_a_counter(name: object) -> bool:
    return bool(_COUNTER.fullmatch(_letters(name)))


def is_named_like_a_sitting(name: object) -> bool:
    """A block, a session or the like, of which one person has several."""
    return bool(_SITTING.fullmatch(_letters(name)))


def is_between(frame: pd.DataFrame, column: str, people: str) -> bool:
    """Whether the column has several values, but each person has only one of them."""
    return frame[column].nunique() > 1 and not _differs(frame[column], _codes(frame, [people]))


def _letters(name: object) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(name)).casefold()))


def _are_from_bids(frame: pd.DataFrame) -> bool:
    if "sub" not in frame or "file" not in frame:
        return False
    return all("sub-" in str(name) for name in frame["file"].unique())


def _is_filled(column: pd.Series) -> bool:
    """OpenSesame calls everyone 0 unless it is told otherwise."""
    return any(text(label) not in ("", "0") for label in column.dropna().unique())


def _codes(frame: pd.DataFrame, columns: Sequence[str]) -> Codes:
    """A number for each combination of values. A gap is a value like any other."""
    codes = np.zeros(len(frame), dtype=int)
    for name in columns:
        codes = _crossed(codes, frame[name])
    return codes


def _crossed(codes: Codes, column: pd.Series) -> Codes:
    of_column, labels = pd.factorize(column)
    return pd.factorize(codes * (len(labels) + 1) + of_column + 1)[0]


def _differs(column: pd.Series, codes: Codes) -> bool:
    """Whether any rows with one code have several values."""
    return bool(column.groupby(codes).nunique().max() > 1)


class _Rows:
    """Each fit's rows together, in their own order."""

    def __init__(
        self, frame: pd.DataFrame, apart: Sequence[str], predictors: Sequence[str], least: int
    ) -> None:
        self._frame = frame
        self._apart = apart
        self._predictors = predictors
        self.least = least  # The rows that make a person.

    @cached_property
    def _order(self) -> tuple[Int[np.ndarray, " rows"], Codes]:
        fits = _codes(self._frame, self._apart)
        order = np.argsort(fits, kind="stable")
        return order, fits[order]

    @property
    def fits(self) -> Codes:
        return self._order[1]

    @property
    def names(self) -> list[str]:
        return [name for name in map(str, self._frame) if name not in self._apart]

    def column(self, name: str) -> pd.Series:
        return self._frame[name].iloc[self._order[0]].reset_index(drop=True)

    def differ_in(self, name: str) -> bool:
        """Whether a fit has several labels in this column. Measures and flags are no labels."""
        column = self._frame[name]
        if column.nunique() < 2 or pd.api.types.infer_dtype(column) == "boolean":
            return False
        has_fractions = pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any()
        if has_fractions and kind_of(name) != Name.PEOPLE:
            return False
        return _differs(self.column(name), self.fits)

    def usual_size(self, name: str) -> float:
        """How many rows a label has."""
        sizes = self._frame[name].value_counts()
        return float(sizes[sizes > 0].median())

    def come_in_stretches(self, name: str) -> bool:
        """Whether a label's rows are together, as a person's are and a stimulus's are not."""
        codes = _crossed(self.fits, self.column(name))
        stretches = 1 + int(np.count_nonzero(np.diff(codes)))
        return stretches == int(codes.max()) + 1 or stretches * LEAST_LEVEL <= len(codes)

    @cached_property
    def counters(self) -> dict[str, pd.Series]:
        """The columns that number the trials, as numbers."""
        named = (name for name in self.names if is_named_like_a_counter(name))
        parsed = {name: pd.Series(numbers.parse(self.column(name))[0]) for name in named}
        return {name: values for name, values in parsed.items() if values.nunique() > 2}

    @cached_property
    def restarts(self) -> tuple[str | None, Codes]:
        """The counter with most numbers, and the stretches in which it does not fall."""
        if not self.counters:
            return None, self.fits
        name = max(self.counters, key=lambda name: self.counters[name].nunique())
        falls = self.counters[name].ffill().diff().to_numpy() < 0
        return name, _crossed(self.fits, pd.Series(falls.cumsum()))

    @cached_property
    def _sessions(self) -> list[pd.Series]:
        """The columns that name blocks, days and the like."""
        columns = []
        for name in self.names:
            if _STRETCH.fullmatch(_letters(name)) and kind_of(name) is None:
                column = self.column(name)
                longest = max(map(len, map(text, column.dropna().unique())), default=0)
                if longest <= _LONGEST_NAME_OF_A_STRETCH or not _letters(name).endswith("id"):
                    columns.append(column)
        return columns

    def sessions_of_files(self, name: str) -> Codes:
        """Each fit's sessions, by the columns that have one value in each of these files."""
        files = _crossed(self.fits, self.column(name))
        codes = self.fits
        for column in self._sessions:
            # Each person's file has its own date and time.
            if not _differs(column, files) and _letters(column.name) != "date":
                codes = _crossed(codes, column)
        return codes

    @cached_property
    def _trials(self) -> Codes:
        """A number for each trial, as far as the counters, sessions and conditions tell."""
        codes = self.fits
        for column in self._sessions:
            codes = _crossed(codes, column)
        for name in self._predictors:
            if not _differs(self.column(name), self.restarts[1]):
                codes = _crossed(codes, self.column(name))
        for values in self.counters.values():
            codes = _crossed(codes, values)
        return codes

    def repeat(self, within: str | None = None) -> bool:
        """Whether many trials have another's number, even among rows alike in this column."""
        if not self.counters:
            return False
        codes = self._trials if within is None else _crossed(self._trials, self.column(within))
        codes = codes[pd.DataFrame(self.counters).notna().any(axis=1).to_numpy()]
        codes = codes[np.diff(codes, prepend=-1) != 0]  # A trial may have several rows running.
        return len(np.unique(codes)) < (1 - _MOST_REPEATED) * len(codes)

    def are_like_people(self, name: str) -> bool:
        return self.come_in_stretches(name) or self._has_own_numbers(name)

    def _has_own_numbers(self, name: str) -> bool:
        """Whether it takes this column to tell the trials apart."""
        if not self.counters:
            return False
        without = len(np.unique(self._trials))
        told_apart = len(np.unique(_crossed(self._trials, self.column(name))))
        return without < (1 - _MOST_REPEATED) * told_apart and not self.repeat(name)


def _by_name(rows: _Rows, name: str, kind: Name, doubt: str | None) -> Sign:
    """A column whose name says people is taken at its word, unless its values disagree."""
    column = rows.column(name)
    if column.isna().mean() > _MOST_UNLABELLED:
        doubt = f"is empty in {column.isna().mean():.0%} of the rows"
    elif rows.least > 1 and rows.usual_size(name) == 1:
        doubt = "has a single trial of each"
    elif (kind == Name.ANIMALS or rows.counters) and not rows.are_like_people(name):
        doubt = "changes from trial to trial, as a stimulus does"
    if doubt:
        return Sign(name, False, f"The column {name!r} may name several people, but it {doubt}")
    return Sign(name, True, f"The column {name!r} names {column.nunique():,} people")


def _by_values(rows: _Rows, name: str, kind: Name) -> Sign | None:
    """A column whose name has other meanings too counts if its values are like people's."""
    if kind == Name.FILES:
        return _by_files(rows, name)
    if rows.usual_size(name) < rows.least:
        return None
    # Rows may have been shuffled. But if the trials are numbered as one series, it is an item.
    if rows.are_like_people(name) or (kind == Name.LIKELY and not rows.counters):
        return Sign(name, False, f"The column {name!r} may name several people")
    return None


def _by_files(rows: _Rows, name: str) -> Sign | None:
    column = rows.column(name)
    if rows.usual_size(name) < min(rows.least, 2) or not rows.come_in_stretches(name):
        return None
    stems = {label: _STRETCH_IN_A_NAME.sub("", str(label)) for label in column.dropna().unique()}
    if not _differs(column.map(stems), rows.sessions_of_files(name)):
        return None
    several = "sheets" if _letters(name) == "sheet" else "files"
    return Sign(name, False, f"The data come from several {several}, which may be several people's")


def _by_counter(rows: _Rows, used: Collection[str]) -> Sign | None:
    counter, stretches = rows.restarts
    if not rows.repeat():
        return None
    said = f"The trial numbers in {counter!r} start again"
    changing = list(_changing_at_restarts(rows, stretches, used))
    if not changing:
        return Sign(None, False, f"{said}, and no column says why, so these may be several people")
    name = min(changing, key=lambda name: rows.column(name).nunique())
    return Sign(name, False, f"{said} where {name!r} changes, so it may name several people")


def _changing_at_restarts(rows: _Rows, stretches: Codes, used: Collection[str]) -> Iterator[str]:
    """The columns that stay the same while the counter runs, and within which it never repeats."""
    for name in rows.names:
        if name in (*used, *rows.counters) or _differs(rows.column(name), stretches):
            continue
        if not rows.repeat(name):
            yield name

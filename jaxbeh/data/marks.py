"""The signs that some rows are instructions, feedback or other screens, and not trials."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxbeh.arguments import fold_name, words_of
from jaxbeh.data import numbers, rows
from jaxbeh.data.labels import is_among, levels
from jaxbeh.data.table import Table
from jaxbeh.data.unanswered import timeouts

_KIND = re.compile(
    r"type|phase|stage|task|event|screen|display|procedure|running|routine|sender|part\b|block"
    r"|trial|section|zone|component"
)
_SCREEN = re.compile(
    r"instr|feedback|fixation|welcome|intro\b|debrief|consent|goodbye|\bthank|survey|questionnaire"
    r"|fullscreen|preload|attention check|continue|\b(end|finish|break|pause|iti|isi)\b"
)
PRACTICE = re.compile(r"prac(?!ti[cs](ed|al|ing))|warm ?up")
_UNANSWERED = re.compile(r"timed? ?out|\bmiss|no ?(resp|go)|\b(slow|late|none)\b|omi[st]")
_COUNTER = re.compile(r"\.this(n|trialn)$|^trial_?(n|nr|no|num|number|index)?$")
_OF_AN_OUTCOME = re.compile(r"resp|outcome|result|status|err|corr|acc")
_ACCURACY = re.compile(r"corr|acc")
_NEGATION = re.compile(r"\b(no|non|without)")
_PROMPT = re.compile(r"(any key|space|enter)\b.{0,30}\bto (begin|continue|start|finish|proceed)")
_CROSS = re.compile(r"(<[^>]*>|\s)*\+(<[^>]*>|\s)*")
_MOST_KINDS = 60

Rows = Bool[np.ndarray, " rows"]


class Mark(NamedTuple):
    """Rows that a column sets apart. If not `is_sure`, they may as well be the trials."""

    column: str
    rows: Rows
    is_sure: bool = True


def labelled(frame: pd.DataFrame) -> Rows:
    """The rows that any column calls another screen."""
    table = Table(frame)
    return union(table, list(_by_word(table)))


def union(table: Table, marks: list[Mark]) -> Rows:
    return np.logical_or.reduce([np.zeros(len(table.frame), bool), *(x.rows for x in marks)])


def find(table: Table) -> list[Mark]:
    """Columns that the model or `where` names are taken as the user gave them."""
    marks = [*_by_word(table), *_summaries(table)]
    marks += [*_in_gorilla(table), *_in_labjs(table)]
    marks += _in_jspsych(table, marks)
    marks += _without_times(table, union(table, [mark for mark in marks if mark.is_sure]))
    return [mark for mark in marks if mark.rows.any() and not mark.rows.all()]


def is_named_like_a_kind(name: object) -> bool:
    """A column called feedback_type is not: it is about the trial."""
    words = words_of(name)
    return bool(_KIND.search(words) and not _SCREEN.search(words))


def kinds(table: Table) -> Iterator[tuple[str, pd.Series]]:
    """Each column that may say what kind of row this is."""
    for name, column in table.frame.items():
        is_free = name not in table.wanted.columns and not pd.api.types.is_numeric_dtype(column)
        if is_named_like_a_kind(name) and is_free and column.nunique() <= _MOST_KINDS:
            yield str(name), column


def _by_word(table: Table) -> Iterator[Mark]:
    for name, column in kinds(table):
        found = {x: match[0] for x in levels(column) if (match := _SCREEN.search(words_of(x)))}
        # Feedback beside "no feedback" is a condition.
        negated = {word for label, word in found.items() if _NEGATION.search(words_of(label))}
        marked = column.isin([label for label, word in found.items() if word not in negated])
        if marked.any() and not marked.all():
            yield Mark(name, marked.to_numpy())


def _summaries(table: Table) -> Iterator[Mark]:
    """A word such as Mean that is far rarer than its column's labels, or stands among numbers."""
    first = 1 if table.origins else 0  # After the files' names.
    for name, column in table.frame.iloc[:, first : first + rows.LABELLED_WITHIN].items():
        is_settled = name in table.wanted.where or table.wanted.is_outcome(name)
        if is_settled or pd.api.types.is_numeric_dtype(column):
            continue
        sizes = column.value_counts()
        words = sizes[[bool(rows.SUMMARY.search(str(label))) for label in sizes.index]]
        others = sizes.drop(words.index)
        if len(words) and len(others):
            are_numbers = np.isfinite(numbers.parse(others.index.to_series())[0]).all()
            most = len(column) / 5 if are_numbers else others.median() / 10
            yield Mark(str(name), column.isin(words.index[words <= most]).to_numpy())


def _in_gorilla(table: Table) -> Iterator[Mark]:
    """A trial is a response, or a timeout on a screen that takes responses."""
    frame = table.frame
    columns = {fold_name(name): name for name in frame.columns}
    kind = columns.get("zone_type")
    if "event_index" in columns:
        kind = kind or columns.get("response_type")
    if kind is None or kind in table.wanted.columns:
        return
    texts = frame[kind].astype(str).str.casefold()
    is_response = texts.str.startswith("response").to_numpy(bool)
    timed_out = timeouts(frame, "Reaction Time")[1] | (texts == "timedout").to_numpy()
    for name in {"display", "screen", "screen_name", "screen_number"}.intersection(columns):
        screen = frame[columns[name]]
        timed_out &= is_among(screen, screen[is_response])
    yield Mark(kind, ~is_response & ~timed_out)


def _in_labjs(table: Table) -> Iterator[Mark]:
    """A trial is a screen that a response can end. Its loops and sequences have rows too."""
    frame = table.frame
    if {"sender", "ended_on"} <= set(frame) and "sender" not in table.wanted.columns:
        answered = frame["sender"][frame["ended_on"] == "response"]
        is_sure = sum(not _SCREEN.search(words_of(sender)) for sender in answered.unique()) == 1
        yield Mark("sender", ~is_among(frame["sender"], answered), is_sure)


def _in_jspsych(table: Table, marks: list[Mark]) -> list[Mark]:
    """Its users tag only their trials, and other screens often come from another plugin."""
    frame = table.frame
    if not _is_jspsych(frame):
        return []
    timed = _timed(table)
    found = list(_by_stimulus(table, timed))
    if any(_KIND.search(words_of(name)) for name in table.wanted.where):
        return found
    found += _by_tag(table, timed)
    sizes = frame["trial_type"][timed & ~union(table, [*marks, *found])].value_counts()
    tags = [x for x in (*marks, *found) if x.is_sure and x.column not in ("stimulus", "trial_type")]
    is_tagged = (union(table, tags) & timed).any()
    if sizes.empty or "trial_type" in table.wanted.columns or (is_tagged and len(sizes) > 1):
        return found
    # Each plugin but the commonest is surely for other screens only if it is rarely answered.
    is_sure = bool((sizes.iloc[1:] <= 0.15 * sizes.iloc[0]).all())
    return [Mark("trial_type", (frame["trial_type"] != sizes.index[0]).to_numpy(), is_sure), *found]


def _by_stimulus(table: Table, timed: Rows) -> Iterator[Mark]:
    """A prompt for a key, or a fixation cross."""
    if "stimulus" not in table.frame or "stimulus" in table.wanted.where:
        return
    stimulus = table.frame["stimulus"]
    texts = {label: str(label).casefold() for label in stimulus.unique()}
    prompts = stimulus.isin([x for x, text in texts.items() if _PROMPT.search(text)]).to_numpy()
    crosses = stimulus.isin([x for x, text in texts.items() if _CROSS.fullmatch(text)]).to_numpy()
    if prompts[timed].sum() < 0.4 * timed.sum():
        yield Mark("stimulus", prompts if (crosses & timed).any() else prompts | crosses)


def _by_tag(table: Table, timed: Rows) -> Iterator[Mark]:
    stimulus = table.frame.get("stimulus", pd.Series(table.frame.index))
    for name, column in kinds(table):
        tagged = column.notna().to_numpy()
        # A tag may be missing from some trials, such as timeouts, whose stimuli others then share.
        is_shared = is_among(stimulus[~tagged].dropna(), stimulus[tagged & timed]).any()
        if tagged[timed].sum() > timed.sum() / 2 and not is_shared:
            is_screen = timed | stimulus.duplicated(keep=False).to_numpy()
            yield Mark(name, ~tagged & is_screen)
            yield Mark(name, ~tagged & ~is_screen, is_sure=False)


def _without_times(table: Table, marked: Rows) -> Iterator[Mark]:
    """Rows with no time are timeouts, unless they have no trial number or are of another kind."""
    frame, rt = table.frame, table.wanted.rt
    if rt is None or not (untimed := frame[rt].isna().to_numpy() & ~marked).any():
        return
    answered = ~untimed & ~marked
    untimed &= ~timeouts(frame, rt)[1]
    always = [name for name, column in frame.items() if column[answered].notna().all()]
    counters = [str(name) for name in always if _COUNTER.search(fold_name(name))]
    if counters and set(counters).isdisjoint(table.wanted.where):
        yield Mark(counters[0], frame[counters[0]].isna().to_numpy() & untimed)
    # A kind of row that recurs and is never answered may still be a trial, if it is scored.
    scores = [name for name in always if _ACCURACY.search(fold_name(name))]
    is_unscored = frame[scores].isna().all(axis=1).to_numpy()
    columns = {name: x for name, x in kinds(table) if not _OF_AN_OUTCOME.search(fold_name(name))}
    if _is_jspsych(frame) and "stimulus" in frame and "stimulus" not in table.wanted.where:
        columns["stimulus"] = frame["stimulus"]
    for name, column in columns.items():
        sizes = column[untimed & ~column.isin(column[answered].unique())].value_counts(dropna=False)
        labels = [
            x for x, size in sizes.items() if size > 2 and not _UNANSWERED.search(words_of(x))
        ]
        is_sure = name == "stimulus" and bool(scores)
        yield Mark(name, column.isin(labels).to_numpy() & is_unscored, is_sure)


def _is_jspsych(frame: pd.DataFrame) -> bool:
    return {"trial_type", "trial_index", "time_elapsed"} <= set(frame)


def _timed(table: Table) -> Rows:
    rt = table.wanted.rt or "rt"
    if rt not in table.frame:
        return np.ones(len(table.frame), dtype=bool)
    return numbers.parse(table.frame[rt])[0] > 0


def are_like_trials(table: Table, others: Rows) -> bool:
    """Whether many of these rows have a time and the trials' own responses, as a condition has."""
    if not table.wanted.responses:
        return False
    column = table.frame[table.wanted.responses[0]]
    is_usual_answer = column.isin(column[~others].dropna().unique())
    answers = column[others & _timed(table) & is_usual_answer]
    return len(answers) >= 10 and answers.nunique() > 1


def has_unknown_screens(table: Table, name: str, others: Rows) -> bool:
    """Whether a label that is left may be a screen too: it is rare, or its time never varies."""
    if name not in dict(kinds(table)):
        return False
    rt = table.wanted.rt
    left = table.frame[~others & ~timeouts(table.frame, rt or "")[1]]
    groups = left.groupby(name, dropna=False, observed=True)
    if groups.ngroups < 2:
        return False
    rare_size = groups.size().max() / 20
    for label, part in groups:
        if _UNANSWERED.search(words_of(label)) or PRACTICE.search(words_of(label)):
            continue
        is_rare = len(part) < rare_size
        is_constant = rt and part[rt].nunique() <= (1 if len(part) > 2 else 0)
        if is_rare or is_constant or pd.isna(label):
            return True
    return False

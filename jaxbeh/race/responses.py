"""From a table's labels to accumulators: which ones race, which won, and which was right."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxbeh.data.accuracy import checked_scores
from jaxbeh.data.labels import levels, positions
from jaxbeh.data.table import Table
from jaxbeh.design import matrix
from jaxbeh.design.coefficients import Parameter
from jaxbeh.design.formula import Formula
from jaxbeh.errors import DataError, count, listing, quote
from jaxbeh.race.model import MOST_CHOICES, Race
from jaxbeh.race.outcomes import on_offer
from jaxbeh.race.variables import bare

ACCURACY = ("correct", "error")  # The accumulators of a file with only accuracy.
_RARE = 0.03  # Of an equal share. A response rarer than this may well be a typo.


@dataclass(frozen=True)
class Accumulators:
    model: Race
    frame: pd.DataFrame
    labels: tuple[Any, ...]
    right: Int[np.ndarray, " trials"]  # The accumulator that matches the stimulus, or -1.
    offered: Bool[np.ndarray, "trials n"]

    @property
    def upper(self) -> Bool[np.ndarray, " n"]:
        """For two bounds: which is the upper one."""
        return np.arange(len(self.labels)) == (0 if self.model.correct else 1)

    @property
    def towards(self) -> Float[np.ndarray, " trials"]:
        """For two bounds: -1 where a positive drift points to the lower one."""
        return np.where((self.right >= 0) & ~self.upper[self.right], -1.0, 1.0)

    def expanded(self, variables: Sequence[str]) -> pd.DataFrame:
        """A row for each accumulator of each trial. An absent one copies the first on offer."""
        (trials, n), columns = self.offered.shape, {}
        trial = np.repeat(np.arange(trials), n)
        each = np.where(self.offered, np.arange(n), self.offered.argmax(1)[:, None]).ravel()
        accumulator, match = self.model.own_variables
        for name in variables:
            if name in self.model.per_option:
                stacked = pd.concat([self.frame[x] for x in self.model.per_option[name]])
                own = stacked.iloc[each * trials + trial].infer_objects()
                # The gaps of absent options have made the label 1 into 1.0.
                whole = own.dtype == float and ((own % 1 == 0) & (own.abs() < 2**53)).all()
                columns[name] = (own.astype(int) if whole else own).array
            elif name == accumulator:
                columns[name] = pd.Categorical.from_codes(each, pd.Index(self.labels))  # pyright: ignore
            elif name == match:
                columns[name] = each == self.right[trial]
            else:
                columns[name] = self.frame[name].iloc[trial].array
        return pd.DataFrame(columns, index=range(trials * n))


def accumulators(model: Race, frame: pd.DataFrame, labels: tuple[Any, ...]) -> Accumulators:
    if model.family.two_bounds and len(labels) != 2:
        raise DataError(
            f"A diffusion has two bounds, and the responses are {listing(labels)}. Name two with "
            "`choices`, or use jb.RDM or jb.LBA."
        )
    right = np.full(len(frame), 0 if model.correct else -1)
    right = positions(frame[model.stimulus], labels) if model.stimulus else right
    return Accumulators(model, frame, labels, right, on_offer(model, frame, len(labels)))


def check_responses(
    model: Race, table: Table, answered: Bool[np.ndarray, " rows"]
) -> tuple[Table, tuple[Any, ...]]:
    """Settle the accumulators' labels, and leave out responses beyond declared `choices`."""
    whole, table = table, table.only(answered)
    column = table.frame[model.response]
    if model.correct:
        checked_scores(table, model.correct, "Recode those rows, or leave them out with `where`.")
        return whole, ACCURACY
    labels = model.choices or (_undeclared if model.nogo is None else _go_and_nogo)(model, table)
    stray = positions(column, labels) < 0
    if stray.all():
        raise DataError(
            f"The column {model.choice!r} has {listing(levels(column))}, and none of the "
            f"choices {listing(labels)}."
        )
    others = listing(levels(column[stray]))
    made = set(positions(column, labels))
    for unmade in (str(label) for i, label in enumerate(labels) if i not in made):
        for near in difflib.get_close_matches(unmade, map(str, levels(column[stray])), n=1):
            raise DataError(
                f"`choices` has {unmade!r}, which is never in {model.choice!r}, and lacks "
                f"{near!r}, which is. Spell it as the data do, or drop those rows with `where`."
            )
    stray = answered & (positions(whole.frame[model.choice], labels) < 0)
    table = whole.drop(stray, f"whose {model.choice!r} is none of the choices, but {others}")
    return (check_stimuli(model.stimulus, table, labels) if model.stimulus else table), labels


def _go_and_nogo(model: Race, table: Table) -> tuple[Any, ...]:
    labels = (*levels(table.frame[model.choice]), model.nogo)
    stimuli = levels(table.frame[model.stimulus]) if model.stimulus else []
    if len(labels) > 2 or (positions(pd.Series(stimuli, dtype=object), labels) < 0).any():
        given = f", and the stimuli are {listing(stimuli)}" * bool(stimuli)
        raise DataError(
            f"The timed responses in {model.choice!r} are {listing(labels[:-1])}, `nogo` is "
            f"{quote(model.nogo)}{given}. Use one label for go and one for no-go throughout, or "
            "list the real options with `choices`."
        )
    return labels


def _undeclared(model: Race, table: Table) -> tuple[Any, ...]:
    """The labels in the data, if it is plain that each of them is an option."""
    column = table.frame[model.choice]
    labels = levels(column)
    if len(labels) > MOST_CHOICES:
        raise DataError(
            f"The column {model.choice!r} has {len(labels):,} different responses, such as "
            f"{listing(labels[:3])}; the limit is {MOST_CHOICES}. Is it the column of choices?"
        )
    won = positions(column, labels)
    tally = np.bincount(won, minlength=len(labels))
    sure = (tally > max(1, _RARE * len(column) / len(labels))) | (len(labels) == 2)
    options, doubt = labels, "is rare"
    if model.stimulus:
        stimuli = levels(table.frame[model.stimulus])
        sure = positions(pd.Series(labels, dtype=object), stimuli) >= 0
        unmade = [s for s in stimuli if positions(pd.Series([s]), labels)[0] < 0]
        doubt = f"is never a value of {model.stimulus!r}"
        if not sure.any():
            check_stimuli(model.stimulus, table, tuple(labels))
        if unmade and sure.all():
            rows = table.rows(table.frame[model.stimulus].isin(unmade).to_numpy())
            raise DataError(
                f"The column {model.stimulus!r} has {listing(unmade)} ({rows}), which is never a "
                f"response in {model.choice!r}. Correct it if it is a typo. Otherwise list the "
                f"real options: choices={labels + unmade} if it is one, choices={labels} if those "
                "trials have no right answer."
            )
    if not sure.all():
        kept = [label for label, is_sure in zip(labels, sure, strict=True) if is_sure]
        raise DataError(
            f"The column {model.choice!r} has {listing(x for x in labels if x not in kept)} in "
            f"{count(int(tally[~sure].sum()), 'row')} ({table.rows(~sure[won])}), which {doubt}. "
            f"List the real options: choices={kept} leaves those rows out, and choices={options} "
            "gives every label an accumulator "
            f"(on the command line, --choices {','.join(map(str, kept))})."
        )
    if len(labels) < 2:
        raise DataError(
            f"Every response in {model.choice!r} is {listing(labels)}, and a race needs two "
            "options. List them all with `choices`."
        )
    return tuple(labels)


def check_stimuli(stimulus: str, table: Table, labels: tuple[Any, ...]) -> Table:
    column = table.frame[stimulus]
    unmatched = positions(column, labels) < 0
    if unmatched.all():
        raise DataError(
            f"The column {stimulus!r} has {listing(levels(column))}, but the responses are "
            f"{listing(labels)}. `stimulus` must give the right response in the same labels; "
            "recode it, or use `correct` with a column of accuracy."
        )
    if not unmatched.any():
        return table
    return table.note(
        f"No accumulator matches in {count(int(unmatched.sum()), 'row')} whose {stimulus!r} is "
        f"{listing(levels(column[unmatched]))} ({table.rows(unmatched)})."
    )


def require_own_names(model: Race, frame: pd.DataFrame) -> None:
    """Ask what a formula's `match` or `accumulator` means, if the data have such a column."""
    for text in model.written:
        for name in bare(text):
            if name in frame and name not in (model.response, model.stimulus):
                raise DataError(
                    f"The data have a column {name!r}, so in '{text}' that word could mean two "
                    f"things. Write {name}() for the model's own variable, or `{name}`, in "
                    "backticks, for your column. In a shell, put such a formula in single quotes."
                )


def check_options(
    model: Race, table: Table, labels: tuple[Any, ...]
) -> tuple[Table, Bool[np.ndarray, " rows"]]:
    """Type the columns per option. Also gives the rows that lack a value for an option on offer."""
    offered, gaps = on_offer(model, table.frame, len(labels)), np.zeros(len(table.frame), bool)
    if not offered.any(1).all():
        raise DataError(f"No option is on offer in {table.rows(offered.sum(1) == 0)}.")
    for name, columns in model.per_option.items():
        labelled = name not in model.variables or any(
            name in x.factors for f in model.formulas for x in f.parts
        )
        table = matrix.check_predictors(table, [Formula(name, "1", () if labelled else columns)])
        gaps |= (table.frame[list(columns)].isna().to_numpy() & offered).any(1)
    return table, gaps


def matrices(race: Accumulators) -> list[tuple[Parameter, matrix.Matrix]]:
    """Each parameter's design, with a row per accumulator where its formula tells them apart."""
    parts = []
    for parameter in race.model.parameters:
        variables = parameter.formula.variables
        apart = set(variables) & set(race.model.per_accumulator)
        rows = (
            race.expanded(variables)
            if apart
            else race.frame[list(variables)].reset_index(drop=True)
        )
        parts.append((parameter, matrix.build(parameter.formula, rows, len(race.frame))))
    return parts

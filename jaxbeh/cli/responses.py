"""The flags that declare a model, for each kind of response.

Each flag is the model's argument of the same name. Only those that the user gives are passed on,
so the defaults are the models' own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, ClassVar, Literal

from cyclopts import Parameter

from jaxbeh.catalogue import ModelEntry
from jaxbeh.cli.flags import Common, Labels, Learners, Timed, last_of_each, listed, number, pairs


def read_by(reader: Callable[[Any], Any]) -> Any:
    """An optional flag, whose text `reader` turns into the model's argument."""
    return field(default=None, metadata={"reader": reader})


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelFlags:
    """Those that fitting, recovery and power share."""

    entry: ClassVar[ModelEntry]
    of_a_fit: ClassVar[type[Common]] = Timed  # The flags that only the command to fit has.
    usage: ClassVar[str]  # For `--help`. `{}` stands for a parameter.
    on_files: ClassVar[str] = "Files or a folder of trials."

    def model(self, fixed: Sequence[str] | None) -> Any:
        options = self.options(fixed)
        return self.entry.load()(*options.pop("formula", ()), **options)

    def options(self, fixed: Sequence[str] | None) -> dict[str, Any]:
        options = {}
        for flag in fields(self):
            given = getattr(self, flag.name)
            if "reader" in flag.metadata and given is not None:
                options[flag.name] = flag.metadata["reader"](given)
            elif given is not None:
                options[flag.name] = listed(given) if isinstance(given, list) else given
        if fixed:
            texts = last_of_each("--fixed", fixed)
            options["fixed"] = {name: number(text) for name, text in texts.items()}
        return options


def _links(given: Sequence[str]) -> dict[str, Any]:
    return {
        name: [number(limit) for limit in link.split(",")] if "," in link else link
        for name, link in last_of_each("--link", given).items()
    }


def _ties(given: Sequence[str]) -> dict[str, str]:
    return last_of_each("--tied", given)


def _window(given: Sequence[str]) -> list[float | str | None] | str | None:
    ends = listed(given) or ()
    if len(ends) == 1:
        return _word_or_none(ends[0].casefold())
    return [number(end) if end else None for end in ends]


def _option_columns(given: Sequence[str]) -> str | Sequence[str] | None:
    """A pattern, or a list."""
    return given[0] if "{}" in given[0] else listed(given)


def _option_predictors(given: Sequence[str]) -> dict[str, Any]:
    return {name: _option_columns(texts) for name, texts in pairs("--per-option", given).items()}


def _word_or_none(name: str) -> str | None:
    return None if name.casefold() == "none" else name


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _OfFormulas(ModelFlags):
    """The flags of every model with formulas.

    Parameters
    ----------
    formula
        PARAMETER ~ PREDICTORS, with any group effects such as (1 | item). Repeat it for each
        parameter that varies.
    subject
        The column that names the person. The parameters then vary by person.
    correlate
        Which of people's effects correlate: those within a parameter (the default), all or none.
    links
        NAME=LINK: the scale on which a parameter's effects add. LINK is identity, log, logit, or
        LOW,HIGH for a logit between those limits.
    tied
        NAME=NAME: make the first coefficient equal to the second.
    priors
        flat: the plain maximum, with no weak prior to keep the estimates finite.
    """

    formula: Annotated[list[str] | None, Parameter(alias="-f")] = read_by(tuple)
    subject: list[str] | None = None
    correlate: Literal["within", "all", "none"] | None = None
    links: Annotated[list[str] | None, Parameter(name="--link")] = read_by(_links)
    tied: list[str] | None = read_by(_ties)
    priors: Literal["flat"] | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _OfTimes:
    """The flags of every model of response times.

    Parameters
    ----------
    rt
        The column of response times, rt by default.
    contaminant
        The share of contaminant trials: estimate (the default), or a number. 0 is the published
        model.
    deadline
        Seconds, or a column. Trials with no response by then are censored.
    rt_bounds
        The columns between which a response fell, such as earliest,latest.
    truncation
        observed (the default) allows for missing slow or fast trials, and none says that the data
        are whole. Or the seconds to which they are trimmed, such as 0.25,1.5, or 0.25, for a fast
        cut alone.
    max_ndt
        An upper bound on the non-decision time, in seconds.
    """

    rt: str | None = None
    contaminant: str | None = read_by(number)
    deadline: str | None = read_by(number)
    rt_bounds: Labels = None
    truncation: Labels = read_by(_window)
    max_ndt: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _OfChoices:
    """The flags of every model of choices.

    Parameters
    ----------
    choice
        The column of responses, choice by default.
    stimulus
        The column of correct responses.
    correct
        A column of accuracy, in place of --choice and --stimulus.
    choices
        The response labels, such as left,right. Other rows are left out and counted.
    nogo
        For go/no-go: the label of the response that is never seen.
    offered
        The columns that say which options were on offer, in the order of --choices, or a pattern
        such as shown_{}.
    per_option
        NAME=COLUMNS: a predictor with a column per option, such as value=value_{}.
    """

    choice: str | None = None
    stimulus: str | None = None
    correct: str | None = None
    choices: Labels = None
    nogo: str | None = None
    offered: Labels = read_by(_option_columns)
    per_option: list[str] | None = read_by(_option_predictors)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _OfAccuracy:
    """The flag of a model that tells right from wrong by itself.

    Parameters
    ----------
    correct
        The column of accuracy, correct by default.
    """

    correct: str | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _OfDetection:
    """The flags of yes/no answers and ratings.

    Parameters
    ----------
    stimulus
        For a row per trial: the column that tells signal from noise.
    response
        The column of yes/no answers.
    confidence
        With --response: the column of how sure each answer was. The two make one rating scale.
    rating
        The column of ratings from surest noise to surest signal, in place of --response.
    count
        A column of how many trials each row stands for.
    signal
        The label or labels that mean signal. Not needed for 1 of 0/1, true, yes, old or signal.
    yes
        The label or labels that mean yes, likewise.
    ratings
        The scale from surest noise to surest signal, such as 6,5,4,3,2,1. By default, a higher
        number is a surer signal. With --confidence: its levels, from least to most sure.
    """

    stimulus: str | None = None
    response: str | None = None
    confidence: str | None = None
    rating: str | None = None
    count: str | None = None
    signal: Labels = None
    yes: Labels = None
    ratings: Labels = None


# `--help` lists the flags of the last parent first.


class TimeFlags(_OfFormulas, _OfTimes):
    usage = '-f "{} ~ condition" --by subject'


class ChoiceAndTimeFlags(_OfFormulas, _OfTimes, _OfChoices):
    usage = '--choice key --stimulus side -f "{} ~ emphasis" --by subject'


class AccuracyAndTimeFlags(_OfFormulas, _OfTimes, _OfAccuracy):
    usage = '--correct accuracy -f "{} ~ condition" --by subject'


class DetectionFlags(_OfFormulas, _OfDetection):
    of_a_fit = Common
    usage = '--stimulus old --response said_old -f "{} ~ condition"'
    on_files = (
        "Files or a folder, with a row per trial or with the counts hits, n_signal, false_alarms "
        "and n_noise."
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LearningFlags(ModelFlags):
    """The flags of a run of answers, of times, or of both.

    Parameters
    ----------
    chance
        The probability of a right guess, such as 0.25 or 1/3; or a column of them.
    correct
        The column of accuracy, correct by default; or none, to use times alone.
    rt
        A column of response times, or of another positive measure.
    count
        A column of how many trials each row stands for, of which --correct counts the right ones.
    """

    of_a_fit = Learners
    usage = "--chance 0.5 --rt rt --by animal --between lesion"
    on_files = "Files or a folder with one row per trial or block."

    chance: str = field(metadata={"reader": number})
    correct: str | None = read_by(_word_or_none)
    rt: str | None = None
    count: str | None = None


# By a catalogue entry's `response`.
FLAGS: dict[str, type[ModelFlags]] = {
    "time": TimeFlags,
    "choice_and_time": ChoiceAndTimeFlags,
    "accuracy_and_time": AccuracyAndTimeFlags,
    "detection": DetectionFlags,
    "learning": LearningFlags,
}

"""The flags that every model's command has, and how flags' texts are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import jaxbeh as jb
from jaxbeh.errors import ModelError

Labels = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Files = Annotated[list[Path], Parameter(json_list=False, help="Files or a folder of trials.")]
Declare = Callable[[Sequence[str] | None], Any]  # Makes a model, given the texts of `--fixed`.


@Parameter(name="*")
@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """The flags that say how to read the data.

    Parameters
    ----------
    where
        COLUMN=VALUE: keep only these rows. COLUMN!=VALUE: leave them out. Repeat it for more.
    names
        For files with no header: the columns' names, in order, as in block,correct,rt.
    encoding
        Of text files, such as shift_jis. By default it is detected.
    decimal
        The decimal mark, for numbers such as 1,250.
    recode
        COLUMN:OLD=NEW: change a value. With nothing after the =, it becomes an empty cell.
    """

    where: list[str] | None = None
    names: list[str] | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    recode: list[str] | None = None

    def reading(self) -> dict[str, Any]:
        """As arguments of `jb.read`."""
        return {
            "where": _conditions(self.where or ()),
            "names": listed(self.names),
            "encoding": self.encoding,
            "decimal": self.decimal,
            "recode": _changes(self.recode or ()),
        }


@Parameter(name="*")
@dataclass(frozen=True, eq=False, repr=False)
class TimedReading(Reading):
    """The flags that say how to read data with times.

    Parameters
    ----------
    rt_unit
        The unit of the times. By default their median decides.
    negative_rt
        What a negative time means: the response is in its sign, there was none, or it came early.
    """

    rt_unit: Literal["s", "ms"] | None = None
    negative_rt: Literal["signed", "missing", "early"] | None = None

    def reading(self) -> dict[str, Any]:
        return super().reading() | {"rt_unit": self.rt_unit, "negative_rt": self.negative_rt}


@Parameter(name="*")
@dataclass(frozen=True, eq=False, repr=False)
class Common(Reading):
    """The flags of every model.

    Parameters
    ----------
    by
        Fit each value of this column apart, such as each person. Several columns: subject,day.
        With several files, the column file tells them apart.
    pool
        Fit the trials of several people together, as if they were one person's.
    fixed
        NAME=VALUE: hold a parameter constant.
    chains
        For nuts: 4 by default.
    warmup
        For nuts: iterations before the draws, 400 by default.
    draws
        For nuts: draws per chain, 1000 by default.
    seed
        For the draws, and the predictions in the plots.
    out
        The folder for the results. Earlier results there move to a subfolder.
    checkpoint
        For mle and nuts: a folder that keeps the work so far, from which the same command goes on.
    no_compress
        Score every trial at every step, in place of a few weighted times. That is only slower.
    plots
        Also save each plot of the report as a file of this kind.
    """

    by: list[str] | None = None
    pool: bool = False
    fixed: list[str] | None = None
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    seed: int = 0
    out: Path = Path("results")
    checkpoint: Path | None = None
    no_compress: bool = False
    plots: Literal["svg", "pdf", "png"] | None = None

    def fit(self, declare: Declare, files: Sequence[Path], method: str | None) -> "jb.Fit":
        from jaxbeh.cli.output import require_folder

        model = declare(self.fixed)
        require_folder(self.out, files)
        return jb.fit(
            model,
            files,
            method=method,
            by=listed(self.by),
            pool=self.pool,
            seed=self.seed,
            chains=self.chains,
            warmup=self.warmup,
            draws=self.draws,
            checkpoint=self.checkpoint,
            compress=not self.no_compress,
            **self.reading(),
        )

    def write(self, fit: "jb.Fit") -> int:
        from jaxbeh.cli.output import show_and_write

        return show_and_write(fit, self.out, plots=self.plots)


@Parameter(name="*")
@dataclass(frozen=True, eq=False, repr=False)
class Timed(Common, TimedReading):
    """The flags of every model that can use times."""


@Parameter(name="*")
@dataclass(frozen=True, eq=False, repr=False)
class Learners(Timed):
    """The flags that compare groups' learning curves, once they are fitted.

    Parameters
    ----------
    between
        A column of groups of learners, whose curves are compared in groups.csv and the report.
    learner
        With --between: the column that names a learner who has several runs.
    average
        With --between: average each learner's runs, in place of a curve for each phase.
    """

    between: str | None = None
    learner: list[str] | None = None
    average: bool = False

    def fit(self, declare: Declare, files: Sequence[Path], method: str | None) -> "jb.Fit":
        if not self.between:
            return super().fit(declare, files, method)
        learner = listed(self.learner)
        # A misspelt column should not wait for the fit.
        jb.read(files, columns=[self.between, *(learner or ())], **self.reading())
        curves: Any = super().fit(declare, files, method)
        return curves.with_groups(self.between, learner=learner, average=self.average or None)


def _conditions(given: Sequence[str]) -> dict[str, Any]:
    conditions = pairs("--where", given)
    where: dict[str, Any] = {}
    for name, values in conditions.items():
        column = name.removesuffix("!").strip()
        if column != name and column in conditions:
            raise ModelError(f"--where takes either {column}= or {column}!=, but not both.")
        where[column] = values if column == name else {"not": values}
    return where


def _changes(given: Sequence[str]) -> dict[str, dict[str, str | None]]:
    changes: dict[str, dict[str, str | None]] = {}
    for text in given:
        column, _, change = text.partition(":")
        old, equals, new = change.partition("=")
        if not equals:
            raise ModelError(f"--recode takes COLUMN:OLD=NEW, not {text!r}.")
        changes.setdefault(column.strip(), {})[old] = new or None
    return changes


def pairs(flag: str, given: Sequence[str] | None) -> dict[str, list[str]]:
    """The values that a repeated `flag NAME=VALUE` gives for each name."""
    values: dict[str, list[str]] = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise ModelError(f"{flag} takes NAME=VALUE, not {text!r}.")
        values.setdefault(name.strip(), []).append(value.strip() or value)
    return values


def last_of_each(flag: str, given: Sequence[str] | None) -> dict[str, str]:
    return {name: values[-1] for name, values in pairs(flag, given).items()}


def listed(given: Sequence[str] | None) -> Sequence[str] | None:
    """`a,b` as two values. Values given apart may hold commas."""
    return [part.strip() for part in given[0].split(",")] if given and len(given) == 1 else given


def number(text: str) -> float | str:
    """The number, or else the text, for the model to accept or refuse."""
    try:
        return float(Fraction(text) if "/" in text else text)
    except (ValueError, ArithmeticError):
        return text

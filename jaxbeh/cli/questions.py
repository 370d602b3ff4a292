"""The commands that ask a saved fit a question."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from jaxbeh.cli.flags import Files, TimedReading, listed, pairs
from jaxbeh.cli.saved import file_of, open_fit
from jaxbeh.cli.terminal import show, show_notes
from jaxbeh.errors import DataError, ModelError

if TYPE_CHECKING:
    import pandas as pd

Saved = Annotated[Path, Parameter(help="A folder of results, or its fit.nc.")]
Quantity = Annotated[
    str, Parameter(help="A parameter, or arithmetic such as 'A + k' or 'v[True] - v[False]'.")
]
At = Annotated[
    list[str] | None,
    Parameter(help="COLUMN=VALUE: ask at this value of a predictor. Repeat it for more."),
]
People = Annotated[
    list[str] | None, Parameter(help="The column of people or items, for a row for each.")
]

_MOST_PRINTED = 200
_PREVIEW = 10


@Parameter(name="*")
@dataclass(frozen=True, eq=False, repr=False)
class Asking:
    """The flags of every question.

    Parameters
    ----------
    out
        A CSV file for the whole answer.
    likelihood
        FILE.py:NAME, for a fit of your own likelihood.
    """

    out: Path | None = None
    likelihood: str | None = None

    def open(self, fit: Path, *inputs: Path) -> Any:
        from jaxbeh.system import home

        if self.out and self.out.suffix.lower() != ".csv":
            raise DataError(f"--out must be a .csv file, not {self.out}.")
        if self.out and home.expanded(self.out).exists():
            for source in (x for x in map(home.expanded, inputs) if x.exists()):
                if home.expanded(self.out).samefile(source):
                    raise DataError(f"--out would replace {source}. Choose another name.")
        return open_fit(fit, self.likelihood)

    def answer(self, table: "pd.DataFrame", *, most: int = _MOST_PRINTED) -> int:
        from jaxbeh.results.display import as_text
        from jaxbeh.results.files import as_csv, write

        show(as_text(table[:most]).to_string(index=False))
        if len(table) > most:
            advice = "" if self.out else ". To keep them all, give --out FILE.csv"
            show(f"... and {len(table) - most:,} more rows{advice}")
        show_notes("Notes", table.attrs.get("notes", ()))
        if self.out:
            write(self.out, as_csv(table))
            show(f"Wrote {self.out}.")
        return 0


@Parameter(name="*")
@dataclass(frozen=True, eq=False, repr=False)
class Reporting(Asking):
    """The flags of a question whose answer suits a report.

    Parameters
    ----------
    report
        A title, under which the answer is kept in fit.nc and shown in the report.html beside it.
    """

    report: str | None = None

    def keep(self, table: "pd.DataFrame", fit: Any, saved: Path) -> int:
        status = self.answer(table)
        if self.report:
            path = file_of(saved)
            fit = fit.with_answer(self.report, table)
            fit.save(path)
            page = (
                path.with_name("report.html")
                if path.name == "fit.nc"
                else path.with_suffix(".html")
            )
            fit.report(page)
            show(f"Added it to {path} and {page}.")
        return status


def _at(given: Sequence[str] | None) -> dict[str, list[str]] | None:
    return pairs("--at", given) or None


def contrast(
    fit: Saved,
    quantity: Quantity,
    /,
    *,
    between: list[str] | None = None,
    within: list[str] | None = None,
    at: At = None,
    average: bool = False,
    accumulator: str | None = None,
    flags: Reporting = Reporting(),
) -> int:
    """Test a difference, a slope or an interaction in a saved fit.

    Example: jaxbeh contrast results "A + k" --between emphasis

    Parameters
    ----------
    between
        A factor, for each pair of its levels; a number, for its slope; or several, for their
        interaction. Without it, the quantity itself is set against 0.
    within
        Columns whose levels are kept apart. The column of people gives each person's contrast.
    average
        Average the contrasts of the --by groups, with a paired t interval.
    accumulator
        For a race: one level, such as True, or average.
    """
    opened = flags.open(fit)
    if accumulator is not None and not hasattr(opened.model, "choices"):
        raise ModelError("This model has no accumulators, so it takes no --accumulator.")
    options = {} if accumulator is None else {"accumulator": accumulator}
    asked = quantity, listed(between), listed(within)
    return flags.keep(opened.contrast(*asked, average=average, at=_at(at), **options), opened, fit)


def cells(
    fit: Saved,
    quantity: Quantity | None = None,
    /,
    *,
    at: At = None,
    within: People = None,
    flags: Reporting = Reporting(),
) -> int:
    """Show any quantity of a saved fit in each condition, or at values of your own.

    Example: jaxbeh cells results v --at coherence=0.1 --at coherence=0.4
    """
    opened = flags.open(fit)
    if not hasattr(opened, "cells"):
        raise ModelError("This model has no conditions. Its results are in curves.csv.")
    return flags.keep(opened.cells(quantity, _at(at), within=listed(within)), opened, fit)


def draws(
    fit: Saved,
    quantity: Quantity | None = None,
    /,
    *,
    at: At = None,
    within: People = None,
    flags: Asking = Asking(),
) -> int:
    """Write the draws of a saved fit as a tidy table.

    Example: jaxbeh draws results "A + k" --out draws.csv
    """
    table = flags.open(fit).draws(quantity, _at(at), within=listed(within))
    return flags.answer(table, most=_PREVIEW)


def predict(
    fit: Saved,
    design: Path | None = None,
    /,
    *,
    repeats: int = 1,
    seed: int | None = None,
    flags: Asking = Asking(),
) -> int:
    """Simulate trials from a saved fit, for its own rows or for new ones.

    Example: jaxbeh predict results design.csv --repeats 100 --out predicted.csv

    Parameters
    ----------
    design
        A file with a row for each new trial. People whom the fit does not know are new.
    repeats
        How many times each row is simulated.
    seed
        By default, that of the fit.
    """
    opened = flags.open(fit, *([design] if design else []))
    return flags.answer(opened.predict(design, seed, repeats=repeats), most=_PREVIEW)


def score(
    fit: Saved, files: Files, /, *, reading: TimedReading = TimedReading(), flags: Asking = Asking()
) -> int:
    """Give the log likelihood of held-out trials under a saved fit.

    Example: jaxbeh score results second-day.csv --out scores.csv
    """
    table = flags.open(fit, *files).log_likelihood(files, **reading.reading())
    status = flags.answer(table, most=_PREVIEW)
    show(f"The log likelihood of the {len(table):,} rows is {table['log_likelihood'].sum():.2f}.")
    return status


def correlate(
    fit: Saved,
    quantity: Quantity,
    covariate: str,
    /,
    *,
    file: Path | None = None,
    other: Path | None = None,
    flags: Reporting = Reporting(),
) -> int:
    """Correlate people's true values of a quantity with something else about them.

    Example: jaxbeh correlate results k age

    Parameters
    ----------
    covariate
        A column of the data, or another quantity.
    file
        A file with a row for each person, in which the covariate is a column.
    other
        Another fit of the same people, of which the covariate is a quantity.
    """
    if file and other:
        raise ModelError("The covariate is in either a --file or an --other fit, but not both.")
    opened = flags.open(fit, *([file] if file else []))
    source: Any = covariate
    if file:
        source = file, covariate
    elif other:
        source = open_fit(other, None), covariate
    return flags.keep(opened.correlate(quantity, source), opened, fit)


def reliability(fit: Saved, quantity: Quantity, /, *, flags: Reporting = Reporting()) -> int:
    """Say how well a saved fit tells people apart in a quantity.

    Example: jaxbeh reliability results "k[speed] - k[accuracy]"
    """
    opened = flags.open(fit)
    return flags.keep(opened.reliability(quantity), opened, fit)


COMMANDS = (contrast, cells, draws, predict, score, correlate, reliability)

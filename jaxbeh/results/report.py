"""One HTML file with a fit's notes, plots and tables; and its short form, for a notebook."""

import base64
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import jinja2
import pandas as pd

from jaxbeh.data.table import ON_READING
from jaxbeh.errors import listing
from jaxbeh.results import calls, methods
from jaxbeh.results.display import across_groups, as_text
from jaxbeh.results.files import write

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLES = {
    "across": ("Across the groups", "Quartiles of the estimates of the fits that converged."),
    "learning_trials": (
        "Learning trials",
        "The trial from which each holds; empty if it never does.",
    ),
    "cells": (
        "Estimates in natural units",
        "One row per parameter and condition, with 95% limits. Any times are in seconds.",
    ),
    "summary": ("Coefficients", "Each on the scale that its row names, with 95% limits."),
    "support": ("A mixture, or only skew?", "The lowest BIC describes the times best."),
    "subjects": ("People", "Columns that end in lower and upper are 95% limits."),
    "previous_trial": (
        "The previous trial",
        "The mean log odds ratio of neighbouring trials' classes. 0 is independence.",
    ),
    "overview": (
        "Trials and likelihood",
        "The log likelihood is at the estimate, without any prior. Any times are in seconds.",
    ),
}
_OPEN_UP_TO = 40  # Rows. A longer table starts folded.
_MOST_ROWS = 10_000
_MANY_GROUPS = 5


def write_report(
    path: str | os.PathLike[str],
    fit: Any,
    paragraph: str,
    checks: Mapping[str, str],
    *,
    files: Sequence[str] | None,
    command: str | None,
) -> None:
    source = f"The data are {listing(files, most=5)}." if files else "The data came as a table."
    tables = _tables(fit)
    commands = calls.in_each_shell(command) if command else {}
    page = _template("report.html").render(
        _about(fit),
        title=repr(fit.model).partition("\n")[0],
        on_data=[source, *filter(ON_READING.match, fit.notes)],
        on_fit=[note for note in fit.notes if not ON_READING.match(note)],
        checks=checks,
        goals=methods.GOALS,
        **_on_check(fit),
        figures=[(caption, _svg(fit.plot(kind))) for kind, caption in fit.captions().items()],
        tables=tables,
        answers=[(x, notes, as_text(y[:_MOST_ROWS]), len(y)) for x, notes, y in fit._answers()],
        open_up_to=_OPEN_UP_TO,
        paragraph=paragraph,
        references=methods.references(paragraph, fit.model),
        commands=[(line, listing(places, quoted=False)) for line, places in commands.items()],
        code=fit.code(),
        versions=fit.versions,
        seed=fit.seed,
        computed=fit.computed,
    )
    write(path, page.encode("utf-8", errors="backslashreplace"))


def _on_check(fit: Any) -> dict[str, Any]:
    """How many summaries were checked, and the first of those that misfit."""
    if fit._why_unchecked:
        return {"summaries": 0}
    check = fit.check()
    misfits = check[check.pop("misfit")]
    return {
        "summaries": len(check),
        "misfit_count": len(misfits),
        "misfit_rows": as_text(misfits[:_OPEN_UP_TO]),
    }


def _tables(fit: Any) -> list[tuple[str, str, str, pd.DataFrame, int]]:
    """For each table that has rows: its name, title, caption, text and full length."""
    tables = fit.tables()
    if fit.overview()["converged"].sum() >= _MANY_GROUPS:
        tables["across"] = across_groups(fit._of_converged())
    return [
        (name, title, caption, as_text(tables[name][:_MOST_ROWS]), len(tables[name]))
        for name, (title, caption) in _TABLES.items()
        if name in tables and len(tables[name])
    ]


def for_notebook(fit: Any) -> str:
    shown = [
        (title, as_text(table[:_OPEN_UP_TO]), len(table))
        for title, table in fit.highlights().items()
    ]
    return _template("notebook.html").render(_about(fit), notes=fit.notes, tables=shown)


def _about(fit: Any) -> dict[str, Any]:
    return {
        "headline": fit.headline(),
        "converged": fit.converged,
        "misfits": fit._misfits,
        "model": repr(fit.model),
    }


def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("jaxbeh.results", "pages")
    return jinja2.Environment(loader=loader, autoescape=True).get_template(name)


def _svg(figure: "Figure") -> str:
    from jaxbeh.results.images import image  # Here, since a notebook's summary needs none of it.

    return base64.b64encode(image(figure, "svg")).decode()

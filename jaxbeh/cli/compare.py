"""`jaxbeh compare`: rank saved fits."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from jaxbeh.cli.saved import file_of, open_fit
from jaxbeh.cli.terminal import show, show_notes
from jaxbeh.errors import DataError, ModelError


def compare(
    fits: list[Path],
    /,
    *,
    evidence: bool = False,
    leave_out: Literal["trials", "people"] | None = None,
    likelihood: list[str] | None = None,
    out: Path | None = None,
) -> int:
    """Rank saved fits of the same data, best first.

    Example: jaxbeh compare threshold drift --evidence --out ranking.csv

    Parameters
    ----------
    fits
        Folders of results, or their fit.nc files.
    evidence
        Rank them by Bayes factor, and print the priors.
    leave_out
        What LOO predicts: new trials of the same people, or new people.
    likelihood
        FILE.py:NAME, for fits of your own likelihood. Give it once, or once for each such fit.
    out
        A .csv file for the table.
    """
    if out is not None and out.suffix.lower() != ".csv":
        raise DataError("--out must end in .csv.")

    from jaxbeh.cli.output import NOT_CONVERGED
    from jaxbeh.results import files
    from jaxbeh.workflow import comparing

    paths = [file_of(fit) for fit in fits]
    loaded = dict(zip(_names(paths), _loaded(paths, likelihood or []), strict=True))
    table = comparing.compare(loaded, evidence=evidence, leave_out=leave_out)
    show(table.to_string(index=False, float_format="{:.2f}".format))
    show_notes("\nNotes", table.attrs["notes"])
    if out is not None:
        files.write(out, files.as_csv(table))
        show(f"Wrote {out}.")
    is_sound = table.filter(["converged", "reliable"]).to_numpy().all()
    return 0 if is_sound else NOT_CONVERGED


def _names(paths: Sequence[Path]) -> list[str]:
    """Those of their folders or files, with as much of the path as tells them apart."""
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100
    whole = [path.parent if path.name == "fit.nc" else path.with_suffix("") for path in whole]
    for parts in range(1, max(len(path.parts) for path in whole) + 1):
        names = [Path(*path.parts[-parts:]).as_posix() for path in whole]
        if len(set(names)) == len(names):
            return names
    if len(set(paths)) < len(paths):
        raise DataError("The same fit is named twice. Name each once.")
    return [path.as_posix() for path in paths]


def _loaded(paths: Sequence[Path], likelihoods: Sequence[str]) -> list[Any]:
    fits = [open_fit(path, None) for path in paths]
    custom = [i for i, fit in enumerate(fits) if "likelihood" in fit.model.to_plain()]
    if not likelihoods:
        return fits
    if not custom or len(likelihoods) not in (1, len(custom)):
        raise ModelError(
            f"{len(custom)} of these fits have a likelihood of your own. Give --likelihood once "
            "for all of those, or once for each in their order."
        )
    for i, likelihood in zip(custom, itertools.cycle(likelihoods)):
        fits[i] = open_fit(paths[i], likelihood)
    return fits

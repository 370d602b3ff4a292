"""A saved fit, as a command's argument."""

from pathlib import Path
from typing import Any

from jaxbeh.system import home


def file_of(fit: Path) -> Path:
    """From a folder of results, or the file itself."""
    path = home.expanded(fit)
    return path / "fit.nc" if path.is_dir() else path


def open_fit(fit: Path, likelihood: str | None) -> Any:
    """`likelihood` is FILE.py:NAME, for a fit of the user's own."""
    from jaxbeh.cli.custom import load_likelihood
    from jaxbeh.workflow.loading import load

    return load(file_of(fit), likelihood=load_likelihood(likelihood) if likelihood else None)

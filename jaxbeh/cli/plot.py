"""`jaxbeh plot`: one plot of a saved fit."""

import re
from pathlib import Path

from jaxbeh.cli.flags import listed
from jaxbeh.cli.saved import open_fit
from jaxbeh.cli.terminal import show, show_notes
from jaxbeh.errors import DataError, ModelError, listing

_FORMS = ("png", "pdf", "svg")
_ARGUMENT = re.compile(r"`(split|along|group|by|likelihood)`")


def plot(
    fit: Path,
    kind: str | None = None,
    /,
    *,
    split: list[str] | None = None,
    along: str | None = None,
    group: str | None = None,
    likelihood: str | None = None,
    out: Path | None = None,
) -> int:
    """Draw one plot of a saved fit, or list the kinds that it has.

    Example: jaxbeh plot results delta --split age --out delta.pdf

    Parameters
    ----------
    fit
        A folder of results, or its fit.nc.
    kind
        Such as delta, qp or psychometric. Without it, the fit's kinds are listed.
    split
        Any column of the data, whose values are shown apart. Repeat it, or use commas, for several.
    along
        The column whose values delta, qp, psychometric or chronometric compares.
    group
        The one person, learner or --by group to show.
    likelihood
        FILE.py:NAME, for a fit of your own likelihood.
    out
        A .png, .pdf or .svg file. By default it is plot-KIND.png in the current folder.
    """
    if out is not None and out.suffix[1:].lower() not in _FORMS:
        raise DataError(f"--out must end in {listing((f'.{x}' for x in _FORMS), last='or')}.")

    from jaxbeh.results.files import write
    from jaxbeh.results.images import image

    loaded = open_fit(fit, likelihood)
    if not any((kind, split, along, group, out)):
        kinds = [f"{name}: {caption}" for name, caption in loaded.captions().items()]
        show_notes("Name one of these plots", kinds)
        if not kinds:
            raise ModelError("This fit has no plots, since no group converged.")
        return 0
    try:
        figure = loaded.plot(kind, group, split=listed(split), along=along)
    except ModelError as error:
        raise ModelError(_ARGUMENT.sub(r"--\1", str(error))) from None
    out = out or Path(f"plot-{kind or loaded._main_plot}.png")
    write(out, image(figure, out.suffix[1:].lower()))
    show(f"Wrote {out}.")
    return 0

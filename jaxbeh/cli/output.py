"""What a command prints, and the files that it writes."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from jaxbeh.cli import folder, process
from jaxbeh.cli.terminal import show, show_notes
from jaxbeh.cli.writing import Writing
from jaxbeh.data.reading import paths
from jaxbeh.errors import DataError
from jaxbeh.inference.progress import working
from jaxbeh.results import calls, storage
from jaxbeh.results.display import as_text
from jaxbeh.results.files import as_csv
from jaxbeh.results.fit import Fit
from jaxbeh.results.images import image
from jaxbeh.results.planned import Repeated
from jaxbeh.system import home, interrupts, scratch

NOT_CONVERGED = 3
NOT_AS_ASKED = 4
SIMULATED = "simulated.csv"
_MOST_ROWS = 200


def require_folder(out: Path, files: Sequence[Path] = ()) -> None:
    """Fail before the fit, not after it, if its results would have nowhere to go."""
    out = home.expanded(out)
    if any(_same(path, out) and path.is_dir() for path in paths(files)):
        raise DataError(
            f"{out} is the folder of data, so results there would be read as trials next time. "
            "Choose another --out."
        )
    folder.require_writable(out)


def show_and_write(fit: Fit, out: Path, *, plots: str | None = None) -> int:
    """Write the results and print them. Returns the exit status."""
    return show_fit(fit, write_fit(fit, out, plots=plots))


def write_fit(
    fit: Fit, out: Path, *, plots: str | None = None, simulated: pd.DataFrame | None = None
) -> Writing:
    """The fit and its tables go in place first, since drawing is slow and more likely to fail.

    `simulated` are the fit's data, if they have no file yet.
    """
    out = home.expanded(out)
    find_earlier = partial(_earlier_result, inputs=paths(fit._call["data"]))
    pictures = {f"plot-{kind}.{plots}": kind for kind in fit.captions()} if plots else {}
    later = [*pictures, "report.html"]
    with Writing(out, stem="results") as writing, working("Writing the results"):
        with interrupts.postponed(only_once=True):
            contents = {}
            with writing.attempting("the tables"):
                contents = {f"{stem}.csv": as_csv(table) for stem, table in fit.tables().items()}
                if not fit._why_unchecked:
                    contents["check.csv"] = as_csv(fit.check())
            if simulated is not None:
                contents[SIMULATED] = as_csv(simulated)
                fit = _with_data_in(out, fit)
            command = calls.as_command(process.arguments.get())
            fit = fit._with_call(command=command, written=sorted(["fit.nc", *contents, *later]))
            with writing.attempting("fit.nc"):
                # It goes in first and out last, since it lists the rest.
                contents = {"fit.nc": storage.to_bytes(fit._tree()), **contents}
            writing.place(contents, later, find_earlier)
        if simulated is not None and writing.folder and writing.folder != out:
            fit = _with_data_in(writing.folder, fit)
            writing.add("fit.nc", fit.save)
        for name, kind in pictures.items():
            writing.add(name, partial(_write_plot, partial(fit.plot, kind)))
        writing.add("report.html", fit.report)
    return writing


def show_fit(fit: Fit, writing: Writing) -> int:
    """Returns the exit status."""
    try:
        show(f"{fit.model!r}\n")
        for title, table in fit.highlights().items():
            show(f"{title}\n{as_text(table[:_MOST_ROWS]).to_string(index=False)}")
            if len(table) > _MOST_ROWS:
                show(f"... and {len(table) - _MOST_ROWS:,} more rows")
            show("")
        show_notes("Notes", fit.notes)
        show(f"\n{fit.headline()}")
    finally:
        writing.show()
    if not writing.as_asked:
        return NOT_AS_ASKED
    return 0 if fit.converged else NOT_CONVERGED


def show_and_write_repeats(result: Repeated, name: str, out: Path, plots: str) -> int:
    """`name` begins each file's. If any such file exists, they go to a new folder."""
    picture = f"{name}.{plots}"
    with Writing(home.expanded(out), stem=name) as writing:
        with interrupts.postponed(only_once=True):
            contents = {f"{name}-repeats.csv": as_csv(result.repeats())}
            with writing.attempting(f"{name}.csv"):
                contents[f"{name}.csv"] = as_csv(result.summary())
            writing.place(contents, [picture], find_earlier=lambda _: ())
        writing.add(picture, partial(_write_plot, result.plot))
    try:
        show(f"{result.model!r}\n\n{result!r}\n")
    finally:
        writing.show()
    return 0 if writing.as_asked else NOT_AS_ASKED


def _write_plot(draw: Callable[[], Figure], path: Path) -> None:
    scratch.write(path, image(draw(), path.suffix[1:]))


def _with_data_in(folder: Path, fit: Fit) -> Fit:
    return fit._with_call(data=[home.without_home(str(folder / SIMULATED))])


def _earlier_result(out: Path, inputs: Sequence[Path]) -> list[Path]:
    """The files that an earlier command wrote, but for any that this one read. fit.nc is last."""
    try:
        written = storage.header(out / "fit.nc").get("call", {}).get("written", ())
    except DataError:
        return []
    ours = [path for path in out.iterdir() if path.name in written]
    earlier = [path for path in ours if not any(_same(path, source) for source in inputs)]
    return sorted(earlier, key=lambda path: (path.name == "fit.nc", path.name))


def _same(one: Path, other: Path) -> bool:
    """However each is spelt, linked or capitalised."""
    try:
        return one.samefile(other)
    except OSError:
        return False

"""The `jaxbeh` command. JAX and pandas load only once a command runs, so help is quick."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

from jaxbeh.catalogue import MODELS
from jaxbeh.cli import models, planning, process, questions
from jaxbeh.cli.compare import compare
from jaxbeh.cli.custom import CustomFlags
from jaxbeh.cli.flags import Files, TimedReading, listed
from jaxbeh.cli.plot import plot
from jaxbeh.cli.process import run_lean
from jaxbeh.cli.responses import FLAGS
from jaxbeh.cli.terminal import as_flags
from jaxbeh.errors import DataError, ModelError

BAD_INPUT = 2
INTERRUPTED = 130
if TYPE_CHECKING:
    _Demonstrated = str
else:
    _Demonstrated = Literal[tuple(entry.command for entry in MODELS.values())]

app = App(
    name="jaxbeh",
    help="Fit models of behaviour to trial files. Start with: jaxbeh demo, or jaxbeh check FILE",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


_FLAGS = [models.model_flags(entry, FLAGS[entry.response]) for entry in MODELS.values()]
for _flags in (*_FLAGS, CustomFlags):
    models.add_fit(app, _flags)
    planning.add_recover(_flags)
    planning.add_power(_flags)
app.command(planning.recover)
app.command(planning.power)
for _question in (*questions.COMMANDS, plot, compare):
    app.command(_question)


@app.command
def check(
    files: Files,
    /,
    *,
    rt: str | None = None,
    column: Annotated[
        list[str] | None,
        Parameter(alias=["--choice", "--stimulus", "--response", "--correct", "--subject", "--by"]),
    ] = None,
    flags: TimedReading = TimedReading(),
) -> int:
    """Show how files are read: the columns, the unit, the labels, and the rows left out.

    Example: jaxbeh check data/ --rt key_resp.rt --column key_resp.keys

    Parameters
    ----------
    files
        Files or a folder.
    rt
        The column of response times. Without it, likely ones are listed.
    column
        A column that the fit will use. Its labels are listed, and rows without one are counted.
    """
    from jaxbeh.cli.check import run_check

    return run_check(files, rt, listed(column) or (), flags.reading())


@app.command
def demo(
    model: _Demonstrated = "rdm",
    /,
    *,
    seed: int = 0,
    out: Path = Path("jaxbeh-demo"),
) -> int:
    """Simulate an experiment, fit it, and show the estimates beside the true values.

    Example: jaxbeh demo sdt

    Parameters
    ----------
    model
        The model to show.
    seed
        For the simulated trials.
    out
        The folder for the trials and the results.
    """
    from jaxbeh.cli.demo import run_demo

    return run_demo(model, seed, out)


def main(arguments: Sequence[str] | None = None) -> int:
    process.arguments.set(sys.argv[1:] if arguments is None else arguments)
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 0
    except (CycloptsError, DataError, ModelError, OSError) as error:
        print(f"jaxbeh: {as_flags(str(error))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def run() -> None:
    """The entry point of the installed command."""
    run_lean(main)

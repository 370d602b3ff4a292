"""The `jaxbeh` command. JAX and pandas load only once a command runs, so help is quick."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

import jaxbeh as jb
from jaxbeh.cli import models, planning, process
from jaxbeh.cli.flags import Common, Files, Timed, TimedReading, listed
from jaxbeh.cli.process import run_lean
from jaxbeh.cli.terminal import as_flags
from jaxbeh.errors import DataError, ModelError

BAD_INPUT, INTERRUPTED = 2, 130

app = App(
    name="jaxbeh",
    help="Fit models of behaviour to trial files. Start with: jaxbeh demo, or jaxbeh check FILE",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


_DEFAULTS, _TIMED = Common(), Timed()


def _add_choice_model(name: str, own: type[models.Race], title: str, formula: str) -> None:
    def command(
        files: Files,
        /,
        *,
        flags: models.Race = own(),
        method: Literal["mle", "nuts", "laplace"] | None = None,
        common: Timed = _TIMED,
    ) -> int:
        """Fit {title}.

        Example: jaxbeh {name} trials.csv --choice key --stimulus side -f "{formula}" --by subject

        Parameters
        ----------
        method
            By default mle, or nuts with group effects, for which laplace is quicker.
        """
        return common.write(common.fit(flags, files, method))

    command.__annotations__["flags"] = own
    command.__doc__ = (command.__doc__ or "").format(name=name, title=title, formula=formula)
    app.command(command, name=name)


_add_choice_model("rdm", models.Race, "the racing diffusion model", "k ~ emphasis")
_add_choice_model("lba", models.Ballistic, "the linear ballistic accumulator", "k ~ emphasis")
_add_choice_model("wiener", models.Diffusion, "the Wiener diffusion model", "a ~ emphasis")


@app.command
def sdt(
    files: Files,
    /,
    *,
    flags: models.Detection = models.Detection(),
    method: Literal["nuts", "mle", "moments"] = "nuts",
    common: Common = _DEFAULTS,
) -> int:
    """Fit hierarchical signal detection to yes/no answers or confidence ratings.

    Example: jaxbeh sdt trials.csv --stimulus old --response said_old -f "d ~ condition"

    Parameters
    ----------
    files
        Files or a folder, with a row per trial or with the counts hits, n_signal, false_alarms
        and n_noise.
    method
        Posterior sampling, maximum likelihood, or the moment estimator.
    """
    return common.write(common.fit(flags, files, method))


@app.command
def learning(
    files: Files,
    /,
    *,
    flags: models.Curves,
    between: str | None = None,
    learner: list[str] | None = None,
    method: Literal["grid", "em", "mle", "nuts"] = "grid",
    common: Timed = _TIMED,
) -> int:
    """Fit learning curves, and find the trial by which each learner is above chance.

    Example: jaxbeh learning trials.csv --chance 0.5 --rt rt --by animal --between lesion

    Parameters
    ----------
    files
        Files or a folder with one row per trial or block.
    between
        A column of groups of learners, whose curves are compared in groups.csv and the report.
    learner
        With --between: the column that names a learner who has several runs.
    method
        grid is exact and integrates the parameters out. em is that of Prerau et al. (2009).
    """
    if between:  # A misspelt column should not wait for the fit.
        jb.read(files, columns=[between, *(listed(learner) or ())], **common.reading())
    fit = common.fit(flags, files, method)
    return common.write(fit.with_groups(between, learner=listed(learner)) if between else fit)


@app.command
def mixture(
    files: Files,
    /,
    *,
    flags: models.Mixtures = models.Mixtures(),
    method: Literal["em", "mle", "nuts"] | None = None,
    common: Timed = _TIMED,
) -> int:
    """Classify responses as rapid or slow with a mixture of response times.

    Example: jaxbeh mixture trials.csv --subject id --cycle 1 -f "weight ~ group + (1 | id)"

    Parameters
    ----------
    method
        By default em, or nuts if there are formulas.
    """
    return common.write(common.fit(flags, files, method))


@app.command
def learning_race(
    files: Files,
    /,
    *,
    flags: models.Joint = models.Joint(),
    method: Literal["mle", "nuts"] = "mle",
    common: Timed = _TIMED,
) -> int:
    """Fit a race between two responses whose drifts follow a learning curve.

    Example: jaxbeh learning-race trials.csv --trial trial --run block --by subject

    Parameters
    ----------
    method
        Maximum likelihood, or posterior sampling.
    """
    return common.write(common.fit(flags, files, method))


app.command(planning.recover)
app.command(planning.power)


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
    model: Literal["rdm", "lba", "wiener", "sdt", "learning", "mixture", "learning-race"] = "rdm",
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
    process.cache_compilations()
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

"""The commands `recover` and `power`, each with a subcommand per model."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import App, Parameter

import jaxbeh as jb
from jaxbeh import shell
from jaxbeh.catalogue import MODELS, ModelEntry
from jaxbeh.cli.flags import last_of_each, listed, number
from jaxbeh.cli.models import add_command
from jaxbeh.cli.responses import ModelFlags
from jaxbeh.errors import ModelError


def _recover_example(entry: ModelEntry) -> str:
    example = entry.example
    needs_file = example.design or example.people > 1
    design = ["design.csv"] if needs_file else shell.flags(trials=example.trials)
    flags = shell.flags(**entry.example_options, true=example.true)
    return shell.join(["recover", entry.command, *design, *flags], "sh")


def _power_example(entry: ModelEntry) -> str:
    example = entry.example
    if example.effect:
        design = ["design.csv"] if example.design else []
        flags = shell.flags(effect=example.effect, true=example.true)
    else:
        design = ["design.csv"]
        flags = shell.flags(
            [example.formula], effect=example.formula, true=example.true_by_condition
        )
    sizes = shell.flags(
        trials=[example.trials // 2, example.trials],
        people=[example.people, 2 * example.people] if example.people > 1 else None,
    )
    options = shell.flags(**entry.example_options)
    return shell.join(["power", entry.command, *design, *sizes, *options, *flags], "sh")


_FIRST = next(iter(MODELS.values()))
recover = App(
    name="recover",
    help="Simulate and refit a model many times, to see how well its parameters come back.\n\n"
    f"Example: jaxbeh {_recover_example(_FIRST)}",
)
power = App(
    name="power",
    help="Find how many people and trials an effect needs.\n\n"
    f"Example: jaxbeh {_power_example(_FIRST)}",
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Repeats:
    """The flags of both commands.

    Parameters
    ----------
    true
        NAME=VALUE for each parameter. Give a value per condition as v=1,3; or a range, from which
        each experiment draws its own, as k=0.5:1.5.
    fixed
        NAME=VALUE: hold a parameter constant.
    repeats
        How many experiments to simulate.
    method
        How each is fitted. By default, as the model's own command does.
    seed
        For the simulations.
    checkpoint
        A folder that keeps the work so far, from which the same command goes on.
    out
        The folder for the results.
    plots
        The kind of file for the plot.
    """

    true: list[str]
    fixed: list[str] | None = None
    repeats: int = 200
    method: str | None = None
    seed: int = 0
    checkpoint: Path | None = None
    out: Path = Path("results")
    plots: Literal["svg", "pdf", "png"] = "png"

    def run(self, verb: Callable[..., Any], flags: ModelFlags, design: Any, **options: Any) -> int:
        from jaxbeh.cli.output import require_folder, show_and_write_repeats

        require_folder(self.out)
        true = {name: _truth(text) for name, text in last_of_each("--true", self.true).items()}
        result = verb(
            flags.model(self.fixed),
            true,
            design,
            repeats=self.repeats,
            method=self.method,
            seed=self.seed,
            checkpoint=self.checkpoint,
            **options,
        )
        return show_and_write_repeats(result, type(result).__name__.lower(), self.out, self.plots)


def _truth(text: str) -> Any:
    if "," in text:
        return [_truth(part) for part in text.split(",")]
    if ":" not in text:
        return number(text)
    import numpyro.distributions as dist

    low, high = map(number, text.split(":", 1))
    if not (isinstance(low, float) and isinstance(high, float) and low < high):
        raise ModelError(f"A range is two numbers in order, as in 0.5:1.5, not {text!r}.")
    return dist.Uniform(low, high)


def _sizes(given: list[str] | None) -> Any:
    return given and [int(x) if x.isdigit() else x for x in listed(given) or ()]


def add_recover(flags_type: type[ModelFlags]) -> None:
    def command(
        design: Path | None = None,
        /,
        *,
        flags: ModelFlags,
        trials: int | None = None,
        common: _Repeats,
    ) -> int:
        """Parameters
        ----------
        design
            A file with a row per trial of one fit, and the columns that the model reads.
        trials
            In place of a design, if the model reads no columns.
        """
        if (design is None) == (trials is None):
            raise ModelError("Give either a file with the design, or --trials.")
        return common.run(jb.recover, flags, design or trials)

    example = _recover_example(flags_type.entry)
    add_command(recover, command, flags_type, "Recover this model's parameters.", example)


def add_power(flags_type: type[ModelFlags]) -> None:
    def command(
        design: Path | None = None,
        /,
        *,
        flags: ModelFlags,
        effect: str,
        trials: list[str],
        people: list[str] | None = None,
        null: float | None = None,
        accumulator: str | None = None,
        common: _Repeats,
    ) -> int:
        """Parameters
        ----------
        design
            A file with one round of the conditions, if the model reads any.
        effect
            A row of the summary; PARAMETER~COLUMN for a contrast; above_chance or improved; or
            supported.
        trials
            Each person's, such as 100,200,400.
        people
            Such as 10,20,40, for a model in which people differ.
        null
            The value that an interval must leave out: 1 for sigma_s, and otherwise 0.
        accumulator
            For a contrast of a race's parameter that differs by accumulator: one of them, such as
            True for the matching one, or average.
        """
        contrast = tuple(part.strip() for part in effect.split("~"))
        return common.run(
            jb.power,
            flags,
            design,
            effect=contrast if "~" in effect else effect,
            trials=_sizes(trials),
            people=_sizes(people),
            null=null,
            accumulator=accumulator,
        )

    example = _power_example(flags_type.entry)
    add_command(power, command, flags_type, "Find this model's power.", example)

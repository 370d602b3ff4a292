"""The commands `recover` and `power`, each with a subcommand per model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cyclopts import App, Parameter

import jaxbeh as jb
from jaxbeh.cli import models, process
from jaxbeh.cli.flags import held, listed, number, pairs
from jaxbeh.errors import ModelError

_MODELS = {
    "rdm": models.Race,
    "lba": models.Ballistic,
    "wiener": models.Diffusion,
    "sdt": models.Detection,
    "learning": models.Curves,
    "mixture": models.Mixtures,
    "learning-race": models.Joint,
}
_TRUTHS = {
    "rdm": "--correct correct --true v=1,3 --true A=0.5 --true k=1 --true ndt=0.25",
    "lba": "--correct correct --true v=1,3 --true A=0.5 --true k=1 --true ndt=0.25",
    "wiener": "--correct correct --true v=1.5 --true a=1.5 --true sv=0.8 --true ndt=0.25",
    "sdt": "--true d=1.5 --true c=0 --true sigma_s=1.3 --true sigma_d=0.5 --true sigma_c=0.3",
    "learning": "--chance 0.5 --true q=0.1",
    "mixture": "--true weight=0.5 --true mean[1]=0.3 --true mean[2]=0.7 --true sd[1]=0.1 "
    "--true sd[2]=0.1",
    "learning-race": "--true v=1.5 --true A=0.5 --true k=1 --true ndt=0.3 --true q=0.03",
}
_EFFECTS = {
    **dict.fromkeys(("rdm", "lba"), "v_match[True]"),
    "wiener": "v",
    "sdt": "sigma_s --people 20,40",
    "mixture": "supported",
}

recover = App(
    name="recover",
    help="Simulate and refit a model many times, to see how well its parameters come back.\n\n"
    f"Example: jaxbeh recover rdm --trials 400 {_TRUTHS['rdm']}",
)
power = App(
    name="power",
    help="Find how many people and trials an effect needs.\n\n"
    f"Example: jaxbeh power learning --trials 50,100 --effect above_chance {_TRUTHS['learning']}",
)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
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

    def run(self, verb: Any, flags: Any, design: Any, **options: Any) -> int:
        process.cache_compilations()
        from jaxbeh.cli.output import require_folder, show_and_write_repeats

        require_folder(self.out)
        truths = {name: _truth(x[-1]) for name, x in pairs("--true", self.true).items()}
        options |= {
            name: getattr(self, name) for name in ("repeats", "method", "seed", "checkpoint")
        }
        result = verb(flags.model(held(self.fixed)), truths, design, **options)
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


def _add(name: str, own: Any) -> None:
    default = {} if own is models.Curves else {"flags": own()}

    def recover_model(
        design: Path | None = None, /, *, flags: Any, trials: int | None = None, common: _Repeats
    ) -> int:
        """Recover this model's parameters.

        Parameters
        ----------
        design
            A file with a row per trial of one fit, and the columns that the model reads.
        trials
            In place of a design, if the model reads no columns.
        """
        if (design is None) == (trials is None):
            raise ModelError("Give either a file with the design, or --trials.")
        return common.run(jb.recover, flags, design or trials)

    def power_model(
        design: Path | None = None,
        /,
        *,
        flags: Any,
        effect: str,
        trials: list[str],
        people: list[str] | None = None,
        null: float | None = None,
        common: _Repeats,
    ) -> int:
        """Find this model's power.

        Parameters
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
        """
        contrast = tuple(part.strip() for part in effect.split("~"))
        sizes = {"trials": _sizes(trials), "people": _sizes(people), "null": null}
        return common.run(
            jb.power, flags, design, effect=contrast if "~" in effect else effect, **sizes
        )

    size = "design.csv" if name == "sdt" else "--trials 200"
    examples = {
        recover_model: (recover, f"recover {name} {size}"),
        power_model: (
            power,
            f"power {name} --trials 50,100 --effect {_EFFECTS.get(name, 'above_chance')}",
        ),
    }
    for function, (app, start) in examples.items():
        function.__annotations__["flags"] = own
        function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), **default}
        example = f"\n\n        Example: jaxbeh {start} {_TRUTHS[name]}\n"
        function.__doc__ = (function.__doc__ or "").replace("\n", example, 1)
        app.command(function, name=name)


for _name, _flags in _MODELS.items():
    _add(_name, _flags)

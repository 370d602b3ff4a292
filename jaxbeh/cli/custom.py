"""The command `custom`, for a likelihood in a Python file of the user's."""

import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from cyclopts import Parameter

import jaxbeh as jb
from jaxbeh.catalogue import Example, ModelEntry
from jaxbeh.cli.flags import last_of_each
from jaxbeh.cli.responses import ChoiceAndTimeFlags, read_by
from jaxbeh.errors import ModelError, listing, suggest
from jaxbeh.system import home

_MODULE = "jaxbeh_custom_likelihood"  # Not the file's own name, which a library may have.


def _columns(given: Sequence[str]) -> dict[str, str]:
    return last_of_each("--column", given)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _OfLikelihood:
    """The flags that say what to fit.

    Parameters
    ----------
    likelihood
        FILE.py:NAME, a Python file and the jb.Likelihood in it. The file is run, so name only one
        that you trust. Its response decides which of the flags of choices and times apply.
    columns
        ARGUMENT=COLUMN: the column for one of the likelihood's inputs, or for an outcome that is
        a plain number, if it has another name in the data.
    """

    likelihood: str
    columns: Annotated[list[str] | None, Parameter(name="--column")] = read_by(_columns)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CustomFlags(ChoiceAndTimeFlags, _OfLikelihood):
    entry = ModelEntry(
        "Custom",
        "core.custom",
        "custom",
        "a likelihood of your own",
        "any",
        Example(
            {"mu": 0.4, "sigma": 0.3},
            varied="mu",
            options={"likelihood": "my_model.py:lognormal"},
            usage='--likelihood my_model.py:lognormal -f "mu ~ load" --by subject',
        ),
    )

    def model(self, fixed: Sequence[str] | None) -> Any:
        options = self.options(fixed)
        formulas = options.pop("formula", ())
        likelihood = load_likelihood(options.pop("likelihood"))
        known = jb.Custom.arguments(likelihood)
        for name in options:
            if name not in known:
                _refuse_flag(name, options[name], likelihood)
        return jb.Custom(likelihood, *formulas, **options)


def _refuse_flag(name: str, value: Any, likelihood: "jb.Likelihood") -> None:
    flag = f"--{name.replace('_', '-')}"
    message = f"A likelihood with response={likelihood.response!r} takes no {flag}."
    if name in (*likelihood.outcomes, *likelihood.inputs):
        message += f" Name that column with --column {name}={value}."
    raise ModelError(message)


def load_likelihood(address: str) -> "jb.Likelihood":
    """From `FILE.py:NAME`."""
    file, _, name = address.rpartition(":")
    if not (file and name.isidentifier()):  # A path on Windows has a colon of its own.
        file = address.removesuffix(":")
        name = ""
    variables = vars(_run(home.expanded(Path(file))))
    if isinstance(variables.get(name), jb.Likelihood):
        return variables[name]
    known = [key for key, value in variables.items() if isinstance(value, jb.Likelihood)]
    if not known:
        raise ModelError(
            f"{file} defines no jb.Likelihood. Give one a name at the top level of the file, as in "
            "my_model = jb.Likelihood(log_prob, ...), and use --likelihood FILE.py:my_model."
        )
    if not name:
        raise ModelError(
            f"Name the likelihood too, as in --likelihood {file}:{known[0]}. The file has "
            f"{listing(known)}."
        )
    raise ModelError(f"{file} has no jb.Likelihood called {name!r}. {suggest(name, known)}")


def _run(path: Path) -> ModuleType:
    """As `import` would, so it skips what is under `if __name__ == "__main__"`."""
    if not path.is_file():
        raise ModelError(f"There is no file {path}. --likelihood takes FILE.py:NAME.")
    module = ModuleType(_MODULE)
    module.__file__ = str(path)
    sys.modules[_MODULE] = module
    sys.path.append(str(path.resolve().parent))  # So that it can import the files beside it.
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"Line {lines[-1]} of {path}" if lines else str(path)
        raise ModelError(f"{place} failed with {type(error).__name__}: {error}") from error
    return module

"""Each model's commands, built from its entry in the catalogue."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, field, fields, make_dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from jaxbeh.catalogue import ModelEntry
from jaxbeh.cli.flags import Common, last_of_each
from jaxbeh.cli.responses import ModelFlags, read_by


def model_flags(entry: ModelEntry, of_response: type[ModelFlags]) -> type[ModelFlags]:
    """The flags of the model's kind of response, and its own."""
    added: list[Any] = []
    for flag in entry.flags:
        if flag.name in {common.name for common in fields(of_response.of_a_fit)}:
            raise ValueError(f"{entry.name} cannot have a flag {flag.name!r}, which every fit has.")
        annotation = Annotated[flag.type | None, Parameter(help=flag.help)]
        added.append((flag.name, annotation, field(default=None)))
    if entry.inputs:
        text = f"NAME=COLUMN: the column for {' or '.join(entry.inputs)}, if it has another name."
        annotation = Annotated[list[str] | None, Parameter(name="--column", help=text)]
        added.append(("columns", annotation, read_by(partial(last_of_each, "--column"))))
    for inherited in fields(of_response):
        if inherited.name in entry.lacks:  # If it is given all the same, the model says why not.
            annotation = Annotated[inherited.type, Parameter(show=False)]
            added.append(
                (inherited.name, annotation, field(default=None, metadata=inherited.metadata))
            )
    return make_dataclass(
        f"{entry.name}Flags",
        added,
        bases=(of_response,),
        # Python 3.11 would put it in a standard module, and cyclopts would then see no flags.
        namespace={"entry": entry, "__doc__": "", "__module__": __name__},
        frozen=True,
        kw_only=True,
        eq=False,
        repr=False,
    )


def add_command(
    app: App, command: Callable[..., int], flags: type[ModelFlags], summary: str, example: str
) -> None:
    """`command` has an argument `flags`, and a docstring that describes only its parameters."""
    command.__annotations__["flags"] = flags
    if all(flag.default is not MISSING for flag in fields(flags)):
        command.__kwdefaults__ = {**(command.__kwdefaults__ or {}), "flags": flags()}
    command.__doc__ = f"{summary}\n\nExample: jaxbeh {example}\n\n{inspect.getdoc(command) or ''}"
    app.command(command, name=flags.entry.command)


def add_fit(app: App, flags_type: type[ModelFlags]) -> None:
    entry = flags_type.entry

    def fit(
        files: list[Path],
        /,
        *,
        flags: ModelFlags,
        method: str | None = None,
        common: Common = flags_type.of_a_fit(),
    ) -> int:
        return common.write(common.fit(flags.model, files, method))

    methods: Any = Literal[tuple(entry.methods)]  # pyright: ignore[reportInvalidTypeForm]
    fit.__annotations__ |= {
        "files": Annotated[list[Path], Parameter(json_list=False, help=flags_type.on_files)],
        "method": Annotated[methods | None, Parameter(help=entry.on_methods)],
        "common": flags_type.of_a_fit,
    }
    usage = entry.example.usage or flags_type.usage.format(entry.example.varied)
    add_command(app, fit, flags_type, f"Fit {entry.title}.", f"{entry.command} trials.csv {usage}")

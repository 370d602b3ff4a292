"""Each model's commands, built from its entry in the catalogue."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, field, fields, make_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from jaxbeh.catalogue import ModelEntry
from jaxbeh.cli.flags import Common
from jaxbeh.cli.responses import ModelFlags


def model_flags(entry: ModelEntry, of_response: type[ModelFlags]) -> type[ModelFlags]:
    """The flags of the model's kind of response, and its own."""
    added: list[Any] = []
    for flag in entry.flags:
        annotation = Annotated[flag.type | None, Parameter(help=flag.help)]
        added.append((flag.name, annotation, field(default=None)))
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

"""Every model and kind of response, named once. It is all text, so that `--help` loads no JAX."""

import importlib
from typing import Any, NamedTuple


def _load(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"jaxbeh.{module}"), name)


class ResponseEntry(NamedTuple):
    name: str  # Of its class.
    module: str
    outcomes: tuple[str, ...] = ()  # What a likelihood calls them, unless it may choose.

    def load(self) -> Any:
        return _load(self.module, self.name)


class ModelEntry(NamedTuple):
    name: str  # Of its class, which is `jb.<name>`.
    module: str
    command: str
    title: str  # Follows "Fit".

    def load(self) -> Any:
        return _load(self.module, self.name)


RESPONSES = {
    "numbers": ResponseEntry("Numbers", "responses.numbers.response"),
    "time": ResponseEntry("Time", "responses.times.response", ("rt",)),
    "choice_and_time": ResponseEntry(
        "ChoiceAndTime", "responses.choices.response", ("rt", "choice")
    ),
}

_MODELS = (
    ModelEntry("RDM", "race.rdm_model", "rdm", "the racing diffusion model"),
    ModelEntry("LBA", "race.lba_model", "lba", "the linear ballistic accumulator"),
    ModelEntry("Wiener", "race.wiener_model", "wiener", "the Wiener diffusion model"),
    ModelEntry("LNR", "race.lnr", "lnr", "the lognormal race"),
    ModelEntry("Times", "times", "times", "a skewed distribution to the times of one response"),
    ModelEntry("SDT", "sdt.model", "sdt", "signal detection"),
    ModelEntry("Learning", "learning.model", "learning", "learning curves"),
    ModelEntry("Mixture", "mixture.model", "mixture", "a mixture of response times"),
    ModelEntry("LearningRace", "joint.model", "learning-race", "a race that learns"),
)
MODELS = {entry.name: entry for entry in _MODELS}

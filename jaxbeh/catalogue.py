"""Every model and kind of response, named once, in plain values so that `--help` loads no JAX.

From its entry here, a model gets `jb.<name>`, `jb.distributions.<name>`, loading, its command,
`recover`, `power`, a demo and the contract test.
"""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple


def _load(module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"jaxbeh.{module}"), name)


class ResponseEntry(NamedTuple):
    name: str  # Of its class.
    module: str
    outcomes: tuple[str, ...] = ()  # What a likelihood calls them, unless it may choose.

    def load(self) -> Any:
        return _load(self.module, self.name)


class Flag(NamedTuple):
    """An argument that is one model's own, as its commands take it."""

    name: str
    type: Any  # str, int, float, a Literal, or list[str] for several columns.
    help: str


class Example(NamedTuple):
    """A small experiment that the model fits well, for `--help`, the demo and the tests."""

    true: Mapping[str, Any]  # As `jb.simulate` takes them.
    varied: str  # A parameter with one true value, which a condition may change.
    options: Mapping[str, Any] = {}  # The model's arguments, besides its response's usual ones.
    design: Mapping[str, Sequence[Any]] = {}  # The levels of each column that those name.
    people: int = 1  # In one fit.
    trials: int = 400  # Each person's.
    effect: str = ""  # What `jb.power` is to find, if not a change in `varied`.
    usage: str = ""  # For `--help`: the flags of a real fit, if not its response's usual ones.
    sd: float = 0.2  # Of each group effect, if the model is given any.

    @property
    def formula(self) -> str:
        return f"{self.varied} ~ condition"

    @property
    def true_by_condition(self) -> dict[str, Any]:
        """For `formula`, with `varied` a quarter higher in the second of two conditions."""
        value = self.true[self.varied]
        return {**self.true, self.varied: [value, round(1.25 * value, 4)]}


class ModelEntry(NamedTuple):
    name: str  # Of its class, which is `jb.<name>`.
    module: str
    command: str
    title: str  # Follows "Fit".
    response: str  # The kind, which gives its commands their flags. See `cli/responses.py`.
    example: Example
    flags: Sequence[Flag] = ()
    inputs: Sequence[str] = ()  # Its likelihood's, for which its commands get `--column`.
    lacks: Sequence[str] = ()  # The flags of its response that mean nothing to it.
    methods: Sequence[str] = ("mle", "nuts", "laplace")
    on_methods: str = "By default mle, or nuts with group effects, for which laplace is quicker."
    distributions: Sequence[str] = ()  # In `jb.distributions`, unless its one is called `name`.

    def load(self) -> Any:
        return _load(self.module, self.name)

    @property
    def distribution_names(self) -> Sequence[str]:
        return self.distributions or [self.name]

    @property
    def example_options(self) -> dict[str, Any]:
        """With accuracy in place of a choice, the example needs no labels and no design."""
        usual = {"correct": "correct"} if self.response == "choice_and_time" else {}
        return {**usual, **self.example.options}


RESPONSES = {
    "numbers": ResponseEntry("Numbers", "responses.numbers.response"),
    "time": ResponseEntry("Time", "responses.times.response", ("rt",)),
    "choice_and_time": ResponseEntry(
        "ChoiceAndTime", "responses.choices.response", ("rt", "choice")
    ),
}

_CERTAINTY = Flag(
    "certainty", float, "The probability that a learning trial must keep to, 0.975 by default."
)
_GROUP_CURVES = Flag(
    "group_curves",
    Literal["responses", "fitted"],
    "What a group's curve is fitted to: its responses, by default. fitted averages the learners' "
    "own curves, which keeps their pull towards chance.",
)
_TRIAL = Flag(
    "trial",
    list[str],
    "The column that numbers the trials. Several columns: day,trial. By default, rows are "
    "consecutive trials.",
)

_MODELS = (
    ModelEntry(
        "RDM",
        "race.rdm_model",
        "rdm",
        "the racing diffusion model",
        "choice_and_time",
        Example({"v": [1, 3], "A": 0.5, "k": 1, "ndt": 0.25}, varied="k"),
        distributions=["RacingDiffusion"],
    ),
    ModelEntry(
        "LBA",
        "race.lba_model",
        "lba",
        "the linear ballistic accumulator",
        "choice_and_time",
        Example({"v": [1, 3], "A": 0.5, "k": 1, "ndt": 0.25}, varied="k"),
    ),
    ModelEntry(
        "Wiener",
        "race.wiener_model",
        "wiener",
        "the Wiener diffusion model",
        "choice_and_time",
        Example({"v": 1.5, "a": 1.5, "z": 0.5, "sv": 0.8, "ndt": 0.25}, varied="a"),
        lacks=["offered", "per_option"],
    ),
    ModelEntry(
        "LNR",
        "race.lnr",
        "lnr",
        "the lognormal race",
        "choice_and_time",
        Example({"m": [-0.3, -1], "s": 0.5, "ndt": 0.25}, varied="ndt"),
    ),
    ModelEntry(
        "Times",
        "times",
        "times",
        "a skewed distribution to the times of one response",
        "time",
        Example({"mu": 0.4, "sigma": 0.05, "tau": 0.15}, varied="mu"),
        [
            Flag(
                "family",
                Literal["exgaussian", "lognormal", "wald"],
                "The distribution, exgaussian by default.",
            )
        ],
    ),
    ModelEntry(
        "SDT",
        "sdt.model",
        "sdt",
        "hierarchical signal detection to yes/no answers or confidence ratings",
        "detection",
        Example(
            {"d": 1.5, "c": 0, "sigma_s": 1.3, "sigma_d": 0.5, "sigma_c": 0.3},
            varied="d",
            options={"stimulus": "stimulus", "response": "response"},
            design={"stimulus": [0, 1]},
            people=20,
            trials=160,
            effect="sigma_s",
        ),
        [
            Flag(
                "subject",
                list[str],
                "The column that names the person, subject by default. Several columns: study,id. "
                "With no such column, the data are one observer's.",
            ),
            Flag(
                "variance",
                Literal["unequal", "equal"],
                "Whether the signal's variance may differ from the noise's, as it may by default.",
            ),
            Flag(
                "priors",
                Literal["lages", "flat"],
                "Those of Lages (2024), in place of the usual ones; or flat, for a plain maximum.",
            ),
        ],
        methods=["nuts", "laplace", "mle", "moments"],
        on_methods="nuts by default, and laplace is quicker. moments is the moment estimator.",
        distributions=["SignalDetection", "Rating"],
    ),
    ModelEntry(
        "Learning",
        "learning.model",
        "learning",
        "learning curves, and find the trial by which each learner is above chance",
        "learning",
        Example({"q": 0.1}, varied="q", options={"chance": 0.5}, trials=60, effect="above_chance"),
        [_TRIAL, _CERTAINTY, _GROUP_CURVES],
        methods=["grid", "em", "mle", "nuts"],
        on_methods=(
            "grid, the default, is exact and integrates the parameters out. em is that of Prerau "
            "et al. (2009)."
        ),
        distributions=["LearningCurve"],
    ),
    ModelEntry(
        "Mixture",
        "mixture.model",
        "mixture",
        "a mixture of response times, and classify responses as rapid or slow",
        "time",
        Example(
            {"weight": 0.5, "mean[1]": 0.3, "mean[2]": 0.7, "sd[1]": 0.06, "sd[2]": 0.1},
            varied="weight",
            effect="supported",
            usage='--subject id --cycle 1 -f "weight ~ group"',
            sd=0.03,  # A mean's effects are in seconds.
        ),
        [
            Flag(
                "subject",
                list[str],
                "The column that names the person. Everyone is fitted together, and each is "
                "scored.",
            ),
            Flag("components", int, "How many kinds of response there are, 2 by default."),
            Flag("family", Literal["normal", "lognormal"], "The shape of each, normal by default."),
            Flag(
                "cutoff", float, "The conventional boundary of rapid responses, 0.5 s by default."
            ),
            Flag("cycle", float, "For interrupted search: the seconds between displays."),
            _TRIAL,
        ],
        lacks=["max_ndt", "correlate"],
        methods=["em", "mle", "nuts", "laplace"],
        on_methods="By default em; mle if times are censored or truncated; or nuts with formulas.",
        distributions=["NormalMixture"],
    ),
    ModelEntry(
        "LearningRace",
        "joint.model",
        "learning-race",
        "a race between two responses whose drifts follow a learning curve",
        "accuracy_and_time",
        Example(
            {"v": 1.5, "A": 0.5, "k": 1, "ndt": 0.3, "q": 0.03, "x0": 0.5, "share": 0.4},
            varied="k",
            trials=200,
            effect="above_chance",
            usage="--trial trial --run block --by subject",
        ),
        [
            _TRIAL,
            Flag(
                "run",
                list[str],
                "The column that tells separate problems apart, such as block. Each starts "
                "learning anew.",
            ),
            _CERTAINTY,
        ],
    ),
)
MODELS = {entry.name: entry for entry in _MODELS}

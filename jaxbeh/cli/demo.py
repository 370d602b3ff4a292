"""A simulated experiment for each model, fitted and shown beside its true values."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from jaxbeh import shell
from jaxbeh.catalogue import MODELS, ModelEntry
from jaxbeh.cli.output import SIMULATED, require_folder, show_fit, write_fit
from jaxbeh.cli.terminal import show
from jaxbeh.errors import require_whole
from jaxbeh.joint.model import LearningRace
from jaxbeh.learning.fit import LearningFit
from jaxbeh.learning.model import Learning
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.model import Mixture
from jaxbeh.results.fit import Fit
from jaxbeh.sdt.model import SDT
from jaxbeh.workflow.examples import simulate_example
from jaxbeh.workflow.fitting import fit
from jaxbeh.workflow.simulating import simulate

_PEOPLE = 4  # In a demo that fits each apart.
_CONTAMINANT = 0.02

Listed = dict[str, list[float]]  # True values, in the order of a fit's cells.


class Demo(NamedTuple):
    story: str
    data: pd.DataFrame  # As a lab would save it, with no trace of the true values.
    fit: Fit  # With them, in a column `true`.
    flags: str  # Those that make the same fit from the file.


def run_demo(model: str, seed: int, out: Path) -> int:
    require_whole("seed", seed, least=0)
    require_folder(out)
    show("These data are simulated. The first run takes longest, since it compiles.")
    entry = next(entry for entry in MODELS.values() if entry.command == model)
    make_demo = _DEMOS.get(model, partial(_from_example, entry))
    story, data, result, flags = make_demo(np.random.default_rng(seed), seed)
    story += " The column `true` holds the values that made the data."
    show(f"{textwrap.fill(story, 100)}\n")
    notes = (f"These data are simulated: {story}", *result._notes)
    result = replace(result, _notes=notes)
    writing = write_fit(result, out, simulated=data)
    status = show_fit(result, writing)
    if writing.folder:
        report = writing.folder / "report.html"
        data_file = (writing.folder / SIMULATED).as_posix()
        command = shell.join(["jaxbeh", model, data_file], shell.users_shell())
        show(f"\nOpen {report} in a browser. The same fit, as for a file of your own:")
        show(f"{command} {flags}")
    return status


def _from_example(entry: ModelEntry, generator: np.random.Generator, seed: int) -> Demo:
    """For a model with no story of its own."""
    example = entry.example
    true = example.true_by_condition
    if "contaminant" in entry.load()(**entry.example_options).declared:
        true = {"contaminant": _CONTAMINANT, **true}
    by = "subject" if example.people == 1 else None
    people = _PEOPLE if by else example.people
    model, true, _, data, flags = simulate_example(
        entry, example.formula, people=people, true=true, seed=_seed(generator)
    )
    data = data.drop(columns=[name for name in data.columns if name.startswith("true_")]).round(3)
    result = fit(model, data, by=by, seed=seed)
    true = {**model.fixed, **true}
    # A parameter's cells come in the order of its true values, person after person.
    cells = result.cells().groupby("parameter")["estimate"]
    truth = cells.transform(lambda rows: np.resize(true.get(rows.name, np.nan), len(rows)))
    return Demo(
        f"{people} participants have {example.trials} trials each, in two conditions that differ "
        f"in {example.varied}.",
        data,
        result.with_truth(truth.tolist()),
        shell.join([*flags, *shell.flags(by=by)], shell.users_shell()),
    )


def _rdm_at(pace: float) -> Listed:
    return {"v": [1.2, round(3.5 * pace, 2)], "A": [1.0], "k": [round(0.8 * pace, 2), 0.4]}


def _lba_at(pace: float) -> Listed:
    return _rdm_at(pace) | {"sv": [1.0]}


def _wiener_at(pace: float) -> Listed:
    a = [round(1.6 * pace, 2), 1.0]
    return {"v": [round(1.5 * pace, 2)], "a": a, "z": [0.45], "sv": [1.0]}


def _speed_emphasis(
    entry: ModelEntry, true_at: Callable[[float], Listed], generator: np.random.Generator, seed: int
) -> Demo:
    formula = f"{entry.example.varied} ~ emphasis"
    model = entry.load()(formula, choice="response", stimulus="stimulus")
    people = []
    truth = []
    for person, pace in enumerate(np.linspace(0.9, 1.2, 4)):
        true = true_at(pace) | {"ndt": [round(0.25 / pace, 3)], "contaminant": [_CONTAMINANT]}
        design = _session(person, 800).assign(
            emphasis=np.tile(np.repeat(["accuracy", "speed"], 100), 4),
            stimulus=_shuffled(generator, ["left", "right"], 800),
        )
        free = {name: values for name, values in true.items() if name not in model.fixed}
        drawn = simulate(model, free, design, _seed(generator))
        people.append(design.assign(response=drawn["response"], rt=drawn["rt"]))
        truth += [value for values in true.values() for value in values]
    data = pd.concat(people, ignore_index=True)
    data["rt"] = np.ceil(data["rt"] * 1000).astype(int)
    return Demo(
        "4 participants judge left or right 800 times each, in blocks that stress speed or "
        "accuracy.",
        data,
        fit(model, data, by="subject", seed=seed).with_truth(truth),
        f'--choice response --stimulus stimulus -f "{formula}" --by subject',
    )


def _detection(generator: np.random.Generator, seed: int) -> Demo:
    from jaxbeh.sdt.quantities import derive  # Here, since NumPyro is slow to import.

    model = SDT("d ~ group", stimulus="stimulus", response="response")
    d = {"older": 1.2, "younger": 1.8}
    c = 0.1
    sigma_s = 1.3
    true = {"sigma_s": sigma_s, "sigma_d": 0.4, "sigma_c": 0.35}
    design = pd.concat(
        _session(i, 160, group=list(d)[i % 2]).assign(
            stimulus=_shuffled(generator, ["old", "new"], 160)
        )
        for i in range(40)
    ).reset_index(drop=True)
    answers = simulate(model, true | {"d": d, "c": c}, design, _seed(generator))["response"]
    data = design.assign(response=np.where(answers, "old", "new"))
    result = fit(model, data, seed=seed)
    by_group = np.array(list(d.values()))
    cells = {
        name: derive(name, by_group, c, sigma_s) for name in ("d", "c", "d_a", "auc", "log_beta")
    }
    true |= {"mu_d": by_group.mean(), "mu_c": c, "sigma_s_if_correlated": sigma_s}
    true |= {"d_Intercept": by_group[0], "d_group[younger]": by_group[1] - by_group[0]}
    return Demo(
        "20 older and 20 younger people each call 160 words old or new.",
        data,
        _with_truth(result, true | cells),
        '--stimulus stimulus --response response -f "d ~ group"',
    )


def _learning(generator: np.random.Generator, seed: int) -> Demo:
    trial = np.arange(1, 61)
    rats = []
    for i in range(12):
        group, ceiling = [("control", 0.95), ("lesion", 0.7)][i % 2]
        midway = generator.uniform(15, 30)
        p = 0.5 + (ceiling - 0.5) * expit((trial - midway) / 4)
        rt = 3 * np.exp(-0.2 * logit(p) + generator.normal(0, 0.25, len(trial)))
        session = _session(i, len(trial), group=group)
        rats.append(session.assign(correct=generator.binomial(1, p), rt=rt.round(3), true=p))
    truth = pd.concat(rats, ignore_index=True)
    data = truth.drop(columns="true")
    model = Learning(0.5, trial="trial")  # The times would double the wait for compiling.
    result = fit(model, data, by="subject", seed=seed).with_groups("group")
    names = {"accuracy": "estimate", "accuracy_lower": "lower", "accuracy_upper": "upper"}
    cells = truth[["subject", "group", "trial"]].assign(parameter="accuracy")
    cells = cells.join(result.curves()[list(names)].rename(columns=names)).join(truth["true"])
    parts = {field.name: getattr(result, field.name) for field in fields(result)}
    parts["_tables"] = {**parts["_tables"], "cells": cells[cells["trial"].isin([10, 50])]}
    return Demo(
        "6 control rats and 6 with a lesion choose between two arms for 60 trials. Accuracy rises "
        "from chance towards 0.95 or 0.7, and runs get faster as it does.",
        data,
        _CurvesAndCells(**parts),
        "--chance 0.5 --trial trial --by subject --between group",
    )


class _CurvesAndCells(LearningFit):
    """A learner's truth is a curve and not a few parameters, so this shows some points of it."""

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"cells": self._tables["cells"]}

    def highlights(self) -> dict[str, pd.DataFrame]:
        title = "Accuracy on an early and a late trial, with 95% intervals"
        return super().highlights() | {title: self._tables["cells"]}


def _mixture(generator: np.random.Generator, seed: int) -> Demo:
    model = Mixture(subject="subject", trial="trial")
    true = {"mean[1]": 0.3, "sd[1]": 0.06, "mean[2]": 0.6, "sd[2]": 0.12, "contaminant": 0.01}
    weights = generator.permutation(np.linspace(0.25, 0.65, 12))
    people = []
    for i, weight in enumerate(weights):
        design = _session(i, 300)
        rt = simulate(model, true | {"weight": weight}, design, _seed(generator))["rt"]
        people.append(design.assign(rt=np.ceil(rt * 1000).astype(int)))
    data = pd.concat(people, ignore_index=True)
    pooled = Components.from_parameters(model, true | {"weight[1]": weights.mean()})
    return Demo(
        "12 participants find a target 300 times each. From 25% to 65% of a person's responses "
        "are of a rapid kind.",
        data,
        _with_truth(fit(model, data, seed=seed), pooled.rows() | pooled.boundaries(logged=False)),
        "--subject subject --trial trial",
    )


def _learning_race(generator: np.random.Generator, seed: int) -> Demo:
    model = LearningRace(trial="trial", run="problem")
    true = {"v": 1.5, "A": 0.5, "k": 1.0, "ndt": 0.3, "q": 0.03, "x0": 0.5, "share": 0.4}
    design = pd.concat(_session(0, 80).assign(problem=i + 1) for i in range(4))
    drawn = simulate(model, true | {"contaminant": 0.01}, design, _seed(generator))
    data = drawn.drop(columns="true_state").round({"rt": 3}).reset_index(drop=True)
    return Demo(
        "One participant has 80 trials at each of 4 problems, and their skill wanders in each.",
        data,
        _with_truth(fit(model, data, seed=seed), true | {"contaminant": 0.01}),
        "--trial trial --run problem",
    )


def _session(person: int, trials: int, **traits: str) -> pd.DataFrame:
    return pd.DataFrame({"subject": f"sim{person + 1}", **traits, "trial": np.arange(trials) + 1})


def _shuffled(generator: np.random.Generator, labels: Sequence[str], size: int) -> np.ndarray:
    return generator.permutation(np.resize(labels, size))


def _seed(generator: np.random.Generator) -> int:
    return int(generator.integers(2**31))


def _with_truth(result: Fit, true: Mapping[str, Any]) -> Fit:
    """`true` has a number for each parameter, or one for each of its cells."""
    tables = dict(result._tables)
    for name in "summary", "cells":
        rows = tables[name].groupby("parameter")["estimate"]
        column = rows.transform(lambda estimates: true[str(estimates.name)])
        tables[name] = tables[name].assign(true=column.astype(float))
    return replace(result, _tables=tables)


# The models that have a story of their own.
_DEMOS: Mapping[str, Callable[[np.random.Generator, int], Demo]] = {
    "rdm": partial(_speed_emphasis, MODELS["RDM"], _rdm_at),
    "lba": partial(_speed_emphasis, MODELS["LBA"], _lba_at),
    "wiener": partial(_speed_emphasis, MODELS["Wiener"], _wiener_at),
    "learning-race": _learning_race,
    "sdt": _detection,
    "learning": _learning,
    "mixture": _mixture,
}

"""The example in a model's catalogue entry, as a model and a simulated experiment."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbeh import shell
from jaxbeh.catalogue import ModelEntry
from jaxbeh.core.model import Model
from jaxbeh.workflow.simulating import simulate

CONDITIONS = ("a", "b")


class Simulated(NamedTuple):
    model: Model
    true: dict[str, Any]  # As `jb.simulate` and `jb.recover` take them.
    design: pd.DataFrame  # `subject`, `trial`, `condition`, and any columns of the example's.
    data: pd.DataFrame
    flags: list[str]  # With which the model's commands declare the same model.


def simulate_example(
    entry: ModelEntry,
    *formulas: str,
    people: int | None = None,
    trials: int | None = None,
    true: Mapping[str, Any] | None = None,
    seed: int = 0,
    **options: Any,
) -> Simulated:
    """`true` and the model's `options` add to the example's, or replace them.

    People differ only if the model has group effects, as with `subject="subject"`.
    """
    example = entry.example
    options = entry.example_options | options
    model = entry.load()(*formulas, **options)
    usual = {name: value for name, value in example.true.items() if name not in model.fixed}
    if model.groupings and example.people == 1:
        usual["sd"] = example.sd
    true = {**usual, **(true or {})}
    design = _design(example.design, people or example.people, trials or example.trials)
    if model.groupings:
        data = simulate(model, true, design, seed)
    else:
        data = _one_by_one(model, true, design, seed)
    return Simulated(model, true, design, data, shell.flags(formulas, **options))


def _design(levels: Mapping[str, Sequence[Any]], people: int, trials: int) -> pd.DataFrame:
    """Each person goes round every combination of the levels, again and again."""
    levels = {"condition": CONDITIONS, **levels}
    one_round = pd.DataFrame(itertools.product(*levels.values()), columns=list(levels))
    trial = np.tile(np.arange(trials), people)
    subject = np.repeat([f"sim{person + 1}" for person in range(people)], trials)
    conditions = one_round.iloc[trial % len(one_round)].reset_index(drop=True)
    return pd.DataFrame({"subject": subject, "trial": trial + 1}).join(conditions)


def _one_by_one(
    model: Model, true: Mapping[str, Any], design: pd.DataFrame, seed: int
) -> pd.DataFrame:
    """A model of one person would take everyone's trials for one long run."""
    sessions = [session for _, session in design.groupby("subject", sort=False)]
    seeds = np.random.SeedSequence(seed).generate_state(len(sessions)).tolist()
    simulated = [simulate(model, true, *pair) for pair in zip(sessions, seeds, strict=True)]
    return pd.concat(simulated, ignore_index=True)

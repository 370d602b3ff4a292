"""Simulate an experiment and fit it, many times over, in blocks that can be saved and shared."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxbeh.arguments import fold_name
from jaxbeh.columns import assigned
from jaxbeh.core.model import Model
from jaxbeh.core.simulation import simulator
from jaxbeh.design import priors
from jaxbeh.errors import DataError, ModelError, require_whole
from jaxbeh.inference import checkpoints
from jaxbeh.inference.methods import choose_method
from jaxbeh.inference.progress import progress
from jaxbeh.numerics import devices
from jaxbeh.results import storage
from jaxbeh.results.fit import versions
from jaxbeh.workflow.fitting import fit_simulated
from jaxbeh.workflow.simulating import simulate

MOST_REPEATS = 100_000
_ROWS_AT_ONCE = 200_000
_BATCHED = {"mle": 250, "em": 250, "grid": 250}  # Repeats in a block. Other methods go in turn.

# From a fit by repeat and each repeat's parameters, to rows that begin with `repeat`.
Extract = Callable[[Any, Mapping[int, Mapping[str, Any]]], pd.DataFrame]


@dataclass(frozen=True)
class Experiment:
    model: Model
    parameters: Mapping[str, Any]
    design: pd.DataFrame
    method: str | None
    seed: int

    def repeat(
        self, repeats: int, extract: Extract, label: str, checkpoint: str | os.PathLike[str] | None
    ) -> pd.DataFrame:
        """`label` tells what `extract` makes from anything else that a checkpoint may hold."""
        require_whole("repeats", repeats, least=2)
        if repeats > MOST_REPEATS:
            raise ModelError(f"`repeats` is {repeats:,}, and the limit is {MOST_REPEATS:,}.")
        most = _BATCHED.get(choose_method(self.model, self.method), 10)
        most = min(most, max(1, _ROWS_AT_ONCE // len(self.design)))
        blocks = np.array_split(np.arange(repeats), -(-repeats // most))
        own, done = range(jax.process_index(), len(blocks), jax.process_count()), {}
        folder = checkpoints.prepare(checkpoint) if checkpoint else None
        with devices.each_process_alone(), progress("Repeating") as advance:
            for i in own:
                name = f"{self._digest(label, blocks[i])}.nc"
                done[i] = self._rows(blocks[i].tolist(), extract, folder and folder / name)
                advance(1 / len(own))
        every = {i: rows for part in devices.from_every_process(done) for i, rows in part.items()}
        return pd.concat([every[i] for i in range(len(blocks))], ignore_index=True)

    def _rows(self, block: list[int], extract: Extract, path: Path | None) -> pd.DataFrame:
        """From the checkpoint at `path`, unless that is absent or damaged."""
        if path:
            with contextlib.suppress(DataError):
                return storage.read(path)[1]["rows"]
        rows = extract(*self._fit(block))
        if path:
            checkpoints.keep(path, storage.to_bytes(storage.to_tree({}, {"rows": rows}, {})))
        return rows

    def _fit(self, block: list[int]) -> tuple[Any, dict[int, dict[str, Any]]]:
        seeds = {
            i: np.random.SeedSequence([self.seed, i]).generate_state(3).tolist() for i in block
        }
        truths = {i: _drawn(self.parameters, np.random.default_rng(seeds[i][0])) for i in block}
        for truth in truths.values():
            self.model.check_recoverable(truth)
        data, repeats = self._simulate(truths, {i: seeds[i][1] for i in block})
        by = _spare_name(data)
        data = assigned(data, {by: repeats}).reset_index(drop=True)
        return fit_simulated(self.model, data, by, self.method, seeds[block[0]][2]), truths

    def _simulate(
        self, truths: Mapping[int, Mapping[str, Any]], seeds: Mapping[int, int]
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The repeats' trials end to end, and the repeat that each belongs to."""
        model = self.model
        if _distributions(self.parameters):
            each = [simulate(model, truths[i], self.design, seed) for i, seed in seeds.items()]
        elif model.groupings or model.dynamics:
            each = list(map(simulator(model, self.parameters, self.design), seeds.values()))
        else:  # The trials are independent, so one long design serves for all the repeats.
            rows = np.tile(np.arange(len(self.design)), len(seeds))
            first = next(iter(seeds.values()))
            data = simulate(model, self.parameters, self.design.iloc[rows], first)
            return data, np.repeat(list(seeds), len(data) // len(seeds))
        return pd.concat(each), np.repeat(list(seeds), [len(trials) for trials in each])

    def _digest(self, label: str, block: np.ndarray) -> str:
        rows = self.design.reset_index(drop=True)  # A design may have no columns, but it has rows.
        design = pd.util.hash_pandas_object(rows).to_numpy().tobytes()  # pyright: ignore
        stated = [label, self.model.to_plain(), _plain(self.parameters), list(self.design)]
        stated += [self.method, self.seed, block.tolist(), dict(versions())]
        return hashlib.sha256(json.dumps(stated, default=str).encode() + design).hexdigest()[:24]


def _spare_name(data: pd.DataFrame) -> str:
    """For the column of repeats. A column's name is matched whatever its case or underscores."""
    name = "repeat"
    while fold_name(name) in map(fold_name, data.columns):
        name += "s"
    return name


def _each(value: Any, function: Callable[[Any], Any]) -> Any:
    """With `function` applied to each distribution in it."""
    if isinstance(value, Mapping):
        return {key: _each(x, function) for key, x in value.items()}
    if isinstance(value, list | tuple):
        return [_each(x, function) for x in value]
    return function(value) if hasattr(value, "log_prob") else value


def _distributions(parameters: Mapping[str, Any]) -> list[Any]:
    found = []
    _each(parameters, found.append)
    return found


def _drawn(parameters: Mapping[str, Any], generator: np.random.Generator) -> dict[str, Any]:
    return _each(parameters, lambda x: float(x.sample(jax.random.key(generator.integers(2**31)))))


def _plain(parameters: Mapping[str, Any]) -> str:
    return repr(_each(parameters, _plain_distribution))


def _plain_distribution(distribution: Any) -> Any:
    if distribution.shape() != ():
        raise ModelError("Give a list of distributions, one for each number, and not a batch.")
    return priors.to_plain("a true value", distribution)

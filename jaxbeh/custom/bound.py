"""A custom model bound to its trials, without group effects."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.core.compiled.objective import Objective
from jaxbeh.core.compiled.packing import Packing, pack
from jaxbeh.custom.model import Custom
from jaxbeh.custom.scoring import Rows, Scorer
from jaxbeh.data.groups import split
from jaxbeh.design import matrix
from jaxbeh.design.coefficients import Coefficients
from jaxbeh.design.predictors import lay_out
from jaxbeh.inference.mle.searcher import Searcher
from jaxbeh.trialwise.bound import Bound

_CANDIDATES, _STARTS = 64, 4


def candidates(model: Custom) -> dict[str, Float[np.ndarray, " candidates"]]:
    """Natural values to start from: the priors' medians, their low ends, and draws from them."""
    return {
        name: model.likelihood.links[name].inverse(
            np.append(np.quantile(x, [0.5, 0.1, 0.01]), x[: _CANDIDATES - 3])
        )
        for name, x in model.likelihood.drawn.items()
    }


def columns(model: Custom, frame: pd.DataFrame) -> dict[str, Float[np.ndarray, " trials"]]:
    """The outcomes and inputs that the frame has."""
    present = {role: name for role, name in model.columns.items() if name in frame}
    return {role: frame[name].to_numpy(dtype=float) for role, name in present.items()}


class BoundCustom(Bound):
    model: Custom

    def __init__(self, model: Custom, frame: pd.DataFrame, by: Sequence[str]) -> None:
        self.model, self.frame, self.groups = model, frame, split(frame, by)
        parts = [(p, matrix.build(p.formula, frame, len(frame))) for p in model.parameters]
        self.coefficients, self._packing = Coefficients(parts, model.fixed), pack(self.groups)

    @property
    def packing(self) -> Packing:
        return self._packing

    @cached_property
    def unpenalised(self) -> Objective:
        trials = self.packing.trials
        rows = Rows(
            {role: jnp.asarray(x[trials]) for role, x in columns(self.model, self.frame).items()},
            [lay_out(b, b.matrix.index[trials, 0][:, None]) for b in self.coefficients],
        )
        return Objective(Scorer.of(self.model.likelihood), rows, jnp.asarray(self.packing.real), ())

    @cached_property
    def searcher(self) -> Searcher:
        centres = np.tile(self._candidates[0], (len(self.groups), 1))
        return Searcher(self.problem, self.packing.spans, centres)

    @cached_property
    def _candidates(self) -> Float[np.ndarray, "candidates theta"]:
        return self.coefficients.theta(candidates(self.model))

    @cached_property
    def starts(self) -> Float[np.ndarray, "groups starts theta"]:
        """The likeliest candidates."""
        theta, groups = self._candidates, len(self.groups)
        searcher = Searcher(self.unpenalised, self.packing.spans, np.tile(theta[0], (groups, 1)))
        found = searcher.run(np.arange(groups).repeat(len(theta)), np.tile(theta, (groups, 1)))
        return theta[np.argsort(found.point.loss.reshape(groups, -1), kind="stable")[:, :_STARTS]]

    def default_priors(self, group: int) -> dict[str, Any]:
        return dict(self.model.likelihood.parameters)

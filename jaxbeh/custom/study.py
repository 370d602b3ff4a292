"""A custom model with group effects, bound to one study's trials."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.core.compiled.hierarchy import Hierarchy, row_log_prob, slopes
from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.custom.bound import candidates, columns
from jaxbeh.custom.model import Custom
from jaxbeh.custom.scoring import Rows, Scorer, WithEffects
from jaxbeh.numerics import precision
from jaxbeh.trialwise import study

_PIECE = 1024


class Study(study.Study):
    def __init__(self, model: Custom, frame: pd.DataFrame) -> None:
        super().__init__(model, model.parameters, frame, list(model.likelihood.parameters))
        # People are taken to differ by about half the width of each prior.
        self.sd_scales = {
            name: float(f"{np.ptp(np.quantile(x, [0.16, 0.84])) / 4:.1g}")
            for name, x in model.likelihood.drawn.items()
        }

    def default_priors(self) -> dict[str, Any]:
        return dict(self.model.likelihood.parameters)

    def hierarchy(self, rows: Int[np.ndarray, " trials"] | None = None) -> Hierarchy:
        rows = np.arange(len(self.frame)) if rows is None else rows
        data = Rows(columns(self.model, self.frame.iloc[rows]), self.lay_out(rows))
        layers = tuple(f.lay_out(self.coefficients, rows, len(f.levels)) for f in self.factors)
        return Hierarchy(WithEffects(Scorer.of(self.model.likelihood)), expand, data, layers)

    def first_guess(self) -> tuple[Float[np.ndarray, " theta"], Float[np.ndarray, "people q"]]:
        hierarchy, each = jax.device_put(self.hierarchy()), pd.DataFrame(candidates(self.model))
        effects = tuple(np.zeros(layer.shape) for layer in hierarchy.layers)
        sds = {name: 0.6 * x for name, x in self.sd_scales.items()}
        theta = [self.start(dict(values.items()), sds) for _, values in each.iterrows()]  # pyright: ignore
        everyone = np.ones(hierarchy.layers[0].levels)
        heights = [np.sum(np.asarray(slopes(hierarchy, x, effects, everyone)[0])) for x in theta]
        return theta[np.nan_to_num(heights, nan=-np.inf).argmax()], effects[0].T

    def scores(
        self, theta: Float[np.ndarray, "draws theta"], effects: Any
    ) -> Iterator[tuple[Int[np.ndarray, " some"], Float[np.ndarray, "1 some draws"]]]:
        for start in range(0, len(self.frame), _PIECE):
            some = np.arange(start, min(start + _PIECE, len(self.frame)))
            with precision.scope():
                found = row_log_prob(self.hierarchy(np.resize(some, _PIECE)), theta, effects)
                values = np.asarray(found)
            yield some, values.T[None, : len(some)]

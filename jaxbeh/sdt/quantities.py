"""What a fit reports, at each of its draws: for the population, each condition and each person."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Float

from jaxbeh.data.groups import Groups
from jaxbeh.results import fitted
from jaxbeh.results.labelled import Labelled
from jaxbeh.sdt.model import MEANS
from jaxbeh.sdt.study import Study

WIDENED = "sigma_s_if_correlated"
CORRELATION_SD = 0.3
DEPENDS = {
    "d": ("d",),
    "c": ("c",),
    "sigma_s": ("sigma_s",),
    "d_a": ("d", "sigma_s"),
    "auc": ("d", "sigma_s"),
    "log_beta": ("d", "c", "sigma_s"),
}


def derive(name: str, d: Any = None, c: Any = None, sigma_s: Any = None) -> Any:
    if name == "log_beta":
        return ((d / 2 + c) ** 2 - ((d / 2 - c) / sigma_s) ** 2) / 2 - np.log(sigma_s)
    if name in ("d_a", "auc"):
        z = d / np.sqrt(1 + sigma_s**2)
        return scipy.special.ndtr(z) if name == "auc" else z * 2**0.5
    return {"d": d, "c": c, "sigma_s": sigma_s}[name]


def possible_correlations(generator: np.random.Generator, size: int) -> Float[np.ndarray, " size"]:
    """Draws of the correlation of d and c that yes and no cannot show."""
    edge = scipy.special.ndtr(-1 / CORRELATION_SD)
    return CORRELATION_SD * scipy.special.ndtri(generator.uniform(edge, 1 - edge, size))


def population(
    study: Study, theta: Float[np.ndarray, "draws theta"], rho: Float[np.ndarray, " draws"]
) -> dict[str, Float[np.ndarray, " draws"]]:
    """The rows of the summary in order, with the partial correlations among them."""
    free, values = study.coefficients.reported(theta), {}
    for name, block in study.blocks.items():
        if block.free and not block.is_constant:
            mean = study.coefficients.linear(block, block.matrix.values.mean(0, keepdims=True))
            values[MEANS[name]] = block.parameter.link.inverse(mean.at(theta)[:, 0])
        values |= {block.names[i]: free[block.names[i]] for i in block.free}
    if study.assumes_independence:
        values[WIDENED] = values["sigma_s"] * correction(study, theta, rho)
    return values | study.spreads(theta) | free


def correction(
    study: Study, theta: Float[np.ndarray, "draws theta"], rho: Any
) -> Float[np.ndarray, " draws"]:
    """The factor on `sigma_s` if `d` and `c` truly correlate by `rho`. See docs/sdt.md."""
    people = study.factors[0]
    sd, root = people.covariance(study.coefficients, theta)
    means = np.array([1 if e.values is None else e.values.mean() for e in people.effects])
    loads = (sd * means)[:, :, None] * root
    of_d, of_c = (
        (loads[:, [e.parameter == name for e in people.effects]].sum(1) ** 2).sum(1)
        for name in "dc"
    )
    z_correlation = (of_c - of_d / 4) / np.maximum(of_c + of_d / 4, 1e-300)
    b = rho * np.sqrt((1 - z_correlation**2) / (1 - rho**2))
    return np.sqrt(b**2 + 1) - b


class Fitted(fitted.Fitted):
    """With the measures that follow from `d`, `c` and `sigma_s`."""

    study: Study

    @property
    def quantities(self) -> list[str]:
        """Those that have cells."""
        return [
            *list(DEPENDS)[:3],
            *[WIDENED] * self.study.assumes_independence,
            *list(DEPENDS)[3:],
        ]

    def cells(self, name: str) -> tuple[pd.DataFrame, Float[np.ndarray, "cells draws"]]:
        """A quantity in each condition that it depends on, for the median person and item."""
        if name == WIDENED:
            cells, values = self.cells("sigma_s")
            population = self.draws.population
            return cells, values * (population[WIDENED] / population["sigma_s"]).ravel()
        if name not in DEPENDS:
            return pd.DataFrame(index=range(1)), self.draws.population[name].reshape(1, -1)
        cells, values = self.jointly(DEPENDS[name])
        return cells, derive(name, **values)

    @cached_property
    def conditions(self) -> list[str]:
        return self.few(self.study.predictors)

    @cached_property
    def people(self) -> Groups:
        """Each person in each of their conditions."""
        return self.units(self.conditions)

    def cells_table(self) -> dict[str, Labelled]:
        return {name: self.limits(*self.cells(name)) for name in self.quantities}

    def subjects_table(self) -> Labelled:
        people, units = self.study.factors[0], self.people
        varies = any(effect.parameter == "sigma_s" for effect in people.effects)
        shown = [name for name in DEPENDS if name != "sigma_s" or varies]
        pieces = [
            np.hstack([self.draws.intervals(derive(n, **values)) for n in shown])
            for values in self.personal(units, list(MEANS))
        ]
        columns = [name + end for name in shown for end in ("", "_lower", "_upper")]
        counts = self.study.tally(units.codes).sum(2).astype(int)
        trials = pd.DataFrame({"n_signal": counts[:, 1], "n_noise": counts[:, 0]})
        values = pd.concat([trials, pd.DataFrame(np.vstack(pieces), columns=columns)], axis=1)
        return Labelled.of(values, keys=units.keys)

"""Signal detection's parameters and group effects on one design, before any answers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jaxtyping import Float

from jaxbeh.data.groups import split
from jaxbeh.design import structure
from jaxbeh.design.effects import Effect, Factor
from jaxbeh.design.links import IDENTITY, Link
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.design.rows import Design
from jaxbeh.design.stated import Stated, spread_priors
from jaxbeh.errors import ModelError
from jaxbeh.sdt.model import MEANS, SDT
from jaxbeh.sdt.priors import named

_LINKS = {"d": IDENTITY, "c": IDENTITY, "sigma_s": Link()}
_SD_SCALES = {"d": 1.0, "c": 0.5, "sigma_s": 0.25, "width": 0.5}


class Structure(structure.Structure):
    """The first three blocks of `coefficients` are `d`, `c` and `sigma_s`. People are factor 0.

    Ratings between the two ends of the `scale` each have a width on the evidence axis. With
    ratings, or if asked, `d` and `c` are `correlated`.
    """

    def __init__(
        self, model: SDT, frame: pd.DataFrame, scale: Sequence[Any], *, correlated: bool = False
    ) -> None:
        self.model, self.design, self.scale = model, Design(frame), list(scale)
        self.widths = [f"width[{label}]" for label in scale[1:-1]]
        if model.fixed.get("sigma_s", 1) <= 0:
            raise ModelError(f"sigma_s cannot be {model.fixed['sigma_s']:g}.")
        parameters = {}
        for f in model.formulas:
            own = f.parameter if f.variables else MEANS[f.parameter]
            parameters[f.parameter] = LinkedParameter(
                replace(f, parameter=own), f.parameter, _LINKS[f.parameter], model.fixed.get(own)
            )
        super().__init__(
            parameters, self._factors(correlated), Design(frame), model.fixed, model.subject
        )
        self.people = self.factors[0].levels
        for name in self.widths:
            self.add_constant(name, Link())

    @property
    def defaults(self) -> dict[str, Stated]:
        chosen = named(self.model.prior_set)
        means = {b.parameter.name: chosen[MEANS[name]] for name, b in self.blocks.items()}
        spreads = spread_priors(self.factors, _SD_SCALES)
        centre = float(np.log(2 / max(len(self.widths), 2)))
        width = Stated(f"LogNormal({centre:.2g}, 1)", dist.LogNormal(centre, 1.0))
        spreads = {name: chosen.get(name, usual) for name, usual in spreads.items()}
        return means | spreads | dict.fromkeys(self.widths, width)

    @property
    def assumes_independence(self) -> bool:
        """Whether `sigma_s` is estimated from yes and no, with `d` and `c` uncorrelated."""
        people = self.factors[0]
        joined = any(
            {"d", "c"} <= {people.effects[i].parameter for i in group}
            for group in people.correlated
        )
        return not self.widths and not joined and bool(self.blocks["sigma_s"].free)

    def priors(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Those for single rows of the summary, and the default for each parameter's values."""
        given = dict(self.model.priors)
        defaults = {name: prior.distribution for name, prior in self.defaults.items()}
        for name, block in self.blocks.items():
            if not block.is_constant and MEANS[name] in given:
                defaults[name] = given.pop(MEANS[name])
        return given, defaults

    def _factors(self, correlated: bool) -> list[Factor]:
        model, frame = self.model, self.frame
        rename = {"sd(d | subject)": "sigma_d", "sd(c | subject)": "sigma_c"}
        rename |= dict.fromkeys(["cor(d, c | subject)", "cor(c, d | subject)"], "correlation_d_c")
        people = Factor("subject", split(frame, model.subject), rename)
        factors = structure.group_factors(model.formulas, frame, people, ("d", "c"))
        asked = correlated or "correlation_d_c" in (*model.priors, *model.fixed)
        if (self.widths or asked) and {"d", "c"} <= set(people.names):
            people.correlate(["d", "c"])
        people.effects += [Effect(name, "width", None, "sigma_width") for name in self.widths]
        people.loose = len(self.widths)
        return factors


def threshold_weights(categories: int) -> Float[np.ndarray, "thresholds widths"]:
    """What each width adds to each threshold, where `c` is the middle threshold or between two."""
    steps = np.tri(categories - 1, categories - 2, -1)
    return steps - (steps[(categories - 2) // 2] + steps[(categories - 1) // 2]) / 2

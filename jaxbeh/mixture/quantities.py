"""What a fit with formulas reports, at each of its draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.data.groups import split
from jaxbeh.mixture import outcome
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.study import Study
from jaxbeh.results import fitted
from jaxbeh.results.labelled import Labelled, stack_cells


class Fitted(fitted.Fitted):
    """With the weights, medians and boundaries that follow from the parameters."""

    study: Study

    def cells(self) -> dict[str, tuple[pd.DataFrame, Float[np.ndarray, "cells draws"]]]:
        """Each quantity in the conditions that it depends on, for the median person."""
        model, logged = self.study.model, self.study.model.family == "lognormal"
        cells, values = self.jointly(list(self.study.blocks))
        found = {}
        for name, x in outcome.reported(
            Components.from_parameters(model, values), logged=logged
        ).items():
            own = split(cells, self.study.variables(name))
            found[name] = own.keys, x[own.first]
        return found

    def people(self) -> Labelled:
        """Each person's own weights, means and SDs, where they vary, at their mean design."""
        model, units = self.study.model, self.units(())
        varied = {effect.parameter for effect in self.study.factors[0].effects}
        pieces = []
        for values in self.personal(units, list(self.study.blocks)):
            rows = Components.from_parameters(model, values).rows()
            shown = [x for x in rows if {x, x.replace("weight", "split")} & varied]
            columns = [name + end for name in shown for end in ("", "_lower", "_upper")]
            limits = np.hstack([self.draws.intervals(rows[name]) for name in shown])
            pieces.append(pd.DataFrame(limits, columns=columns))
        return Labelled.of(pd.concat(pieces), keys=units.keys)

    def tables(self, mixing: Mapping[str, Any] | None = None) -> tuple[pd.DataFrame, Labelled]:
        """The summary and the cells."""
        logged = self.study.model.family == "lognormal"
        scales = {
            name: outcome.scale(name, usual, logged=logged)
            for name, usual in self.scales().items()
            if not name.startswith("split[") or "_" in name
        }
        cells = {name: self.limits(*found) for name, found in self.cells().items()}
        return self.draws.summary(scales, mixing), stack_cells(cells)


def population(study: Study, theta: Float[np.ndarray, "draws theta"]) -> dict[str, np.ndarray]:
    """The rows of the summary in order, with the other coefficients among them."""
    model, free = study.model, study.coefficients.reported(theta)
    natural = {
        name: b.parameter.link.inverse(
            study.coefficients.linear(b, b.matrix.values[:1]).at(theta)[:, 0]
        )
        for name, b in study.blocks.items()
    }
    logged, values = model.family == "lognormal", {}
    derived = outcome.reported(Components.from_parameters(model, natural), logged=logged)
    for name, x in derived.items():
        own = name if name in study.blocks else name.replace("weight", "split")
        block = study.blocks.get(own)
        values |= {block.names[i]: free[block.names[i]] for i in block.free} if block else {}
        if name not in study.blocks and not study.variables(name) and np.ptp(x) != 0:
            values[name] = x
    return values | study.spreads(theta) | free

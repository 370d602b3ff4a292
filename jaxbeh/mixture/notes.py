"""What a mixture fit does and does not show, in plain sentences."""

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.core.notes import WHERE
from jaxbeh.mixture.maxima import LEAST_TRIALS
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.outcome import Outcome
from jaxbeh.mixture.samples import Sample


def on_group(
    model: Mixture,
    method: str,
    sample: Sample,
    found: Outcome,
    person: Int[np.ndarray, " trials"],
    *,
    alone: bool,
) -> list[str]:
    notes, own = list(found.notes), found.components
    if sample.strays.pile and model.contaminant != 0:
        notes.append(
            f"The slowest times pile up{WHERE}{f' at {sample.strays.pile.mean:.4g} s' * alone}, as "
            "timeouts do, so the contaminant takes them. The components allow for no deadline."
        )
    people = len(pd.unique(person))
    sizes = own.weights @ np.bincount(found.unit)
    for k, (size, sds) in enumerate(zip(sizes, own.sds, strict=True), 1):
        if size < LEAST_TRIALS:
            notes.append(
                f"Component {k} holds two trials or fewer{WHERE}, so it is no kind of response."
                + " The default contaminant would take such strays." * (model.contaminant == 0)
            )
        elif sds.min() < 1.01 * sample.least_sd and f"sd[{k}]" not in model.fixed:
            notes.append(
                f"sd[{k}] is at its lower bound{WHERE}, which keeps a component from collapsing on "
                "to equal times. Its trials may be timeouts, or a chance cluster."
            )
    if model.components > 1 and own.share.size == 1:
        if not own.apart:
            notes.append(
                f"The odds of the first two components are never even between their means{WHERE}, "
                "so the boundary is put at the nearer mean."
            )
        if alone and found.converged:
            cells = found.cells.values
            row = cells[cells["parameter"].str.startswith("boundary")].iloc[0]
            notes.append(
                f"Responses are rapid up to {row['estimate']:.3f} s (95% interval "
                f"{row['lower']:.3f} to {row['upper']:.3f}), and the cutoff is {model.cutoff:g} s."
            )
    return notes + _on_intervals(model, method, people)


def _on_intervals(model: Mixture, method: str, people: int) -> list[str]:
    """EM says for itself where its intervals come from."""
    if people == 1:
        return ["The intervals are profile limits."] * (method == "mle")
    if method == "nuts":
        return [
            "Each person has their own weight and means. The summary and the cells are for the "
            "median person."
        ]
    pooled = (
        "Everyone is scored with the pooled parameters, so a slower person seems to have fewer "
        "rapid responses. To compare groups, use a formula such as "
        f"'weight ~ group + (1 | {model.subject[-1]})'."
    )
    between = ["The intervals come from the differences between people."] * (method == "mle")
    return between + [pooled] * (not model.predictors)

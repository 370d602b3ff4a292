"""The windows through which a sample's times were seen."""

import numpy as np
from jaxtyping import Float

from jaxbeh.core.model import Model
from jaxbeh.data.groups import Groups
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.expectation import Windows
from jaxbeh.responses.times.cuts import Cuts
from jaxbeh.responses.times.timing import Seconds

_CUT_SOONER = 0.25  # The share of a pool's trials whose own cut may lie under the pool's.
_LEAST_SCORED = 0.9  # Of a pool's trials, unless everyone's own cut leaves fewer.


def pooled_cuts(personal: Cuts, rt: Seconds, pools: Groups) -> Cuts:
    """One window for each pool of people who are fitted with the same parameters.

    Their own windows would bias that fit, since a slower person's lies further up. The highest
    of them would miss a trim that was made person by person.
    """
    low = np.empty(len(pools))
    high = np.empty(len(pools))
    for pool, rows in enumerate(pools.members()):
        own = np.sort(personal.high[rows])
        leaving_enough = np.searchsorted(own, np.quantile(rt[rows], _LEAST_SCORED))
        low[pool] = personal.low[rows].min()
        high[pool] = own[np.clip(leaving_enough, int(_CUT_SOONER * len(own)), len(own) - 1)]
    return Cuts(low[pools.codes], high[pools.codes])


def kept_power(model: Model, trials: int) -> float:
    """The power of each trial's chance of being kept, by which a maximum divides its density.

    Under 1, it puts a Beta(2, 1) prior on the share of trials that were kept. Without that, a
    component can take nearly all the weight from far outside the windows.
    """
    return 1.0 if model.is_flat else 1 - 1 / trials


def p_inside(windows: Windows, components: Components) -> Float[np.ndarray, "windows n"]:
    """For each of `n` mixtures."""
    low, high, _, of_contaminant = (np.asarray(field)[:, None] for field in windows)
    each = Components._make(x[..., None, :] for x in components)
    inside = np.exp(each.log_masses(low, high)).sum(0)
    return (1 - components.share) * inside + components.share * of_contaminant


def padded(windows: Windows, size: int) -> Windows:
    """With more that hold no times, so that like samples share a compiled program."""
    spare = size - len(windows.low)
    fills = Windows(low=-np.inf, high=np.inf, counts=0.0, contaminant=1.0)
    return Windows._make(
        np.concatenate([x, np.full((*x.shape[:-1], spare), fill)], axis=-1)
        for x, fill in zip(windows, fills, strict=True)
    )

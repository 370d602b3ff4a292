"""Where a mixture's cuts differ from those of other models of times."""

from collections.abc import Sequence

import numpy as np
import scipy.special

from jaxbeh.data.groups import Groups
from jaxbeh.errors import DataError
from jaxbeh.mixture.maxima import ROUGH, find_peaks
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.samples import Sample
from jaxbeh.responses.times.cuts import Cuts
from jaxbeh.responses.times.timing import Seconds

# The most that a fit may take a cut of fast responses to have removed, as shares of all trials.
_MOST_MISSING = 0.3
_MOST_NEGATIVE = 0.08


def with_plausible_fast_cuts(model: Mixture, rt: Seconds, cuts: Cuts, groups: Groups) -> Cuts:
    """With no lower cut in the `groups` whose fastest responses cannot have been trimmed.

    Real components are not quite normal. Under a lower cut, a wide one that lies largely where no
    time was seen can mend their shape, and its weight is then nonsense. Such a fit gives itself
    away by how many trials it takes to be missing, or by their negative times.
    """
    plain = model.plain()
    samples = {}
    members = groups.members()
    for group, rows in enumerate(members):
        if rt[rows].min() < 0:
            continue
        try:
            samples[group] = Sample(plain, rt[rows], cuts.take(rows))
        except DataError:
            continue
    is_plausible = np.zeros(len(groups), dtype=bool)
    is_plausible[list(samples)] = _are_plausible(plain, list(samples.values()))
    return cuts._replace(low=np.where(is_plausible[groups.codes], cuts.low, -np.inf))


def _are_plausible(model: Mixture, samples: Sequence[Sample]) -> list[bool]:
    verdicts = []
    for sample, peaks in zip(samples, find_peaks(model, samples, **ROUGH), strict=True):
        weights, means, sds, _ = peaks.components.take(0)
        missing = weights @ scipy.special.ndtr((sample.sorted[0] - means) / sds)
        negative = 0 if sample.logged else weights @ scipy.special.ndtr(-means / sds)
        verdicts.append(missing < _MOST_MISSING and negative < _MOST_NEGATIVE)
    return verdicts

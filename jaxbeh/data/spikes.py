"""One value in a column of times that is far commoner than the clock's step explains.

Programs write 999 or 9999 where nobody responded, or the time limit itself.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.special import pdtrc

_NINES = np.array([0.999, 9.99, 9.999, 99, 99.9, 99.99, 99.999, 999, 9999, 99999, 999999])
_NEAR = 0.1  # Of a value. The times within it say how common that value should be.
_TWO_TICKS = 0.45  # Of a value. So far around it lie two more ticks of even a 100 ms clock.
_LEAST_VALUES = 20  # With fewer different times, nothing says what is usual.
_CANDIDATES = 5

# The p values that make a code of the slowest time if it is all nines, of another time that is,
# and of any other time.
_SLOWEST_NINES = 0.02
_OTHER_NINES = 1e-3
_ANY = 1e-9


def spikes(times: Float[np.ndarray, " rows"]) -> list[float]:
    """Those among the slower half of the different times."""
    values, counts = np.unique(times[times > 0], return_counts=True)
    if len(values) < _LEAST_VALUES:
        return []
    slower = np.arange(len(values) // 2, len(values))
    commonest = slower[np.argsort(-counts[slower], kind="stable")[:_CANDIDATES]]
    nines = slower[np.isin(values[slower].round(6), _NINES)]
    found = []
    for i in sorted({*nines, *commonest[counts[commonest] > 2]}, reverse=True):
        is_other = np.arange(len(values)) != i
        is_near = is_other & (np.abs(values - values[i]) <= _NEAR * values[i])
        rival = counts[is_near].max(initial=0)
        if i in nines:
            is_slowest = i == len(values) - 1 - len(found)
            level = _SLOWEST_NINES if is_slowest else _OTHER_NINES
            stands_out = counts[i] > rival
        else:
            level = _ANY
            stands_out = counts[i] > 4 * max(rival, 1) and not _is_tick(values, counts, i)
        if not stands_out:
            continue
        density = (counts[is_near].sum() + 1) / (2 * _NEAR * values[i])
        expected = density * _clock_step(values[is_other], counts[is_other])
        if pdtrc(counts[i] - 1, expected) < level:
            found.append(float(values[i]))
    return sorted(found)


def _is_tick(
    values: Float[np.ndarray, " values"], counts: Int[np.ndarray, " values"], i: int
) -> bool:
    """Of a coarse clock that only some people had. Then other values about it stand out too."""
    around = counts[np.abs(values - values[i]) <= _TWO_TICKS * values[i]]
    usual = np.quantile(around, 0.8)
    return bool((around > 4 * usual).sum() > 2)


def _clock_step(values: Float[np.ndarray, " values"], counts: Int[np.ndarray, " values"]) -> float:
    """From how many of the pairs of times that are close are equal. It need not be regular."""
    reach = max(_NEAR * np.median(values), np.median(np.diff(values)))
    so_far = np.append(0, np.cumsum(counts))
    first = np.searchsorted(values, values - reach)
    last = np.searchsorted(values, values + reach, side="right")
    close = counts @ (so_far[last] - so_far[first] - 1)
    equal = counts @ (counts - 1)
    return 2 * reach * (equal + 1) / (close + 1)

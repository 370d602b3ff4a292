"""Whether a run of NUTS can be trusted, and what to do if it cannot."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.core.draws import Mixing
from jaxbeh.errors import count, listing
from jaxbeh.inference.nuts.chain import MOST_DOUBLINGS
from jaxbeh.inference.nuts.convergence import mixing

# The largest R-hat and the least effective sample size. Among thousands of effects, some would
# miss the population's limits by chance.
_POPULATION, _EFFECTS = (1.01, 400), (1.05, 100)
_APART, _ENOUGH = 1.2, 500  # With a larger R-hat after this many draws, more will not help.


class Verdict(NamedTuple):
    population: dict[str, Mixing]
    draws: int  # Per chain.
    divergences: int
    unmixed: dict[str, float]  # The R-hat of each quantity for which it is too high.
    scarce: dict[str, float]  # The effective sample size of each for which it is too low.
    shortfall: float  # How many times as long a run would have to be.
    capped: bool  # Whether trajectories often hit their limit of length.

    @property
    def converged(self) -> bool:
        return not (self.divergences or self.unmixed or self.scarce)

    @property
    def disagree(self) -> bool:
        """Whether chains that are long enough to tell are in different places."""
        return self.draws >= _ENOUGH and max(self.unmixed.values(), default=1) > _APART

    def notes(self, where: str) -> list[str]:
        """`where` follows "did not converge", as in " for subject 3"."""
        notes, failed = [], f"The sampler did not converge{where}"
        simpler = "Try fewer terms, fix a weak parameter, or give it a narrower prior"
        needed = math.ceil(max(self.draws * self.shortfall, 1000) / 500) * 500
        more = f"Run again with draws={needed}"
        if self.divergences:
            notes.append(
                f"{failed}: {count(self.divergences, 'draw')} diverged, so it may have missed part "
                "of the posterior. Leave `warmup` and `draws` unset, which lets it take smaller "
                f"steps. If they were unset: {simpler.lower()}."
            )
        if self.unmixed:
            notes.append(
                f"{failed}: the chains disagree about {listing(self.unmixed, quoted=False)} "
                f"(R-hat up to {max(self.unmixed.values()):.3f}). "
                + (f"Look at the trace plot. {simpler}." if self.disagree else f"{more}.")
            )
        if self.scarce:
            notes.append(
                f"{failed}: there are too few independent draws of "
                f"{listing(self.scarce, quoted=False)} (as few as {min(self.scarce.values()):.0f}) "
                f"to trust the intervals. {simpler if self.capped or self.disagree else more}."
            )
        return notes


def judge(
    population: Mapping[str, Float[np.ndarray, "chains draws"]],
    effects: Mapping[str, Float[np.ndarray, "chains draws levels"]],
    diverging: Bool[np.ndarray, "chains draws"],
    depth: Int[np.ndarray, "chains draws"],
) -> Verdict:
    together = mixing(np.stack(list(population.values()), axis=2))
    each = {name: Mixing(*(x[i] for x in together)) for i, name in enumerate(population)}
    checks = [(name, found, _POPULATION) for name, found in each.items()]
    checks += [(name, mixing(draws), _EFFECTS) for name, draws in effects.items()]
    unmixed, scarce, shortfall = {}, {}, 1.0
    for name, found, (most, least) in checks:
        # A sampled population value that never moves is stuck. An effect may be held at 0.
        stuck = (most, least) == _POPULATION
        r_hat = float(np.nan_to_num(found.r_hat, nan=np.inf if stuck else 1).max())
        size = float(
            np.nan_to_num(np.fmin(found.bulk, found.tail), nan=1 if stuck else least).min()
        )
        if r_hat >= most:
            unmixed[name], shortfall = r_hat, max(shortfall, 2)
        if size < least:
            scarce[name], shortfall = size, max(shortfall, 1.5 * least / size)
    capped = bool((depth >= MOST_DOUBLINGS).mean() > 0.1)
    return Verdict(each, depth.shape[1], int(diverging.sum()), unmixed, scarce, shortfall, capped)

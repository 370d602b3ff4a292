"""Whether a run of NUTS can be trusted, and what to do if it cannot."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxbeh.core.draws import Mixing
from jaxbeh.errors import count, listing
from jaxbeh.inference.nuts.convergence import mixing
from jaxbeh.inference.nuts.trajectory import MOST_DOUBLINGS
from jaxbeh.numerics.trees import take

_APART = 1.2  # With a larger R-hat than this,
_ENOUGH_DRAWS = 500  # after this many draws, more will not help.
_OFTEN_CAPPED = 0.1  # A share of the trajectories.


class _Standard(NamedTuple):
    """The limits that a quantity must meet, and what stands for those of one that never moves."""

    most_r_hat: float
    least_size: float
    r_hat_if_constant: float
    size_if_constant: float


# A population value that never moves is stuck.
_OF_POPULATION = _Standard(1.01, 400, r_hat_if_constant=np.inf, size_if_constant=1)
# An effect may be held at 0. Among thousands, some would miss the population's limits by chance.
_OF_EFFECTS = _Standard(1.05, 100, r_hat_if_constant=1, size_if_constant=100)


class Verdict(NamedTuple):
    """The convergence diagnostics of one run."""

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
        return self.draws >= _ENOUGH_DRAWS and max(self.unmixed.values(), default=1) > _APART

    def notes(self, where: str) -> list[str]:
        """`where` follows "did not converge", as in " for subject 3"."""
        failed = f"The sampler did not converge{where}"
        simpler = "Try fewer terms, fix a weak parameter, or give it a narrower prior"
        needed = math.ceil(max(self.draws * self.shortfall, 1000) / 500) * 500
        more = f"Run again with draws={needed}"
        notes = []
        if self.divergences:
            notes.append(
                f"{failed}: {count(self.divergences, 'draw')} diverged, so it may have missed part "
                "of the posterior. Leave `warmup` and `draws` unset, which lets it take smaller "
                f"steps. If they were unset: {simpler.lower()}."
            )
        if self.unmixed:
            remedy = f"Look at the trace plot. {simpler}" if self.disagree else more
            notes.append(
                f"{failed}: the chains disagree about {listing(self.unmixed, quoted=False)} "
                f"(R-hat up to {max(self.unmixed.values()):.3f}). {remedy}."
            )
        if self.scarce:
            remedy = simpler if self.capped or self.disagree else more
            notes.append(
                f"{failed}: there are too few independent draws of "
                f"{listing(self.scarce, quoted=False)} (as few as {min(self.scarce.values()):.0f}) "
                f"to trust the intervals. {remedy}."
            )
        return notes


def judge(
    population: Mapping[str, Float[np.ndarray, "chains draws"]],
    effects: Mapping[str, Float[np.ndarray, "chains draws levels"]],
    diverging: Bool[np.ndarray, "chains draws"],
    depth: Int[np.ndarray, "chains draws"],
) -> Verdict:
    together = mixing(np.stack(list(population.values()), axis=2))
    of_population = {name: take(together, i) for i, name in enumerate(population)}
    checks = [(name, diagnostics, _OF_POPULATION) for name, diagnostics in of_population.items()]
    checks += [(name, mixing(draws), _OF_EFFECTS) for name, draws in effects.items()]

    unmixed = {}
    scarce = {}
    shortfall = 1.0
    for name, diagnostics, standard in checks:
        r_hat = float(np.nan_to_num(diagnostics.r_hat, nan=standard.r_hat_if_constant).max())
        if r_hat >= standard.most_r_hat:
            unmixed[name] = r_hat
            shortfall = max(shortfall, 2)
        sizes = np.fmin(diagnostics.bulk, diagnostics.tail)
        size = float(np.nan_to_num(sizes, nan=standard.size_if_constant).min())
        if size < standard.least_size:
            scarce[name] = size
            shortfall = max(shortfall, 1.5 * standard.least_size / size)
    return Verdict(
        of_population,
        draws=depth.shape[1],
        divergences=int(diverging.sum()),
        unmixed=unmixed,
        scarce=scarce,
        shortfall=shortfall,
        capped=bool((depth >= MOST_DOUBLINGS).mean() > _OFTEN_CAPPED),
    )

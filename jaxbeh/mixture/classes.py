"""From a mixture's parameters to what is said of a time: its odds and its class."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.special
from jaxtyping import Float, Int

from jaxbeh.mixture.model import Mixture

Numbers = Float[np.ndarray, "*batch"]
ByComponent = Float[np.ndarray, "components *batch"]

_HALVINGS = 36


def weights_from(splits: Sequence[Numbers], shape: tuple[int, ...]) -> ByComponent:
    weights = []
    left = np.ones(shape)
    for split in splits:
        weights.append(left * split)
        left = left * (1 - split)
    return np.array([*weights, left])


class Components(NamedTuple):
    """The parameters of one mixture or of many, in the units of `Sample.x`."""

    weights: ByComponent
    means: ByComponent
    sds: ByComponent
    share: Numbers  # The contaminant's.

    @classmethod
    def from_parameters(cls, model: Mixture, values: Mapping[str, Any]) -> Self:
        """From the natural values of `model.parameters`."""
        *each, share = np.broadcast_arrays(*(values[n] for n in (*model.names, "contaminant")))
        k = model.components
        weights = weights_from(each[: k - 1], share.shape)
        return cls(weights, np.array(each[k - 1 : -k]), np.array(each[-k:]), share)

    def parameters(self, model: Mixture) -> dict[str, Numbers]:
        """The inverse of `from_parameters`."""
        splits = self.weights / (self.weights[::-1].cumsum(0)[::-1] + 1e-300)
        each = [*splits[:-1], *self.means, *self.sds, self.share]
        return dict(zip((*model.names, "contaminant"), each, strict=True))

    @classmethod
    def from_rows(cls, rows: Mapping[str, Any], components: int) -> Self:
        numbers = range(1, components + 1)
        each = ([rows[f"{name}[{k}]"] for k in numbers] for name in ("weight", "mean", "sd"))
        return cls._make(map(np.array, (*each, rows["contaminant"])))

    def rows(self) -> dict[str, Numbers]:
        """Under the names of a summary."""
        kinds = {"weight": self.weights, "mean": self.means, "sd": self.sds}
        numbers = range(len(self.means))
        each = {f"{name}[{k + 1}]": x[k] for k in numbers for name, x in kinds.items()}
        return each | {"contaminant": self.share}

    @classmethod
    def end_to_end(cls, parts: Sequence[Self]) -> Self:
        """Joined along the last axis."""
        return cls._make(np.concatenate(x, axis=-1) for x in zip(*parts, strict=True))

    def take(self, index: Any) -> Self:
        """Index the last axis."""
        return self._make(x[..., index] for x in self)

    def ordered(self) -> Self:
        order = np.argsort(self.means, axis=0)
        return self._make([*(np.take_along_axis(x, order, 0) for x in self[:3]), self.share])

    def log_term(self, k: int, x: Numbers) -> Numbers:
        """The logarithm of component k's weight times its density."""
        with np.errstate(divide="ignore"):
            height = np.log(self.weights[k] / (self.sds[k] * math.sqrt(2 * math.pi)))
        return height - ((x - self.means[k]) / self.sds[k]) ** 2 / 2

    def log_terms(self, x: Numbers) -> ByComponent:
        return np.array([self.log_term(k, x) for k in range(len(self.means))])

    def log_masses(self, lower: Any, upper: Any) -> ByComponent:
        """The logarithm of each component's weight times its probability of an interval."""
        low = (lower - self.means) / self.sds
        high = (upper - self.means) / self.sds
        # In the upper tail, two probabilities near 1 would cancel.
        far, near = scipy.special.log_ndtr(np.where(low > 0, [-high, -low], [low, high]))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(self.weights) + near + np.log(-np.expm1(far - near))

    def shares(
        self, of_components: ByComponent, of_contaminant: Numbers
    ) -> tuple[Numbers, Float[np.ndarray, "sources *batch"]]:
        """From log terms: their total, and each component's share followed by the contaminant's."""
        with np.errstate(divide="ignore"):
            usual = of_components + np.log1p(-self.share)
            terms = np.array([*usual, of_contaminant + np.log(self.share)])
        top = terms.max(0)
        parts = np.exp(terms - top)
        total = parts.sum(0)
        return top + np.log(total), parts / total

    def log_ratio(self, x: Numbers, faster: int = 1) -> Numbers:
        """The log odds of the `faster` first components against the others."""
        terms = [self.log_term(k, x) for k in range(len(self.means))]
        if len(terms) == faster:
            return np.full(terms[0].shape, np.nan)
        with np.errstate(invalid="ignore"):  # A group that was not fitted stays NaN.
            return reduce(np.logaddexp, terms[:faster]) - reduce(np.logaddexp, terms[faster:])

    @property
    def apart(self) -> bool:
        """Whether the odds of the first component pass even between its mean and the next."""
        return len(self.means) > 1 and bool(
            self.log_ratio(self.means[0]) > 0 > self.log_ratio(self.means[1])
        )

    def p_rapid(self, x: Numbers) -> Numbers:
        """The first component's probability, held level from where a log ratio would turn back."""
        odds = np.full(np.shape(x), 0.0 if len(self.means) > 1 else np.nan)
        for k in range(1, len(self.means)):
            near = self.sds[0] ** -2
            far = self.sds[k] ** -2
            with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
                turn = (self.means[0] * near - self.means[k] * far) / (near - far)
                held = np.where((near - far) * (turn - x) > 0, turn, x)
                odds = odds + np.exp(self.log_term(k, held) - self.log_term(0, held))
        return 1 / (1 + odds)

    def component(self, x: Numbers) -> Int[np.ndarray, "*batch"]:
        """Counted from 1: one more than the number of `boundaries` below the time."""
        passed = (
            (x > self.means[k - 1]) & ((x >= self.means[k]) | (self.log_ratio(x, k) <= 0))
            for k in range(1, len(self.means))
        )
        return sum(passed, np.ones(np.shape(x), dtype=int))

    def boundary(self, k: int, *, logged: bool) -> Numbers:
        """In seconds: where the odds are even between means k and k + 1, or the nearer mean."""
        ordered = self.ordered()
        x = ordered.means[k - 1]
        step = ordered.means[k] - x
        if len(self.means) == 2:
            x = x + ordered._past_first_mean()
        else:
            for _ in range(_HALVINGS):
                step = step / 2
                x = x + step * (ordered.log_ratio(x + step, k) > 0)
        return np.exp(x.clip(max=700)) if logged else x

    def _past_first_mean(self) -> Numbers:
        """Between the means of two ordered components, the log ratio is a parabola that falls."""
        gap = self.means[1] - self.means[0]
        height = self.log_ratio(self.means[0])
        fall = gap / self.sds[1] ** 2
        bend = self.sds[1] ** -2 - self.sds[0] ** -2
        with np.errstate(all="ignore"):
            root = 2 * height / (fall + np.sqrt(fall**2 - 2 * bend * height))
        return np.where(height > 0, np.fmin(root, gap), 0)

    def boundaries(self, *, logged: bool) -> dict[str, Numbers]:
        names = boundary_names(len(self.means))
        return {name: self.boundary(k, logged=logged) for k, name in enumerate(names, 1)}


def boundary_names(components: int) -> list[str]:
    return ["boundary"] if components == 2 else [f"boundary[{k}]" for k in range(1, components)]

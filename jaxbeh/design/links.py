"""The link between a parameter's natural units and the scale on which its effects add."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxbeh.errors import ModelError

LinkName = str | Sequence[float]  # As a user gives one.
_MARGIN = 0.02


@dataclass(frozen=True)
class Link:
    """A logarithm; a logit where there is a ceiling; or the identity where there is no floor."""

    ceiling: float = math.inf
    floor: float = 0.0

    @classmethod
    def named(cls, name: "Link | LinkName") -> "Link":
        if isinstance(name, Link):
            return name
        known = {"identity": IDENTITY, "log": cls(), "logit": cls(1.0)}
        if isinstance(name, str) and name in known:
            return known[name]
        is_pair = isinstance(name, tuple | list) and len(name) == 2
        if is_pair and all(isinstance(limit, numbers.Real) for limit in name):
            floor, ceiling = map(float, name)
            if -math.inf < floor < ceiling:
                return cls(ceiling, floor)
        raise ModelError(
            "A link is 'identity', 'log', 'logit', or a pair of limits such as (0.1, 0.5), "
            f"not {name!r}."
        )

    def to_plain(self) -> LinkName:
        """What `named` takes."""
        return self.name if self == Link.named(self.name) else [self.floor, self.ceiling]

    def inside(self, value: Any) -> Float[np.ndarray, "..."]:
        """Starting values, with those that the link cannot reach moved a little inside it."""
        margin = _MARGIN * self.scale
        value = np.where(value <= self.floor, self.floor + margin, value)
        return np.where(value >= self.ceiling, self.ceiling - margin, value)

    @property
    def name(self) -> str:
        if self.floor == -math.inf:
            return "identity"
        return "log" if self.ceiling == math.inf else "logit"

    def applied_to(self, name: str) -> str:
        """As an equation has it: `log(k)`, `logit(ndt / 0.4)` or `logit((ndt - 0.1) / 0.3)`."""
        if self == IDENTITY:
            return name
        shifted = name
        if self.floor != 0:
            shifted = f"{name} {'-' if self.floor > 0 else '+'} {abs(self.floor):g}"
        if self.scale == 1:
            return f"{self.name}({shifted})"
        numerator = name if self.floor == 0 else f"({shifted})"
        return f"{self.name}({numerator} / {self.scale:g})"

    def forward(self, value: Any) -> Float[np.ndarray, "..."]:
        value = np.asarray(value, dtype=float)
        if self.name == "identity":
            return value
        with np.errstate(divide="ignore"):
            room_above = self.ceiling - value if self.bounded else 1
            return np.log((value - self.floor) / room_above)

    def inverse(self, linear: Any) -> Float[np.ndarray, "..."]:
        linear = np.asarray(linear, dtype=float)
        if self.name == "identity":
            return linear
        with np.errstate(over="ignore", divide="ignore"):
            return self.floor + self.scale / (np.exp(-linear) + self.bounded)

    def slope(self, linear: Any) -> Float[np.ndarray, "..."]:
        """The derivative of `inverse`."""
        if self.name == "identity":
            return np.ones(np.shape(linear))
        above = self.inverse(linear) - self.floor
        return above * (1 - above / (self.ceiling - self.floor))

    @property
    def scale(self) -> float:
        """With `bounded` and `floor`, the numbers by which compiled code inverts the link."""
        return self.ceiling - self.floor if self.bounded else 1.0

    @property
    def bounded(self) -> float:
        """1 for a logit, and otherwise 0."""
        return float(self.name == "logit")


IDENTITY = Link(floor=-math.inf)
CORRELATION = Link(ceiling=1.0, floor=-1.0)

"""A parameter as a likelihood declares it, and as one model has it."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxbeh.design.formula import Formula
from jaxbeh.design.links import Link, LinkName


@dataclass(frozen=True, eq=False)
class Parameter:
    """What a `jb.Likelihood` says of one parameter, where a prior alone does not say enough.

    Parameters
    ----------
    meaning
        A few words, for the titles of plots.
    link
        The scale on which effects add, which also gives the parameter's range: `"identity"`,
        `"log"`, `"logit"`, or a pair of limits. By default it follows the support of the prior,
        and is `"log"` if there is none.
    prior
        A NumPyro distribution, in natural units. If the likelihood has `starts`, this may be a
        function from the usual starting value to a distribution. Or it may be left out, and is
        then normal with an SD of 1 about that value on the link scale, or Beta(3, 3) for a logit.
    population_prior
        Such a function for a model with group effects, if that needs another.
    sd
        A usual SD between people, on the link scale. By default it is half the prior's, or 0.5.
    per_option
        Whether each option of a choice has its own value, as each accumulator has a drift. The
        first such parameter follows `match` or `accumulator` unless it is given a formula.
    absent
        For such a parameter: a value with which an option never wins. `offered=` needs one.
    directed
        For a choice between two bounds: whether its sign points to the correct one.
    personal
        Whether `subject=` lets it vary between people even if it has no predictor.
    may_be_zero
        Whether it may be fixed or simulated at 0, although its link never gets there.
    default
        Its value in a simulation that gives none.
    """

    meaning: str = "in its natural units"
    link: Link | LinkName | None = None
    _: KW_ONLY
    prior: Any = None
    population_prior: Callable[[float], Any] | None = None
    sd: float | None = None
    per_option: bool = False
    absent: float | None = None
    directed: bool = False
    personal: bool = True
    may_be_zero: bool = False
    default: float | None = None

    @property
    def has_stated_prior(self) -> bool:
        """Whether its prior is a distribution, and so does not depend on the data."""
        return hasattr(self.prior, "log_prob")

    @property
    def range(self) -> Link:
        """Its own link, whose limits hold whichever link a model gives it."""
        if self.link is not None:
            return Link.named(self.link)
        if not self.has_stated_prior:
            return Link()
        support = self.prior.support
        floor = float(getattr(support, "lower_bound", -math.inf))
        ceiling = float(getattr(support, "upper_bound", math.inf))
        return Link(ceiling, floor)


@dataclass(frozen=True)
class LinkedParameter:
    """A parameter as one model has it: with its formula, its link and any fixed value."""

    formula: Formula
    meaning: str
    link: Link
    fixed: float | None = None
    declared_range: Link | None = None  # `Parameter.range`, if the link may differ from it.

    @property
    def name(self) -> str:
        return self.formula.parameter

    @property
    def range(self) -> Link:
        """The values that both its link and its likelihood allow."""
        declared = self.declared_range or self.link
        return Link(min(self.link.ceiling, declared.ceiling), max(self.link.floor, declared.floor))

    @property
    def can_leave_range(self) -> bool:
        """Whether its link reaches values that its likelihood does not allow."""
        return self.range != self.link

    @property
    def linear_range(self) -> tuple[float, float]:
        """`range`, on the link scale."""
        floor, ceiling = self.link.forward([self.range.floor, self.range.ceiling]).tolist()
        return floor, ceiling

    def natural(self, linear: Float[np.ndarray, "*batch"]) -> Float[np.ndarray, "*batch"]:
        """From the link scale, as it is reported: never outside its range."""
        value = self.link.inverse(linear)
        return value.clip(self.range.floor, self.range.ceiling) if self.can_leave_range else value

    def __str__(self) -> str:
        """Its formula, with the link."""
        return str(self.formula).replace(self.name, self.link.applied_to(self.name), 1)

"""A response bound to rows of data: what a `Problem` needs to know of them."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import equinox as eqx
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, UInt64

from jaxbeh.core.compiled.packing import Packing
from jaxbeh.data.groups import Groups
from jaxbeh.data.table import Table
from jaxbeh.design.rows import Design

if TYPE_CHECKING:
    from jaxbeh.core.model import Model

_MOST_AT_FULL_STRENGTH = 100  # Trials, for the weak prior.

NORMALISER = "the normaliser"

# Each parameter's natural value. An axis along which it does not vary may have size 1.
Values = Mapping[str, Float[np.ndarray, "trials #options"]]
Starts = Mapping[str, Float[np.ndarray, "groups starts"]]
Obstacles = dict[str, Bool[np.ndarray, " groups"]]  # Under the reason not to fit those groups.


class Scores(NamedTuple):
    """Each trial's joint log probability with coming from the model, and from any contaminant."""

    model: Float[Array, "length rows"]
    contaminant: Float[Array, "length rows"] | None = None


class Chunk(eqx.Module):
    """Some trials inside compiled code. Each row has `length` trials that share all parameters."""

    @abc.abstractmethod
    def scores(self, parameters: Mapping[str, Float[Array, "#options #rows"]]) -> Scores:
        """The parameters are in natural units."""

    def normaliser(
        self, parameters: Mapping[str, Float[Array, "#options #rows"]]
    ) -> Float[Array, " rows"]:
        """For dynamics: a costly log probability that `scores` needs, whatever the outcomes.

        Given under the name `NORMALISER` among its parameters, `scores` does not work it out.
        """
        raise NotImplementedError


class Layout(NamedTuple):
    """All the trials, in chunks."""

    packing: Packing  # A chunk's trials are in the order of `Scores`, flattened.
    chunks: Chunk  # Stacked: every array has a first axis of chunks.
    rows: Int[np.ndarray, "chunks options rows"]  # Of the design, which give the parameters.
    cost: int | None = None  # How many plain trials a chunk costs as much as, if not its own.
    # In a compressed layout: how many trials each place stands for.
    weights: Float[np.ndarray, "chunks length"] | None = None
    # Given a fineness from 0 up, and some groups: a compressed layout of them, if that saves work.
    compress: Callable[[int, Bool[np.ndarray, " groups"]], "Layout | None"] | None = None


class Trials(abc.ABC):
    """Rows that `prepare` has checked, or those of a design that is to be simulated."""

    model: "Model"
    frame: pd.DataFrame
    design: Design
    is_observed = True  # Or else they have no outcomes yet.
    # A parameter that must start at each person's own value, or some trials are impossible.
    onset: str | None = None

    @abc.abstractmethod
    def subset(self, rows: Int[np.ndarray, " some"]) -> Self:
        """Those of one `by` group."""

    def usable_like(self, table: Table, *, is_observed: bool) -> Table:
        """Other rows, less any that a fit of these trials can say nothing about."""
        return table

    def like(self, table: Table, *, is_observed: bool) -> Self:
        """Those other rows as trials, in which labels and any contaminant are as they are here.

        No time among them is a cut.
        """
        raise NotImplementedError

    @property
    @abc.abstractmethod
    def signatures(self) -> UInt64[np.ndarray, " trials"]:
        """Equal for trials with the same outcome, under any model."""

    @property
    def is_scored(self) -> Bool[np.ndarray, " trials"]:
        """False for those that the likelihood takes as given, and does not try to explain."""
        return np.ones(len(self.frame), dtype=bool)

    @abc.abstractmethod
    def lay_out(self, groups: Groups) -> Layout: ...

    def one_by_one(
        self, trials: Int[np.ndarray, " some"]
    ) -> tuple[Chunk, Int[np.ndarray, "some options"]]:
        """For dynamics: a chunk for each of these trials, stacked, and its rows of the design.

        In a chunk, every array that has any axes has the rows on its last.
        """
        raise NotImplementedError

    def normaliser_cells(self, groups: Groups) -> Groups | None:
        """For dynamics: trials that share a `Chunk.normaliser`. None, if there is no such thing."""
        return None

    def starts(self, members: Sequence[Int[np.ndarray, " some"]]) -> Starts:
        """Natural values that suit each set of trials, the most ordinary first.

        Parameters that are left out start from their priors.
        """
        return {}

    def usual_sizes(self, groups: Groups) -> dict[str, Float[np.ndarray, " groups"]]:
        """Sizes of each group's outcomes, which `Likelihood.plausible` takes by name."""
        return {}

    def weak_prior_strength(self, groups: Groups) -> Float[np.ndarray, " groups"]:
        """With many trials it fades in proportion, and leaves the data be."""
        return np.minimum(1, _MOST_AT_FULL_STRENGTH / groups.sizes)

    def obstacles(self, groups: Groups, coefficients: int) -> Obstacles:
        return too_few(groups.sizes, coefficients)

    def probe_likelihood(self) -> None:  # noqa: B027
        """Refuse a user's functions if they would give a wrong fit in this layout."""

    @abc.abstractmethod
    def draw(
        self,
        rows: Int[np.ndarray, " trials"],
        values: Values,
        generator: np.random.Generator,
        *,
        insist: bool = True,
    ) -> pd.DataFrame:
        """These `rows` of the frame with new outcomes.

        Values that give no usable outcome are an error if `insist`, and otherwise leave a gap.
        """


def too_few(responses: Int[np.ndarray, " groups"], coefficients: int) -> Obstacles:
    reason = (
        f"there are fewer than the {coefficients + 1} responses that {coefficients} coefficients "
        "need"
    )
    return {reason: responses <= coefficients}


def signatures_of(outcomes: Mapping[str, Any]) -> UInt64[np.ndarray, " trials"]:
    return pd.util.hash_pandas_object(pd.DataFrame(outcomes), index=False).to_numpy()  # pyright: ignore

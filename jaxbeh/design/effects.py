"""Group effects: what varies by person or item, and the SDs and correlations that govern it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int, Shaped

from jaxbeh.arguments import names
from jaxbeh.data.groups import Groups, split
from jaxbeh.design import matrix
from jaxbeh.design.coefficients import Coefficients, Linear
from jaxbeh.design.formula import GroupTerm
from jaxbeh.errors import ModelError

MOST_EFFECTS = 128  # Of one person or item.


class Column(NamedTuple):
    """One column of a group term's design."""

    design: matrix.Matrix
    place: int

    def on(self, frame: pd.DataFrame) -> Float[np.ndarray, " rows"]:
        design = self.design.on(frame, len(frame))
        return design.values[design.index[:, 0], self.place]


class Effect(NamedTuple):
    """What each level of a factor adds to one parameter, on its link scale."""

    name: str  # `d` for an intercept, or such as `d_condition[b]`.
    parameter: str
    values: Float[np.ndarray, " rows"] | None  # What it is multiplied by, unless that is 1.
    sd: str  # The name of its SD.
    centred: bool = False
    followers: tuple[str, ...] = ()  # Parameters that are tied to this one, and so get it too.
    extent: float = 1.0  # If it is centred: the share of rows in which it plays a part.
    # Its `values` are a `column`, less a `mean` times a `base`. None stands for a column of ones.
    column: Column | None = None
    base: Column | None = None
    mean: float = 0.0

    @property
    def variables(self) -> tuple[str, ...]:
        """Those that its values follow from."""
        columns = filter(None, (self.column, self.base))
        return names(name for column in columns for name in column.design.formula.variables)

    def on(self, frame: pd.DataFrame) -> Float[np.ndarray, " rows"]:
        """What it is multiplied by on other rows."""
        if self.column is None:
            return np.ones(len(frame))
        return self.column.on(frame) - self.mean * (self.base.on(frame) if self.base else 1)

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.parameter, *self.followers

    @property
    def unit(self) -> float:
        """The typical size of `values`. Engines see effects times this, whatever the units."""
        if self.values is None:
            return 1.0
        used = self.values if self.centred else self.values[self.values != 0]
        return float(np.sqrt(np.mean(used**2) / self.extent)) if used.any() else 1.0


class Pair(NamedTuple):
    """Two effects. Beyond a set's first member, the free parameter is a partial correlation."""

    first: int
    second: int
    name: str
    parameter: str
    shape: float  # With which `PartialCorrelation` on each such parameter makes the matrix LKJ(2).


@dataclass
class Factor:
    """Something whose levels have effects. `rename` gives a model's own words for some names."""

    name: str
    levels: Groups
    rename: Mapping[str, str] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    correlated: list[list[int]] = field(default_factory=list)
    tagged: dict[str, list[str]] = field(default_factory=dict)

    def add(self, term: GroupTerm, frame: pd.DataFrame) -> None:
        parameter = term.effects.parameter
        built = matrix.build(term.effects, frame, len(frame))
        first = len(self.effects)
        for i, values in enumerate(built.values[built.index[:, 0]].T):
            is_intercept = built.columns[i] == "Intercept"
            name = parameter if is_intercept else f"{parameter}_{built.columns[i]}"
            if name in self.names or not values.any():
                fault = "is given twice" if values.any() else "has no trials"
                raise ModelError(f"In {term}, the effect {name} {fault}. Take it out.")
            sd = self._named(f"sd({name} | {self.name})")
            effect = Effect(name, parameter, None, sd)
            if not is_intercept:
                effect = effect._replace(values=values, column=Column(built, i))
            self.effects.append(effect)
        if len(self.effects) > MOST_EFFECTS:
            raise ModelError(
                f"Each {self.name} would have {len(self.effects):,} effects, and the limit is "
                f"{MOST_EFFECTS}. Use fewer terms in {term}."
            )
        together = self.tagged.setdefault(term.tag, []) if term.tag else []
        together += self.names[first:]
        if term.correlated:
            self.correlate(together)

    def centre(self) -> None:
        """Take each numeric slope about its mean, where an intercept or a level's effect allows.

        Otherwise that intercept is the value at 0, perhaps far from the data, and priors that suit
        its SD there would flatten the slope.
        """
        for i, slope in enumerate(self.effects):
            if slope.values is None or np.isin(slope.values, (-1, 0, 1)).all():
                continue
            bases = []  # Indicators of sets of rows, outside which the slope plays no part.
            for sibling in (x for x in self.effects if x.parameter == slope.parameter):
                column = np.ones_like(slope.values) if sibling.values is None else sibling.values
                if np.isin(column, (0, 1)).all() and not slope.values[column == 0].any():
                    bases.append((column, sibling))
            if bases:
                base, sibling = min(bases, key=lambda pair: pair[0].sum())
                mean = slope.values[base > 0].mean()
                values = slope.values - base * mean
                if not np.allclose(values, 0):
                    self.effects[i] = slope._replace(
                        values=values,
                        centred=True,
                        extent=base.mean(),
                        base=sibling.column,
                        mean=mean,
                    )

    def on(self, frame: pd.DataFrame) -> "Factor":
        """The same effects on other rows, which have levels of their own."""
        effects = [x._replace(values=x.on(frame)) if x.column else x for x in self.effects]
        return replace(self, levels=split(frame, self.levels.by), effects=effects)

    @property
    def variables(self) -> tuple[str, ...]:
        return names(name for effect in self.effects for name in effect.variables)

    def share(self, leaders: Mapping[str, str]) -> None:
        """Give each of these parameters the very effects of its leader."""
        for i, effect in enumerate(self.effects):
            followers = (name for name, leader in leaders.items() if leader == effect.parameter)
            self.effects[i] = effect._replace(followers=tuple(followers))

    @property
    def names(self) -> list[str]:
        return [effect.name for effect in self.effects]

    def correlate(self, names: Sequence[str]) -> None:
        """Let these effects correlate, and so with any that one of them already does."""
        members = [self.names.index(name) for name in names]
        joined = [group for group in self.correlated if set(group) & set(members)]
        members = list(dict.fromkeys([*members, *(i for group in joined for i in group)]))
        self.correlated = [group for group in self.correlated if group not in joined]
        if len(members) > 1:
            self.correlated.append(members)

    def pairs(self) -> Iterator[Pair]:
        for members in self.correlated:
            for row, column in zip(*np.tril_indices(len(members), -1), strict=True):
                first = members[column]
                second = members[row]
                name = self._named(f"cor({self.names[first]}, {self.names[second]} | {self.name})")
                shape = 2 + (len(members) - 2 - column) / 2
                yield Pair(first, second, name, f"partial_{name}" if column else name, shape)

    def _named(self, name: str) -> str:
        return self.rename.get(name, name)

    def covariance(
        self, coefficients: Coefficients, theta: Float[np.ndarray, "draws theta"]
    ) -> tuple[Float[np.ndarray, "draws q"], Float[np.ndarray, "draws q q"]]:
        """The effects' SDs, and a square root of their correlation matrix."""
        sd, partial = self._spread(coefficients)
        root = _correlation_root(self.correlated, len(self.effects), partial.at(theta))
        return np.exp(sd.at(theta)), root

    def _spread(self, coefficients: Coefficients) -> tuple[Linear, Linear]:
        """The link-scale values of the SDs, and of the partial correlations."""
        sds = [effect.sd for effect in self.effects]
        partials = [pair.parameter for pair in self.pairs()]
        return coefficients.constants(sds), coefficients.constants(partials)

    def lay_out(
        self, coefficients: Coefficients, rows: Int[np.ndarray, "*options rows"], levels: int
    ) -> "Layer":
        """For compiled code, on these `rows`, and with spare `levels` if that shares a program."""
        sd, partial = self._spread(coefficients)
        units = np.array([effect.unit for effect in self.effects])
        designs = (
            None if effect.values is None else _once_if_equal(effect.values[rows] / effect.unit)
            for effect in self.effects
        )
        return Layer(
            _once_if_equal(self.levels.codes[rows].astype(np.int32)),
            tuple(designs),
            sd._replace(offsets=sd.offsets + np.log(units)),
            partial,
            tuple(effect.parameter for effect in self.effects),
            tuple(effect.followers for effect in self.effects),
            tuple(map(tuple, self.correlated)),
            levels,
        )


def _once_if_equal(values: Shaped[np.ndarray, "*options rows"]) -> Shaped[np.ndarray, "..."]:
    """Without the axis of options, if a trial's options all have the same value."""
    return values[0] if values.ndim > 1 and (values == values[0]).all() else values


class Layer(eqx.Module):
    """A factor inside compiled code. Its effects have shape `(q, levels)`."""

    level: Int[Any, "*options rows"]
    design: tuple[Float[Any, "*options rows"] | None, ...]
    log_sd: Linear
    partial: Linear
    parameters: tuple[str, ...] = eqx.field(static=True)  # The one that each effect adds to,
    followers: tuple[tuple[str, ...], ...] = eqx.field(static=True)  # and any that are tied to it.
    correlated: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    levels: int = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.parameters), self.levels

    def scale(self, theta: Float[Any, "*n theta"]) -> Float[Any, "*n q q"]:
        """A square root of the effects' covariance, in NumPy or in JAX as `theta` is."""
        root = _correlation_root(self.correlated, self.shape[0], self.partial.at(theta))
        return root.__array_namespace__().exp(self.log_sd.at(theta))[..., None] * root

    @property
    def nonzero(self) -> Bool[np.ndarray, "q q"]:
        """The entries of `scale` that need not be 0."""
        q = self.shape[0]
        return (_places_of_pairs(self.correlated, q) > 0) | np.eye(q, dtype=bool)

    def add(
        self, values: Mapping[str, Float[Array, " #rows"]], effects: Float[Array, "q levels"]
    ) -> dict[str, Float[Array, " #rows"]]:
        """Parameters on the link scale, with what the effects add on each row."""
        values = dict(values)
        for i, by_level in enumerate(jnp.unstack(effects)):
            design = self.design[i]
            for name in (self.parameters[i], *self.followers[i]):
                if name in values:
                    values[name] += self.per_row(by_level) * (1 if design is None else design)
        return values

    def per_row(self, values: Float[Array, " levels"]) -> Float[Array, " rows"]:
        return values.at[self.level].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def per_level(self, values: Float[Array, "rows *more"]) -> Float[Array, "levels *more"]:
        sums = jnp.zeros((self.levels, *values.shape[1:])).at[self.level]
        return sums.add(values, mode="promise_in_bounds", wrap_negative_indices=False)


def _correlation_root(
    correlated: Sequence[Sequence[int]], q: int, linear: Float[Any, "*n pairs"]
) -> Float[Any, "*n q q"]:
    """A Cholesky factor, from the link-scale values of the partial correlations."""
    arrays = linear.__array_namespace__()
    places = _places_of_pairs(correlated, q)
    padded = arrays.concat([arrays.zeros((*linear.shape[:-1], 1)), linear], axis=-1)
    fisher_z = padded[..., places] / 2
    # Each partial correlation r leaves sqrt(1 - r²) of its row's length to the later entries.
    log_shares = math.log(2) - arrays.logaddexp(fisher_z, -fisher_z)
    is_earlier = (places > 0).T
    lengths = arrays.exp(log_shares @ is_earlier)
    return (arrays.tanh(fisher_z) + np.eye(q)) * lengths


def _places_of_pairs(correlated: Sequence[Sequence[int]], q: int) -> Int[np.ndarray, "q q"]:
    """In the order of `Factor.pairs`, counted from 1. A pair's row is its later member's."""
    places = np.zeros((q, q), dtype=int)
    for members in correlated:
        later, earlier = np.take(members, np.tril_indices(len(members), -1))
        places[later, earlier] = places.max() + 1 + np.arange(len(later))
    return places

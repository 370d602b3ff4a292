"""Many small normal priors, each updated by a normal approximation to its own likelihood."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxbeh.numerics.logarithm import log

# A square matrix by rows, with None for each entry that is always 0.
Sparse = Sequence[Sequence[Float[Array, ""] | None]]

_MOST_UNROLLED = 4  # Up to here, entry-by-entry arithmetic beats LAPACK and compiles quickly.


class Conditional(NamedTuple):
    """The approximate posterior of some effects, as a map to them from standard normal noise.

    The effects are `scale @ e`, where `e` is `N(0, I)` a priori and is written
    `root⁻ᵀ (mean + noise)`. That is an exact change of variables. The better the approximation, the
    closer the posterior of `noise` is to `N(0, I)`, however much or little the data say.
    """

    scale: Any
    # The lower Cholesky factor of e's precision: by entry with its diagonal inverted, or, when
    # it is large, its whole inverse.
    root: Any
    mean: Any
    log_volume: Float[Array, " n"]

    def at(self, noise: Float[Array, "q n"]) -> tuple[Float[Array, "q n"], Float[Array, " n"]]:
        """The effects, and the log of their prior times the Jacobian over `noise`'s density."""
        q = len(noise)
        if not isinstance(self.root, list):
            e = (self.root * (self.mean + noise)[:, None]).sum(0)
            return self.scale @ e, (noise**2 - e**2).sum(0) / 2 + self.log_volume
        noises = jnp.unstack(noise)
        e = {}
        for i in reversed(range(q)):
            known = _dot((self.root[j][i], e[j]) for j in range(i + 1, q))
            e[i] = (self.mean[i] + noises[i] - known) * self.root[i][i]
        effects = jnp.stack([_dot((x, e[j]) for j, x in enumerate(row)) for row in self.scale])
        squares = _dot((noises[i] - e[i], noises[i] + e[i]) for i in range(q))
        return effects, squares / 2 + self.log_volume


def condition(scale: Sparse, precision: Any, shift: Any, *, whole: bool = False) -> Conditional:
    """For the prior `N(0, scale scaleᵀ)` and the log likelihood `shift·u - uᵀ precision u / 2`.

    `precision[i][j]` and `shift[i]` have shape `(n,)`. With `whole`, the root is always an array.
    """
    # With the columns reversed, noise maps to effects by their own Cholesky factor. Otherwise that
    # map would turn as a correlation changes, and drag on it wherever the posterior is not normal.
    scale = [row[::-1] for row in scale]
    if whole or len(scale) > _MOST_UNROLLED:
        return _condition_by_lapack(dense(scale), precision, shift)
    return _condition_by_entry(scale, precision, shift)


def _condition_by_lapack(scale: Float[Array, "q q"], precision: Any, shift: Any) -> Conditional:
    q = len(scale)
    root = jnp.linalg.cholesky(jnp.eye(q) + scale.T @ jnp.asarray(precision).T @ scale)
    log_volume = -jnp.log(jnp.diagonal(root, axis1=1, axis2=2)).sum(1)
    identity = jnp.broadcast_to(jnp.eye(q), root.shape)
    inverse = jax.scipy.linalg.solve_triangular(root, identity, lower=True).transpose(1, 2, 0)
    mean = (inverse * (scale.T @ jnp.asarray(shift))).sum(1)
    return Conditional(scale, inverse, mean, log_volume)


def _condition_by_entry(scale: Sparse, precision: Any, shift: Any) -> Conditional:
    """Cholesky's factorisation and the forward substitution, a row at a time."""
    q = len(scale)
    columns = list(zip(*scale, strict=True))
    rows: list[list[Any]] = [[] for _ in range(q)]
    mean = []
    volume = 1.0
    for i, row in enumerate(rows):
        half = [_dot((x, precision[k][j]) for k, x in enumerate(columns[i])) for j in range(q)]
        for j in range(i + 1):
            entry = _dot(zip(columns[j], half, strict=True))
            rest = entry - _dot(zip(row, rows[j][:j], strict=True))
            row.append(1 / jnp.sqrt(1 + rest) if i == j else rest * rows[j][j])
        pull = _dot((x, shift[k]) for k, x in enumerate(columns[i]))
        mean.append((pull - _dot(zip(row[:i], mean, strict=True))) * row[i])
        volume = volume * row[i]
    return Conditional(scale, rows, mean, log(volume))  # pyright: ignore[reportArgumentType]


def dense(matrix: Sparse) -> Float[Array, "q q"]:
    places = [(i, j) for i, row in enumerate(matrix) for j, x in enumerate(row) if x is not None]
    values = jnp.stack([matrix[i][j] for i, j in places])  # pyright: ignore[reportArgumentType]
    rows, columns = zip(*places, strict=True)
    return jnp.zeros((len(matrix), len(matrix)), values.dtype).at[rows, columns].set(values)


def _dot(pairs: Iterable[tuple[Any, Any]]) -> Any:
    products = [a * b for a, b in pairs if a is not None]
    return sum(products[1:], products[0]) if products else 0.0

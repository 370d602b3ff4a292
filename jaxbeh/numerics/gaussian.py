"""Many small normal priors, each updated by a normal approximation to its own likelihood."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxbeh.numerics.logarithm import log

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


def condition(
    scale: Any,
    precision: Any,
    shift: Any,
    nonzero: Bool[np.ndarray, "q q"] | None = None,
    *,
    whole: bool = False,
) -> Conditional:
    """For the prior `N(0, scale scaleᵀ)` and the log likelihood `shift·u - uᵀ precision u / 2`.

    `precision[i][j]` and `shift[i]` have shape `(n,)`. Entries of `scale` are 0 where `nonzero` is
    false. With `whole`, the root is always an array.
    """
    # With the columns reversed, noise maps to effects by their own Cholesky factor. Otherwise that
    # map would turn as a correlation changes, and drag on it wherever the posterior is not normal.
    q = len(scale)
    if whole or q > _MOST_UNROLLED:
        return _condition_by_lapack(jnp.asarray(scale)[:, ::-1], precision, shift)
    entries = [
        [scale[i][j] if nonzero is None or nonzero[i, j] else None for j in reversed(range(q))]
        for i in range(q)
    ]
    return _condition_by_entry(entries, precision, shift)


def _condition_by_lapack(scale: Float[Array, "q q"], precision: Any, shift: Any) -> Conditional:
    identity = np.eye(len(scale))
    inverse = _inverse_root(identity + scale.T @ jnp.asarray(precision).T @ scale)
    inverse = inverse.transpose(1, 2, 0)
    log_volume = jnp.log((inverse * identity[..., None]).sum(0)).sum(0)
    mean = (inverse * (scale.T @ jnp.asarray(shift))).sum(1)
    return Conditional(scale, inverse, mean, log_volume)


@jax.custom_jvp
def _inverse_root(matrices: Float[Array, "n q q"]) -> Float[Array, "n q q"]:
    """The inverse of the lower Cholesky factor."""
    root = jax.lax.linalg.cholesky(matrices, symmetrize_input=False)
    identity = jnp.broadcast_to(jnp.eye(root.shape[1]), root.shape)
    return jax.scipy.linalg.solve_triangular(root, identity, lower=True)


@_inverse_root.defjvp
def _inverse_root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """Products alone, where JAX's own rules would solve four more systems."""
    inverse = _inverse_root(*primals)
    (change,) = tangents
    q = inverse.shape[1]
    lower_half = np.tri(q) - np.eye(q) / 2
    return inverse, -((inverse @ change @ inverse.mT) * lower_half) @ inverse


def _condition_by_entry(scale: list[list[Any]], precision: Any, shift: Any) -> Conditional:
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


def _dot(pairs: Iterable[tuple[Any, Any]]) -> Any:
    products = [a * b for a, b in pairs if a is not None]
    return sum(products[1:], products[0]) if products else 0.0

"""A prior as plain values, for printing and saving."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxbeh.errors import ModelError, suggest


class Beta(NamedTuple):
    """A beta density up to its constant. A default fit then need not import NumPyro."""

    a: float
    b: float

    def log_prob(self, share: Float[Array, ""]) -> Float[Array, ""]:
        return (self.a - 1) * jnp.log(share) + (self.b - 1) * jnp.log1p(-share)

    def sample(self, key: Any, shape: tuple[int, ...]) -> Float[Array, "..."]:
        return jax.random.beta(key, self.a, self.b, shape)


class PartialCorrelation(NamedTuple):
    """Beta(shape, shape) on (-1, 1), up to its constant (Lewandowski, Kurowicka and Joe 2009)."""

    shape: float

    def log_prob(self, value: Float[Array, "*batch"]) -> Float[Array, "*batch"]:
        return (self.shape - 1) * jnp.log1p(-value * value)

    def sample(self, key: Any, shape: tuple[int, ...]) -> Float[Array, "..."]:
        return 2 * jax.random.beta(key, self.shape, self.shape, shape) - 1


CONTAMINANT = Beta(2.0, 51.0)  # The default for a contaminant's share.


def require_free(with_priors: Iterable[str], free: Sequence[str]) -> None:
    for name in with_priors:
        if name not in free:
            raise ModelError(f"There is no free {name!r} to put a prior on. {suggest(name, free)}")


def to_plain(name: str, distribution: Any) -> dict[str, Any]:
    """A NumPyro distribution as its class name and arguments, for printing and saving."""
    import numpyro.distributions  # Here, since it is slow to import and few fits have priors.

    kind = type(distribution)
    arguments = [
        argument
        for argument in inspect.signature(kind.__init__).parameters
        if argument not in ("self", "validate_args")
    ]
    is_named = (
        isinstance(distribution, numpyro.distributions.Distribution)
        and getattr(numpyro.distributions, kind.__name__, None) is kind
    )
    is_for_a_number = is_named and distribution.shape() == () and not distribution.is_discrete
    keeps_arguments = all(hasattr(distribution, argument) for argument in arguments)
    if isinstance(distribution, numpyro.distributions.ImproperUniform):
        raise ModelError(
            f"The prior on {name!r} must be proper. For a plain maximum, give priors='flat'."
        )
    if not is_for_a_number or not keeps_arguments or "transforms" in arguments:
        raise ModelError(
            f"The prior on {name!r} must be one of NumPyro's named distributions for one "
            f"continuous number, such as Normal(0, 1); it is a {kind.__name__}."
        )
    plain: dict[str, Any] = {"distribution": kind.__name__}
    for argument in arguments:
        value = getattr(distribution, argument)
        plain[argument] = to_plain(name, value) if hasattr(value, "log_prob") else float(value)
    return plain


def from_plain(plain: Mapping[str, Any]) -> Any:
    import numpyro.distributions

    kind = getattr(numpyro.distributions, plain["distribution"])
    if not issubclass(kind, numpyro.distributions.Distribution):
        raise ModelError(f"{plain['distribution']!r} is not a distribution.")
    arguments: dict[str, Any] = {
        name: from_plain(value) if isinstance(value, dict) else value
        for name, value in plain.items()
        if name != "distribution"
    }
    return kind(**arguments)


def describe(name: str, distribution: Any) -> str:
    """`Normal(0, 1)`."""

    def text(plain: Any) -> str:
        if not isinstance(plain, dict):
            return f"{plain:g}"
        kind, *arguments = plain.values()
        return f"{kind}({', '.join(map(text, arguments))})"

    if isinstance(distribution, Beta):
        return f"Beta({distribution.a:g}, {distribution.b:g})"
    return text(to_plain(name, distribution))


def each_described(priors: Mapping[str, Any]) -> list[str]:
    """`k ~ Normal(0, 1)`, and so on."""
    return [f"{name} ~ {describe(name, prior)}" for name, prior in priors.items()]

"""A NumPyro distribution for each likelihood.

`of` makes one from any likelihood of a time, or of a choice and a time. Those of the catalogue's
models are made on first use. The classes written out here are for other kinds of outcome.
"""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import logit
from jaxtyping import Array, ArrayLike, Float, Int
from numpyro.distributions import constraints

from jaxbeh.catalogue import MODELS, ModelEntry
from jaxbeh.core.likelihood import Likelihood
from jaxbeh.design.parameter import Parameter
from jaxbeh.errors import ModelError
from jaxbeh.joint import likelihood as joint
from jaxbeh.learning.likelihood import Parameters, log_likelihood
from jaxbeh.mixture import likelihood as mixture
from jaxbeh.numerics.arrays import as_floats
from jaxbeh.race.accumulators import of_a_choice
from jaxbeh.sdt import likelihood as sdt

_ENTRIES = {name: entry for entry in MODELS.values() for name in entry.distribution_names}
__all__ = sorted([*_ENTRIES, "of"])  # pyright: ignore

Shape = tuple[int, ...]


class _Family(dist.Distribution):
    """Parameters go by name. Values are not validated, since an impossible one scores -inf."""

    def __init__(self, event_shape: Shape, validate_args: bool | None, **given: ArrayLike) -> None:
        shapes = []
        for name, value in zip(given, as_floats(*given.values()), strict=True):
            event_axes = self.arg_constraints[name].event_dim
            value = jnp.atleast_1d(value) if event_axes else value
            shapes.append(value.shape[: value.ndim - event_axes])
            setattr(self, name, value)
        batch_shape: Any = jnp.broadcast_shapes(*shapes)
        super().__init__(batch_shape, event_shape, validate_args=validate_args)


class _ChoiceAndTime(constraints.Constraint):
    event_dim: Any = 1

    def __call__(self, x: Any) -> Any:
        return (x[..., 0] >= 0) & (x[..., 0] % 1 == 0) & (x[..., 1] > 0)

    def feasible_like(self, prototype: Any) -> Any:
        return jnp.ones_like(prototype)

    def tree_flatten(self) -> Any:
        return (), ((), {})


class _OfLikelihood(_Family):
    """A likelihood's functions get a row for each trial, as they do in a fit."""

    _likelihood: ClassVar[Likelihood]
    _signature: ClassVar[inspect.Signature]

    def __init__(self, *arguments: Any, **named: Any) -> None:
        bound = self._signature.bind(*arguments, **named)
        bound.apply_defaults()
        validate_args = bound.arguments.pop("validate_args")
        given = {_attribute(name): value for name, value in bound.arguments.items()}
        event_shape = (2,) if "choice" in self._likelihood.outcomes else ()
        super().__init__(event_shape, validate_args, **given)

    def log_prob(self, value: Any, intermediates: Any = None) -> Float[Array, "*batch"]:
        (value,) = as_floats(value)
        rt = value[..., 1] if self.event_shape else value
        shape = np.broadcast_shapes(rt.shape, self.batch_shape)
        arguments = {"rt": _rows(rt, shape), **self._by_row(shape)}
        if not self.event_shape:
            return self._likelihood.log_prob(**arguments).reshape(shape)
        choice = _rows(value[..., 0], shape)
        nearest = choice.astype(int).clip(0, self._options - 1)
        log_prob = self._likelihood.log_prob(choice=nearest, **arguments)
        return of_a_choice(log_prob, choice, self._options).reshape(shape)

    def sample(self, key: Any, sample_shape: Shape = ()) -> Float[Array, "*batch"]:
        shape = (*sample_shape, *self.batch_shape)
        drawn = self._likelihood.sampler(key, **self._by_row(shape))
        if not self.event_shape:
            return drawn.reshape(shape)
        choice, rt = drawn
        return jnp.stack([choice.astype(rt.dtype), rt], axis=-1).reshape(*shape, 2)

    @property
    def _options(self) -> int:
        """A choice that is no race is between two bounds."""
        per_option = [name for name, x in self.arg_constraints.items() if x.event_dim]
        return max((getattr(self, name).shape[-1] for name in per_option), default=2)

    def _by_row(self, shape: Shape) -> dict[str, Float[Array, "rows *options"]]:
        arguments = {}
        for name in (*self._likelihood.parameters, *self._likelihood.inputs):
            value = getattr(self, _attribute(name))
            if self.arg_constraints[_attribute(name)].event_dim:
                # One option at a time, since the gradient of a broadcast over them all is slow.
                value = jnp.broadcast_to(value, (*value.shape[:-1], self._options))
                by_option = [_rows(option, shape) for option in jnp.unstack(value, axis=-1)]
                arguments[name] = jnp.stack(by_option, axis=-1)
            else:
                arguments[name] = _rows(value, shape)
        return arguments


def _rows(value: Array, shape: Shape) -> Float[Array, " rows"]:
    return jnp.broadcast_to(value, shape).ravel()


def of(likelihood: Likelihood) -> type[dist.Distribution]:
    """The NumPyro distribution of a `jb.Likelihood` of a time, or of a choice and a time.

    It takes the parameters and the inputs, in the order and with the defaults that `log_prob` has.
    A `per_option` parameter has the options on its last axis. Its value is a time, or
    `(choice, rt)` on the last axis. It has no contaminant, deadline or truncation.
    """
    if not isinstance(likelihood, Likelihood):
        raise ModelError(
            f"Give a jb.Likelihood, such as jb.LNR.likelihood, not {type(likelihood)}."
        )
    return _class_of(likelihood, "Custom")


@cache  # A new class would make JAX trace again.
def _class_of(likelihood: Likelihood, name: str) -> type[dist.Distribution]:
    if likelihood.response not in ("time", "choice_and_time"):
        raise ModelError(
            "A distribution is made from a likelihood with response='time' or 'choice_and_time', "
            f"not {likelihood.response!r}. For others, pass their `log_prob` to numpyro.factor."
        )
    by_argument = {key: _constraint(x) for key, x in likelihood.declared.items()}
    by_argument |= dict.fromkeys(likelihood.inputs, constraints.real)
    has_choice = "choice" in likelihood.outcomes
    value = "`(choice, rt)` on the last axis" if has_choice else "a time"
    attributes = {
        "_likelihood": likelihood,
        "_signature": _signature(likelihood),
        "arg_constraints": {_attribute(key): x for key, x in by_argument.items()},
        "support": _ChoiceAndTime() if has_choice else constraints.real,
        "__doc__": f"{likelihood.name}. Its value is {value}.",
        "__module__": __name__,
    }
    distribution: Any = type(name, (_OfLikelihood,), attributes)
    distribution.__signature__ = attributes["_signature"]  # For `help`. NumPyro has just set it.
    return distribution


def _attribute(name: str) -> str:
    """A parameter such as `shape` or `mean` must not hide what every distribution has."""
    return f"{name}_" if hasattr(_OfLikelihood, name) else name


def _constraint(parameter: Parameter) -> constraints.Constraint:
    limits = parameter.range
    if limits.floor == -math.inf:
        each = constraints.real
    elif limits.bounded:
        interval = constraints.interval if parameter.may_be_zero else constraints.open_interval
        each = interval(limits.floor, limits.ceiling)
    elif limits.floor != 0:
        each = constraints.greater_than(limits.floor)
    else:
        each = constraints.nonnegative if parameter.may_be_zero else constraints.positive
    return constraints.independent(each, 1) if parameter.per_option else each


def _signature(likelihood: Likelihood) -> inspect.Signature:
    """That of `log_prob`, less the outcomes. What it takes as `**keywords` goes by name."""
    names = [*likelihood.parameters, *likelihood.inputs]
    listed = inspect.signature(likelihood.log_prob).parameters
    by_name = inspect.Parameter.KEYWORD_ONLY
    arguments = [argument for name, argument in listed.items() if name in names]
    arguments += [inspect.Parameter(name, by_name) for name in names if name not in listed]
    arguments.append(inspect.Parameter("validate_args", by_name, default=None))
    return inspect.Signature(arguments)


def _by_options(entry: ModelEntry, name: str) -> Callable[..., dist.Distribution]:
    """For a model whose own options, such as a `family`, choose its likelihood."""

    @cache
    def chosen(**options: Any) -> type[dist.Distribution]:
        with jax.ensure_compile_time_eval():
            model = entry.load()(**options)
        if model.dynamics:
            raise ModelError(f"The trials of {entry.name} depend on each other. It has no {name}.")
        return _class_of(model.likelihood, name)

    def distribution(*arguments: Any, **named: Any) -> dist.Distribution:
        options = {flag.name: named.pop(flag.name) for flag in entry.flags if flag.name in named}
        return chosen(**options)(*arguments, **named)

    distribution.__name__ = name
    distribution.__doc__ = f"Takes the options of `jb.{entry.name}`, and its parameters."
    return distribution


@cache
def __getattr__(name: str) -> Any:
    if name not in _ENTRIES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    entry = _ENTRIES[name]
    return _by_options(entry, name) if entry.flags else _class_of(entry.load().likelihood, name)


def __dir__() -> list[str]:
    return list(__all__)


class SignalDetection(_Family):
    """`(hits, false_alarms)` on the last axis, with the parameters of `sdt.log_prob`."""

    arg_constraints: ClassVar[Any] = {
        **dict.fromkeys(("n_signal", "n_noise"), constraints.nonnegative_integer),
        **dict.fromkeys(("d", "c"), constraints.real),
        "sigma_s": constraints.positive,
    }
    n_signal: Array
    n_noise: Array
    d: Array
    c: Array
    sigma_s: Array

    def __init__(
        self,
        n_signal: ArrayLike,
        n_noise: ArrayLike,
        d: ArrayLike,
        c: ArrayLike,
        sigma_s: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        sizes = {"n_signal": n_signal, "n_noise": n_noise}
        super().__init__((2,), validate_args, **sizes, d=d, c=c, sigma_s=sigma_s)

    @constraints.dependent_property(is_discrete=True, event_dim=1)  # pyright: ignore
    def support(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return constraints.independent(constraints.integer_interval(0, self._trials), 1)

    @property
    def _trials(self) -> Float[Array, "*batch 2"]:
        return jnp.stack(jnp.broadcast_arrays(self.n_signal, self.n_noise), axis=-1)

    def log_prob(self, value: Any, intermediates: Any = None) -> Float[Array, "*batch"]:
        hits, false_alarms = jnp.unstack(jnp.asarray(value), axis=-1)
        counts = hits, self.n_signal, false_alarms, self.n_noise
        return sdt.log_prob(*counts, self.d, self.c, self.sigma_s)

    def sample(self, key: Any, sample_shape: Shape = ()) -> Int[Array, "*batch 2"]:
        z = jnp.broadcast_arrays((self.d / 2 - self.c) / self.sigma_s, -self.d / 2 - self.c)
        rates = jax.scipy.special.ndtr(jnp.stack(z, axis=-1))
        return jax.random.binomial(key, self._trials, rates, self.shape(sample_shape)).astype(int)


class Rating(_Family):
    """A confidence rating counted from 0, with the parameters of `sdt.rating_log_prob`."""

    arg_constraints: ClassVar[Any] = {
        "signal": constraints.boolean,
        "d": constraints.real,
        "thresholds": constraints.ordered_vector,
        "sigma_s": constraints.positive,
    }
    signal: Array
    d: Array
    thresholds: Array
    sigma_s: Array

    def __init__(
        self,
        signal: ArrayLike,
        d: ArrayLike,
        thresholds: ArrayLike,
        sigma_s: ArrayLike = 1.0,
        *,
        validate_args: bool | None = None,
    ) -> None:
        given = {"signal": signal, "d": d, "thresholds": thresholds, "sigma_s": sigma_s}
        super().__init__((), validate_args, **given)

    @constraints.dependent_property(is_discrete=True, event_dim=0)  # pyright: ignore
    def support(self) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        return constraints.integer_interval(0, self.thresholds.shape[-1])

    def log_prob(self, value: Any, intermediates: Any = None) -> Float[Array, "*batch"]:
        return sdt.rating_log_prob(value, self.signal, self.d, self.thresholds, self.sigma_s)

    def sample(self, key: Any, sample_shape: Shape = ()) -> Int[Array, "*batch"]:
        noise = jax.random.normal(key, self.shape(sample_shape), self.d.dtype)
        evidence = jnp.where(self.signal, self.d / 2 + self.sigma_s * noise, noise - self.d / 2)
        return (evidence[..., None] > self.thresholds).sum(-1)


class NormalMixture(_Family):
    """One time, with the parameters of `mixture.log_prob`."""

    arg_constraints: ClassVar[Any] = {
        "weights": constraints.simplex,
        "means": constraints.real_vector,
        "sds": constraints.independent(constraints.positive, 1),
    }
    support: Any = constraints.real
    weights: Array
    means: Array
    sds: Array

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        sds: ArrayLike,
        *,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__((), validate_args, weights=weights, means=means, sds=sds)

    def log_prob(self, value: Any, intermediates: Any = None) -> Float[Array, "*batch"]:
        return mixture.log_prob(value, self.weights, self.means, self.sds)

    def sample(self, key: Any, sample_shape: Shape = ()) -> Float[Array, "*batch"]:
        return mixture.sample(key, self.weights, self.means, self.sds, self.shape(sample_shape))


class _AnswersAndTimes(_ChoiceAndTime):
    event_dim: Any = 2

    def __call__(self, x: Any) -> Any:
        answers = (x[..., 0] == 0) | (x[..., 0] == 1) | jnp.isnan(x[..., 0])
        return (answers & ~(x[..., 1] <= 0)).all(-1)


class LearningCurve(_Family):
    """A run of `(correct, rt)`, shape `(..., trials, 2)`, with `learning.Parameters`.

    NaN marks what was not observed. Draws are exact, and `log_prob` is the filter's approximation.
    """

    arg_constraints: ClassVar[Any] = {
        "chance": constraints.open_interval(0, 1),
        **dict.fromkeys(("rho", "x0", "alpha", "beta"), constraints.real),
        "q": constraints.nonnegative,
        "r": constraints.positive,
    }
    support: Any = _AnswersAndTimes()
    chance: Array

    def __init__(
        self,
        trials: int,
        chance: ArrayLike,
        q: ArrayLike,
        *,
        x0: ArrayLike = 0.0,
        rho: ArrayLike = 1.0,
        alpha: ArrayLike = 0.0,
        beta: ArrayLike = 0.0,
        r: ArrayLike = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        parameters = Parameters(rho, q, x0, alpha, beta, r)._asdict()
        super().__init__((trials, 2), validate_args, chance=chance, **parameters)

    @property
    def _parameters(self) -> Parameters:
        return Parameters(*(getattr(self, name) for name in Parameters._fields))

    def log_prob(self, value: Any, intermediates: Any = None) -> Float[Array, "*batch"]:
        def one(run: Float[Array, "trials 2"], chance: Array, *parameters: Array) -> Array:
            return log_likelihood(run[:, 0], run[:, 1], chance, Parameters(*parameters))

        each = jnp.vectorize(one, signature="(t,n)" + ",()" * 7 + "->()")
        return each(value, self.chance, *self._parameters)

    def sample(self, key: Any, sample_shape: Shape = ()) -> Float[Array, "*batch trials 2"]:
        p = self._parameters
        shape = (self.event_shape[0], *sample_shape, *self.batch_shape)
        noise_key, answer_key = jax.random.split(key)
        steps, noise = jax.random.normal(noise_key, (2, *shape), self.chance.dtype)

        def move(before: Array, step: Array) -> tuple[Array, Array]:
            now = p.rho * before + jnp.sqrt(p.q) * step
            return now, now

        _, x = jax.lax.scan(move, jnp.broadcast_to(p.x0, shape[1:]), steps)
        correct = jax.random.bernoulli(answer_key, jax.nn.sigmoid(logit(self.chance) + x))
        rt = jnp.exp(p.alpha + p.beta * x + jnp.sqrt(p.r) * noise)
        return jnp.moveaxis(jnp.stack([correct.astype(rt.dtype), rt], axis=-1), 0, -2)


class LearningRace(_Family):
    """A run of `(correct, rt)`, shape `(..., trials, 2)`, as in `joint.log_likelihood`."""

    arg_constraints: ClassVar[Any] = {
        **dict.fromkeys(("v", "A", "k", "ndt", "q"), constraints.nonnegative),
        "x0": constraints.real,
        "share": constraints.unit_interval,
    }
    support: Any = _AnswersAndTimes()

    def __init__(
        self,
        trials: int,
        v: ArrayLike,
        A: ArrayLike,
        k: ArrayLike,
        ndt: ArrayLike,
        q: ArrayLike,
        x0: ArrayLike = 0.0,
        share: ArrayLike = 0.5,
        *,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            (trials, 2), validate_args, v=v, A=A, k=k, ndt=ndt, q=q, x0=x0, share=share
        )

    @property
    def _parameters(self) -> list[Float[Array, "*batch 1"]]:
        return [getattr(self, name)[..., None] for name in self.arg_constraints]

    def log_prob(self, value: Any, intermediates: Any = None) -> Float[Array, "*batch"]:
        return joint.log_likelihood(value[..., 0], value[..., 1], *self._parameters)

    def sample(self, key: Any, sample_shape: Shape = ()) -> Float[Array, "*batch trials 2"]:
        correct, rt, _ = joint.sample(key, *self._parameters, shape=self.shape(sample_shape)[:-1])
        return jnp.stack([correct.astype(rt.dtype), rt], axis=-1)

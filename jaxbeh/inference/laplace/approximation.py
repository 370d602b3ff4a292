"""The mode and curvature of a hierarchy's marginal posterior, checked by importance sampling."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from jaxtyping import Float
from scipy.interpolate import PchipInterpolator

from jaxbeh.core.compiled.hierarchy import Hierarchy, draw_effects
from jaxbeh.core.compiled.quadratic import expand
from jaxbeh.design.sampled_priors import SampledPriors
from jaxbeh.errors import ModelError
from jaxbeh.inference.laplace.marginal import Marginal, People, State, absolute
from jaxbeh.inference.progress import Advance
from jaxbeh.inference.threads import in_threads

_MOST_STEPS, _BACKTRACKS = 80, 5
_FINE, _NEAR = 1e-3, 0.1  # Of the squared distance to the mode, in posterior SDs.
_DIFFERENCE = 0.1  # In posterior SDs.
_SAMPLES, _FREEDOM = 512, 7  # Of the importance sample, and of the t that it is drawn from.
_MOST_SHIFT, _LEAST_EFFECTIVE, _MOST_SCARCE = 1.0, 20, 0.1


class Laplace(NamedTuple):
    marginal: Marginal
    state: State
    whitener: Float[np.ndarray, "size size"]  # W Wᵀ is the covariance of `x`.
    peaked: bool

    @property
    def hierarchy(self) -> Hierarchy:
        """With guesses made at people's modes."""
        bare, place = self.marginal.hierarchy, self.state.place
        others = (np.zeros(layer.shape) for layer in bare.layers[1:])
        return replace(
            bare, guesses=expand(bare, place.theta, (place.scale @ self.state.e.T, *others))
        )


def maximise(
    hierarchy: Hierarchy,
    priors: SampledPriors,
    theta: Float[np.ndarray, " theta"],
    effects: People,
    advance: Advance,
) -> Laplace:
    """From this `theta` and these effects, at which the data must be possible."""
    marginal = Marginal(hierarchy, priors)
    state = marginal.start(np.concatenate(list(priors.unconstrained(theta).values())), effects)
    if state is None:
        raise ModelError(
            "No starting values make the data possible. Check the fixed values and priors."
        )
    precision, fresh = marginal.expected_precision(state), True
    for i in range(_MOST_STEPS):
        step = np.linalg.solve(precision, state.gradient)
        distance = step @ state.gradient
        new = None if distance < _FINE else _uphill(marginal, state, step)
        advance(0.15 * 0.8**i)
        if new is None and (fresh or distance < _NEAR):
            break
        fresh = new is None or (distance > 3 and i % 3 == 2)
        if new is not None:
            step, change, state = new.place.x - state.place.x, state.gradient - new.gradient, new
            pushed = precision @ step
            if change @ step > 0.05 * (pushed @ step):
                precision = precision + np.outer(change, change) / (change @ step)
                precision -= np.outer(pushed, pushed) / (pushed @ step)
        precision = marginal.expected_precision(state) if fresh else precision
    whitener, peaked = _curvature(marginal, state, np.linalg.cholesky(np.linalg.inv(precision)))
    near = ((state.gradient @ whitener) ** 2).sum() < _NEAR
    return Laplace(marginal, state, whitener, bool(peaked and near and state.settled.all()))


def _uphill(marginal: Marginal, state: State, step: Float[np.ndarray, " size"]) -> State | None:
    step = step / max(1, np.abs(step @ state.place.theta_slopes).max())
    for _ in range(_BACKTRACKS):
        new = marginal.move(state, state.place.x + step)
        if new is not None and new.value > state.value:
            return new
        step = step / 3
    return None


def _curvature(
    marginal: Marginal, state: State, rough: Float[np.ndarray, "size size"]
) -> tuple[Float[np.ndarray, "size size"], bool]:
    """A whitener from differences of the gradient, or the `rough` one if this is no peak."""
    nearby = [marginal.move(state, state.place.x + _DIFFERENCE * axis) for axis in rough.T]
    changes = [state.gradient - new.gradient for new in nearby if new is not None]
    if len(changes) < len(nearby):
        return rough, False
    whitened = np.array(changes) @ rough / _DIFFERENCE
    values, vectors = np.linalg.eigh((whitened + whitened.T) / 2)
    return (rough @ vectors / np.sqrt(values), True) if values[0] > 0.02 else (rough, False)


class Check(NamedTuple):
    """What importance sampling of each person's effects finds."""

    shift: Float[np.ndarray, " size"]  # Of the mode of `x`, to where the exact integrals put it.
    moved: float  # The largest shift of an element of theta, in posterior SDs.
    effective: Float[np.ndarray, " people"]  # Sample sizes.
    e: Float[np.ndarray, "samples people q"]
    weights: Float[np.ndarray, "samples people"]

    @property
    def scarce(self) -> int:
        return int((self.effective < _LEAST_EFFECTIVE).sum())

    @property
    def passed(self) -> bool:
        return self.moved < _MOST_SHIFT and self.scarce <= _MOST_SCARCE * len(self.effective)


def check(found: Laplace, generator: np.random.Generator) -> Check:
    """The exact slope of a log integral is the posterior mean of the log integrand's."""
    marginal, state, whitener, _ = found
    place, (people, q) = state.place, state.e.shape
    z = generator.normal(size=(_SAMPLES // 2, people, q))
    z /= np.sqrt(generator.chisquare(_FREEDOM, (len(z), people, 1)) / _FREEDOM)
    z = np.concatenate([z, -z])
    e = state.e + np.einsum("nij,snj->sni", state.root, z)
    joint = np.array(in_threads(lambda one: marginal.slopes(place, one).joint, e))
    log_proposal = -(_FREEDOM + q) / 2 * np.log1p((z * z).sum(2) / _FREEDOM)
    weights = scipy.special.softmax(joint - log_proposal, axis=0)
    parts = in_threads(
        lambda pair: marginal.slopes(place, *pair)[1:3], zip(e, weights, strict=True)
    )
    in_x, in_e = map(np.array, zip(*parts, strict=True))
    # By parts, `in_e` has a mean of 0, and its product with `e` one of -I. How far the sample
    # misses those cancels most of its noise in `in_x`.
    in_x = in_x.sum(0) + marginal.following(place, state.e, state.at_mode, state.root, in_e.sum(0))
    missed = np.einsum("sni,snj->nij", in_e, e - state.e) + np.eye(q)
    missed = (missed - state.root @ state.root.mT @ missed).sum(0)
    in_x -= np.tensordot(np.linalg.pinv(place.scale) @ place.scale_slopes, missed)
    shift = whitener @ ((in_x - marginal.prior(place.x)[1]) @ whitener)
    moved = np.abs(shift @ place.theta_slopes) / np.linalg.norm(
        whitener.T @ place.theta_slopes, axis=0
    )
    return Check(shift, float(moved.max()), 1 / (weights**2).sum(0), e, weights)


def draw(
    found: Laplace, checked: Check, count: int, generator: np.random.Generator
) -> tuple[Float[np.ndarray, "count theta"], Float[np.ndarray, "count q people"]]:
    """The corrected estimate, and then draws about it."""
    place, (people, q) = found.state.place, found.state.e.shape
    hierarchy, spreads = found.hierarchy, np.abs(place.scale_slopes).sum((1, 2)) > 0
    guess: Any = hierarchy.guesses[0]
    precision = np.moveaxis(guess.precision, 2, 0)
    # Few people leave their SDs uncertain. That makes a t of the means' posterior, as far as it
    # comes from how people differ.
    pulls = np.einsum("xt,tin->nxi", found.whitener.T @ place.theta_slopes, guess.response)
    pulls = pulls @ place.scale @ np.linalg.inv(np.eye(q) + place.scale.T @ precision @ place.scale)
    shares, axes = np.linalg.eigh((pulls @ pulls.mT).sum(0))
    freedom = max(people - 2, 3)
    wider = (freedom + 2) / generator.chisquare(freedom, (count, 1)) - 1
    normal = generator.normal(size=(count, len(place.x)))
    noise = normal * np.sqrt(1 + shares.clip(0, 1) * wider) @ (found.whitener @ axes).T
    noise[:, spreads] = (normal @ (found.whitener @ axes).T)[:, spreads]
    for i in np.flatnonzero(spreads).tolist():
        sd = float(np.linalg.norm(found.whitener[i]))
        noise[:, i] = sd * _skewed(found, i, sd, noise[:, i] / sd)
    noise[0] = noise.mean(0) * spreads
    theta = found.marginal.priors.constrained(place.x + checked.shift * checked.passed + noise)
    # People keep the shape of their importance samples, and move with theta as their guesses do.
    backwards = place.scale[:, ::-1]  # As `condition` has it.
    root = np.linalg.cholesky(np.eye(q) + backwards.T @ precision @ backwards)
    own = np.empty((count, q, people), np.float32)
    for i, weights in enumerate(checked.weights.T):
        z = (checked.e[:, i] - found.state.e[i])[:, ::-1] @ root[i]
        own[..., i] = generator.choice(z, count, p=weights)
        own[0, :, i] = weights @ z
    return theta, np.asarray(draw_effects(hierarchy, theta, own))


def _skewed(
    found: Laplace, i: int, sd: float, normal: Float[np.ndarray, " count"]
) -> Float[np.ndarray, " count"]:
    """Standard normal draws of an SD or a correlation, given the shape of its posterior.

    That shape is from the linear mixed model that matches each person at their mode. Its means are
    integrated out, without which an SD comes out too small, as it does by maximum likelihood.
    """
    marginal, state = found.marginal, found.state
    x, w = state.place.x, absolute(state.information, 1e-6)
    effects = state.e @ state.place.scale.T
    pull = state.at_mode.in_effects + np.einsum("nij,nj->ni", w, effects)

    def heights(step: float) -> tuple[float, float]:
        moved = x + step * np.eye(len(x))[i]
        scale = marginal.scale(moved)
        root = np.linalg.cholesky(np.eye(len(scale)) + scale.T @ w @ scale)
        half = np.linalg.solve(root, scale.T[None])
        joint = ((half @ pull[..., None]) ** 2).sum() / 2 - np.log(root.diagonal(0, 1, 2)).sum()
        means = np.linalg.slogdet((w - (half @ w).mT @ (half @ w)).sum(0))[1]
        return joint - marginal.prior(moved)[0], -means / 2

    down, middle, up = (heights(side * _DIFFERENCE * sd)[0] for side in (-1, 0, 1))
    bend = (2 * middle - down - up) / _DIFFERENCE**2
    if not bend > 0.01:
        return normal
    # In units of this curve's own width, and tilted to have its mode where the true one is.
    stretch, tilt = bend**-0.5, (up - down) / (2 * _DIFFERENCE)
    coarse = np.sinh(np.linspace(-3, 3, 19))
    joint, means = np.transpose([heights(t * stretch * sd) for t in coarse])
    log_density = np.nan_to_num(joint - middle - tilt * stretch * coarse + means, nan=-np.inf)
    # A tilt must not raise a far tail, of which the matched model knows little.
    far = coarse[coarse > 1.5]
    for tail in log_density[-len(far) :], log_density[len(far) - 1 :: -1]:
        tail[:] = np.minimum.accumulate(tail + far / 2) - far / 2
    fine = np.linspace(coarse[0], coarse[-1], 801)
    floor = log_density.max() - 40
    density = np.exp(PchipInterpolator(coarse, np.maximum(log_density, floor) - floor - 40)(fine))
    shares = (np.cumsum(density) - density / 2) / density.sum()
    return np.interp(scipy.special.ndtr(normal), shares, fine)

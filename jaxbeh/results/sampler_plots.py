"""The chains of a sampled fit, and its quantities against each other."""

import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.figure import Figure

from jaxbeh.results import style
from jaxbeh.results.sheet import Sheet

_MOST_TRACES = 24
_MOST_PAIRS = 6
_MOST_POINTS_IN_TRACE = 1000
_MOST_POINTS_IN_PAIR = 2000


def plot_trace(
    values: Mapping[str, Float[np.ndarray, "chains draws"]],
    diverging: Bool[np.ndarray, "chains draws"],
    label: str,
) -> Figure:
    shown = list(values.items())[:_MOST_TRACES]
    sheet = Sheet(len(shown), 2, height=0.9)
    sheet.say(label)
    sheet.say_first(len(shown), len(values), "parameters")
    length = diverging.shape[1]
    x = np.arange(0, length, math.ceil(length / _MOST_POINTS_IN_TRACE))
    _, diverged = np.nonzero(diverging)
    for ax, (name, chains) in zip(sheet.axes, shown, strict=True):
        for i, chain in enumerate(chains):
            ax.plot(x, chain[x], color=style.colour(i), linewidth=0.4, alpha=0.7, rasterized=True)
        ax.plot(diverged, 0 * diverged, "k|", transform=ax.get_xaxis_transform(), clip_on=False)
        sheet.title(ax, name)
    sheet.label("Draw", "")
    return sheet.figure()


def plot_pairs(
    values: Mapping[str, Float[np.ndarray, "chains draws"]],
    diverging: Bool[np.ndarray, "chains draws"],
    label: str,
) -> Figure:
    # Where not all fit, single coefficients give way to means and SDs.
    kept = sorted(values, key=lambda name: name.endswith(("]", "_Intercept")))[:_MOST_PAIRS]
    names = [name for name in values if name in kept]
    n = len(names)
    step = math.ceil(diverging.size / _MOST_POINTS_IN_PAIR)
    diverged = diverging.ravel()
    is_drawn = np.tri(n, dtype=bool)
    sheet = Sheet(n * n, n, height=min(6.6 / n, 3), only=is_drawn.ravel().tolist())
    sheet.say(label)
    for ax, (i, j) in zip(sheet.axes, np.argwhere(is_drawn).tolist(), strict=True):
        x = values[names[j]].ravel()
        y = values[names[i]].ravel()
        if i == j:
            ax.stairs(*np.histogram(x, 40), fill=True, color=style.colour(0), alpha=0.6)
        else:
            dots = {"markersize": 2, "markeredgewidth": 0, "alpha": 0.3, "rasterized": True}
            ax.plot(x[::step], y[::step], "o", color=style.colour(0), **dots)
            ax.plot(x[diverged], y[diverged], "x", color=style.colour(1), markersize=4)
        ax.set_xlim(x.min(), x.max() + 1e-12)
        ax.locator_params(nbins=3)
        if i == n - 1:
            ax.set_xlabel(names[j])
        else:
            ax.set_xticks([])
        if j == 0 and i > 0:
            ax.set_ylabel(names[i])
        else:
            ax.set_yticks([])
    return sheet.figure()

"""The chains of a sampled fit, and its quantities against each other."""

import math
from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Float
from matplotlib.figure import Figure

from jaxbeh.results import style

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
    figure, axes = style.panels(len(shown), 2, height=0.9, below=0.4)
    length = diverging.shape[1]
    x = np.arange(0, length, math.ceil(length / _MOST_POINTS_IN_TRACE))
    _, diverged = np.nonzero(diverging)
    for ax, (name, chains) in zip(axes, shown, strict=True):
        for i, chain in enumerate(chains):
            ax.plot(x, chain[x], color=style.colour(i), linewidth=0.4, alpha=0.7, rasterized=True)
        ax.plot(diverged, 0 * diverged, "k|", transform=ax.get_xaxis_transform(), clip_on=False)
        style.title(ax, style.text(f"{name} ({label})" if label else name))
    for ax in axes[-2:]:
        ax.set_xlabel("Draw", fontsize=9, labelpad=0)
    return figure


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
    figure = Figure(figsize=(9, 8))
    grid = figure.add_gridspec(
        n, n, left=0.08, right=0.98, bottom=0.08, top=0.96, wspace=0.12, hspace=0.12
    )
    for i, j in np.argwhere(np.tri(n)).tolist():
        ax = figure.add_subplot(grid[i, j])
        x = values[names[j]].ravel()
        y = values[names[i]].ravel()
        if i == j:
            ax.stairs(*np.histogram(x, 40), fill=True, color=style.colour(0), alpha=0.6)
        else:
            dots = {"markersize": 2, "markeredgewidth": 0, "alpha": 0.3, "rasterized": True}
            ax.plot(x[::step], y[::step], "o", color=style.colour(0), **dots)
            ax.plot(x[diverged], y[diverged], "x", color=style.colour(1), markersize=4)
        ax.set_xlim(x.min(), x.max() + 1e-12)
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8)
        ax.locator_params(nbins=3)
        if i == n - 1:
            ax.set_xlabel(style.text(names[j], 22), fontsize=9)
        else:
            ax.set_xticks([])
        if j == 0 and i > 0:
            ax.set_ylabel(style.text(names[i], 22), fontsize=9)
        else:
            ax.set_yticks([])
    figure.suptitle(style.text(label), fontsize=9)
    return figure

"""The look that all plots share. Nothing here changes matplotlib's global settings."""

import warnings
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_MARKERS = "osD^vP*X"
_BAND = [0.025, 0.5, 0.975]

# Observed in row 0, and from a simulation of the same trials in each later row.
Replicates = Float[np.ndarray, "rows *n"]


def colour(i: int) -> str:
    return _COLOURS[i % len(_COLOURS)]


def colours(count: int) -> list[str]:
    """All different, however many."""
    if count <= len(_COLOURS):
        return list(_COLOURS[:count])
    return [to_hex(x) for x in colormaps["viridis"](np.linspace(0, 0.92, count))]


def marker(i: int) -> str:
    return _MARKERS[(i + i // len(_COLOURS)) % len(_MARKERS)]


def mark(shape: str, colour: str = "0.2", **look: Any) -> Line2D:
    """For a key."""
    return Line2D([], [], color=colour, marker=shape, markersize=4, linestyle="", **look)


def observed_and_predicted() -> list[tuple[str, Artist]]:
    """For a key."""
    return [("observed", mark("o")), ("predicted (95%)", Patch(color="0.8"))]


def band(values: Replicates) -> Float[np.ndarray, "3 *n"]:
    """The lower 95% limit, the median and the upper limit of the simulations."""
    simulated = values[1:]
    if not np.isnan(simulated).any():  # Which is many times quicker.
        return np.quantile(simulated, _BAND, axis=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A rare response may never be predicted.
        return np.nanquantile(simulated, _BAND, axis=0)


def marks_and_band(ax: Axes, x: Replicates, y: Replicates, colour: str, shape: str = "o") -> None:
    """The observed points, and the predictions for those that there are."""
    is_seen = ~np.isnan(y[0])
    if not is_seen.any():
        return
    x = x[:, is_seen]
    y = y[:, is_seen]
    _, across, _ = band(x)
    lower, median, upper = band(y)
    if len(across) == 1:
        ax.vlines(across, lower, upper, color=colour, alpha=0.3, linewidth=8)
    else:
        ax.fill_between(across, lower, upper, color=colour, alpha=0.25, linewidth=0)
    ax.plot(across, median, color=colour, linewidth=0.8)
    ax.plot(x[0], y[0], shape, color=colour, markersize=3.5, zorder=3)


def say_if_empty(ax: Axes) -> None:
    if not ax.has_data():
        centred: Any = {"ha": "center", "va": "center", "transform": ax.transAxes}
        ax.text(0.5, 0.5, "too few responses", fontsize=8, color="0.4", **centred)
        ax.set(xticks=[], yticks=[])


def same_limits(axes: list[Axes], which: str = "xy") -> None:
    """So that panels can be compared. Sharing their axes would be several times slower."""
    drawn = [ax for ax in axes if ax.has_data()]
    for name in which if drawn else ():
        limits = np.array([getattr(ax, f"get_{name}lim")() for ax in drawn])
        for ax in drawn:
            getattr(ax, f"set_{name}lim")(limits.min(), limits.max())

"""True against recovered values, and power curves."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxbeh.results import style
from jaxbeh.results.labelled import cell_name
from jaxbeh.results.sheet import Sheet


def plot_recovery(
    parameters: pd.Series, conditions: pd.DataFrame, repeats: Sequence[pd.DataFrame]
) -> Figure:
    """A panel for each parameter and condition, from that cell's `repeats`."""
    sheet = Sheet(len(repeats), 3, height=2.0)
    cells = (cell for _, cell in conditions.astype(object).iterrows())
    for ax, rows, parameter, cell in zip(sheet.axes, repeats, parameters, cells, strict=False):
        true, estimate = rows[["true", "estimate"]].dropna().to_numpy().T
        sheet.title(ax, f"{parameter} {cell_name(cell)}")
        if not len(true):
            continue
        # An estimate at a bound can be vast, so the wildest sit on the edge.
        low, high = np.quantile([*estimate, *true], [0.05, 0.95])
        shown = estimate.clip(low - (high - low), high + (high - low))
        if np.ptp(true) > 0:
            ax.axline((low, low), slope=1, color="0.6", linewidth=0.8)
            ax.plot(true, shown, ".", color=style.colour(0), markersize=4, alpha=0.6)
            ax.set(xlabel="true", ylabel="recovered")
        else:
            ax.hist(shown, bins=20, color=style.colour(0), alpha=0.6)
            ax.axvline(true[0], color="k", linewidth=1.2)
            ax.set(xlabel="recovered (line: true)", ylabel="experiments")
    return sheet.figure()


def plot_power(table: pd.DataFrame, goal: float) -> Figure:
    sheet = Sheet(1, height=3.4, widest=5.8)
    (ax,) = sheet.axes
    across, other = ("people", "trials") if table["people"].nunique() > 1 else ("trials", "people")
    for i, (size, rows) in enumerate(table.sort_values(across).groupby(other)):
        limits = rows[["power_lower", "power_upper"]].to_numpy().T
        errors = np.abs(limits - rows["power"].to_numpy())
        ax.errorbar(
            rows[across],
            rows["power"],
            errors,
            color=style.colour(i),
            marker=style.marker(i),
            label=f"{size} {other}",
        )
    ax.axhline(goal, color="0.6", linewidth=0.8, linestyle=":")
    ax.set(xlabel=across, ylabel="power", ylim=(0, 1.02))
    ax.set_xticks(sorted(set(table[across])))
    if table["people"].max() > 1:
        handles, labels = ax.get_legend_handles_labels()
        sheet.key(zip(labels, handles, strict=True))
    return sheet.figure()

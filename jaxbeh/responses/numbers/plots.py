"""A predictive check that suits any outcome."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxbeh.core.model import Model
from jaxbeh.data.groups import split
from jaxbeh.results import style
from jaxbeh.results.labelled import cell_name

_MOST_CONDITIONS = 6


def plot_check(model: Model, observed: pd.DataFrame, predicted: pd.DataFrame) -> Figure:
    """`predicted` has the rows of `observed`, again and again."""
    shown: list[str] = []
    for name in model.predictors:
        if len(split(observed, [*shown, name])) <= _MOST_CONDITIONS:
            shown.append(name)
    conditions = split(observed, shown)
    outcomes = model.likelihood.outcomes
    figure, axes = style.panels(len(outcomes), 2, height=2.6)
    for ax, role in zip(axes, outcomes, strict=True):
        column = model.response.columns_by_argument[role]
        seen = observed[column].to_numpy(dtype=float)
        drawn = predicted[column].to_numpy(dtype=float).reshape(-1, len(seen))
        points = np.unique(np.nanquantile(seen, np.linspace(0.005, 0.995, 100), method="nearest"))
        points = np.append(points[0] - 0.05 * (np.ptp(points) or 1), points)
        points = np.append(points, points[-1] + 0.05 * np.ptp(points))
        for i, members in enumerate(conditions.members()):
            runs = np.sort(np.vstack([seen[members], drawn[:, members]]))
            shares = np.array([np.searchsorted(x, points, "right") for x in runs]) / len(members)
            low, high = np.quantile(shares[1:], [0.025, 0.975], axis=0)
            ax.fill_between(points, low, high, step="post", color=style.colour(i), alpha=0.3, lw=0)
            label = style.text(cell_name(conditions.keys.astype(object).iloc[i]), 30)
            ax.step(points, shares[0], where="post", color=style.colour(i), lw=1, label=label)
        ax.set(
            xlabel=style.text(f"{column} (s)" if role == "rt" else column), ylabel="share so far"
        )
    if shown:
        axes[0].legend(fontsize=8, frameon=False)
    return figure

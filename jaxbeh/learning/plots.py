"""Learning curves with the raw responses, trial against trial, all learners, and groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxbeh.columns import restored
from jaxbeh.data.groups import split
from jaxbeh.learning.model import Learning
from jaxbeh.results import style
from jaxbeh.results.labelled import cell_name

_TITLES = {"accuracy": "Probability correct", "rt": "Time (s)", "state": "State"}
_MOST_LINES, _MOST_PANELS = 100, 6


class Learner(NamedTuple):
    label: str
    trials: pd.DataFrame  # Has the model's trial columns.
    curves: pd.DataFrame
    above_chance: int  # Places from 0, or -1.
    improved: int


def _trials(model: Learning, trials: pd.DataFrame) -> tuple[Int[np.ndarray, " trials"], str]:
    if len(model.trial) == 1:
        return trials[model.trial[0]].to_numpy(), style.text(model.trial[0])
    return np.arange(len(trials)) + 1, "Trial"


def _band(ax: Axes, x: Any, values: pd.DataFrame, colour: str) -> Any:
    middle, lower, upper = values.to_numpy(dtype=float).T
    ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
    return ax.plot(x, middle, color=colour, linewidth=1.4)[0]


def plot_curves(model: Learning, learners: Sequence[Learner]) -> Figure:
    kinds = [*["accuracy"] * bool(model.correct), *["rt"] * bool(model.rt), "state", "ideal"]
    alone = len(learners) == 1
    figure, axes = style.panels(len(kinds) * len(learners), 1 if alone else len(kinds), height=1.5)
    for i, (label, trials, curves, *events) in enumerate(learners):
        x, across = _trials(model, trials)
        many: Any = {"rasterized": len(x) > 1000}
        own = dict(zip(kinds, axes[i * len(kinds) :], strict=False))
        for kind in kinds[:-1]:
            _band(own[kind], x, curves[[kind, f"{kind}_lower", f"{kind}_upper"]], style.colour(0))
        if model.correct:
            shares = curves["n_correct"] / curves["n_answered"].where(curves["n_answered"] > 0)
            own["accuracy"].plot(
                x,
                shares,
                "o" if model.count else "|",
                color="0.15",
                markersize=3 if model.count else 6,
                **many,
            )
            own["accuracy"].plot(x, curves["chance"], color="0.6", linewidth=0.8, linestyle=":")
            own["accuracy"].set_ylim(-0.06, 1.06)
        if model.rt:
            own["rt"].plot(x, curves["observed_rt"], ".", color="0.15", markersize=3, **many)
        own["ideal"].axhline(model.certainty, color="0.6", linewidth=0.8, linestyle=":")
        for j, (name, event) in enumerate(zip(("above_chance", "improved"), events, strict=True)):
            look: Any = {
                "color": style.colour(j + 1),
                "linestyle": ("-", "--")[j],
                "linewidth": 1.2,
            }
            if curves[f"p_{name}"].notna().any():
                own["ideal"].plot(x, curves[f"p_{name}"], label=name.replace("_", " "), **look)
            for ax in own.values() if event >= 0 else ():
                ax.axvline(x[event], alpha=0.7, **look)
        own["ideal"].set_ylim(-0.03, 1.03)
        own["ideal"].legend(fontsize=7, frameon=False)
        for kind, ax in own.items():
            ax.set_xlabel(across, fontsize=9)
            ax.set_ylabel(_TITLES.get(kind, "Ideal observer"), fontsize=9)
        style.title(own[kinds[0]], style.text(label))
    return figure


def plot_pairwise(
    model: Learning,
    learner: Learner,
    chosen: Int[np.ndarray, " some"],
    higher: Float[np.ndarray, "some some"],
) -> Figure:
    figure, (ax,) = style.panels(1, 1, height=4.6, right=3.0)
    x, across = _trials(model, learner.trials)
    values = np.ma.masked_array(higher, np.tri(len(chosen), dtype=bool))
    image = ax.pcolormesh(
        x[chosen], x[chosen], values, cmap="RdBu_r", vmin=0, vmax=1, rasterized=True
    )
    crossed = [
        level for level in (0.05, 0.95) if len(chosen) > 2 and values.min() < level < values.max()
    ]
    if crossed:
        ax.contour(x[chosen], x[chosen], values, crossed, colors="k", linewidths=0.7)
    figure.colorbar(image, ax=ax, label="P(later state > earlier state)")
    ax.set(xlabel=f"{across} (later)", ylabel=f"{across} (earlier)")
    style.title(ax, style.text(learner.label))
    return figure


def plot_overview(model: Learning, learners: Sequence[Learner]) -> Figure:
    figure, (left, right) = style.panels(2, 2, height=3.6)
    kind, event = ("accuracy", "above_chance") if model.correct else ("rt", "improved")
    ordered = sorted(learners, key=lambda x: getattr(x, event) % 10**9)
    curves, certain = (
        pd.DataFrame([x.curves[name].to_numpy() for x in ordered]) for name in (kind, f"p_{event}")
    )
    x = np.arange(curves.shape[1]) + 1
    step = -(-len(curves) // _MOST_LINES)
    left.plot(
        x,
        curves.to_numpy()[::step].T,
        color=style.colour(0),
        linewidth=0.6,
        alpha=0.3,
        rasterized=True,
    )
    left.plot(x, curves.mean(), color="k", linewidth=1.8)
    left.set(xlabel="Trial", ylabel=_TITLES[kind])
    style.title(left, f"One learner in {step}, and the mean of all" * (step > 1))
    extent = 0.5, len(x) + 0.5, len(ordered) + 0.5, 0.5
    image = right.imshow(
        certain,
        cmap="viridis",
        vmin=0,
        vmax=1,
        aspect="auto",
        extent=extent,
        interpolation="nearest",
    )
    events = np.array([getattr(own, event) for own in ordered])
    right.plot(
        events[events >= 0] + 1,
        np.flatnonzero(events >= 0) + 1,
        "k.",
        markersize=4 if step == 1 else 1,
    )
    if len(ordered) <= 25:
        right.set_yticks(np.arange(len(ordered)) + 1, [style.text(own.label, 9) for own in ordered])
    right.set_xlabel("Trial")
    figure.colorbar(image, ax=right, label=f"P({event.replace('_', ' ')})", fraction=0.2)
    return figure


def plot_groups(contrast: pd.DataFrame, known: Sequence[str]) -> Figure:
    """From `LearningFit.contrast`. `known` are the columns of the data."""
    table = contrast.loc[:, "parameter":]
    within = restored(contrast.drop(columns=table.columns), known)
    quantity = table["parameter"].iloc[0]
    sets = split(within, list(within))
    columns, shown = 2 + ("above_chance" in table), sets.members()[:_MOST_PANELS]
    figure, axes = style.panels(columns * len(shown), columns, height=2.4)
    for i, members in enumerate(shown):
        own, parts = (
            axes[i * columns : (i + 1) * columns],
            dict(list(table.iloc[members].groupby("contrast", sort=False))),
        )
        levels, entries = int((np.sqrt(8 * len(parts) + 1) - 1) / 2), ({}, {})
        for j, (name, rows) in enumerate(parts.items()):
            difference, colour = j >= levels, style.colour(j)
            line = _band(
                own[difference], rows["trial"], rows[["estimate", "lower", "upper"]], colour
            )
            entries[difference][style.text(name, 24)] = line
            if columns == 3 and not difference:
                _band(own[2], rows["trial"], rows.filter(like="above_chance"), colour)
        own[1].axhline(0, color="0.6", linewidth=0.8)
        for ax, title, named in zip(
            own,
            [_TITLES.get(quantity, quantity), "Difference", "Share above chance"],
            [*entries, {}],
            strict=False,
        ):
            ax.set(xlabel="Trial", ylabel=title)
            if named:
                ax.legend(list(named.values()), list(named), fontsize=8, frameon=False)
        style.title(own[0], style.text(cell_name(sets.keys.astype(object).iloc[i])))
    return figure

"""Which plots a fit has, and the choice among them."""

from typing import TYPE_CHECKING, Any

from jaxbeh.columns import apart
from jaxbeh.errors import ModelError, suggest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxbeh.results.fit import Fit

_SAMPLER_CAPTIONS = {
    "pairs": (
        "Posterior draws of up to six rows of the summary, in pairs. Crosses mark divergent draws. "
        "With several groups, this is the one that mixed worst."
    ),
    "trace": (
        "Each chain in its own colour. They should overlap, with no trend. Ticks below mark "
        "divergent draws. With several groups, this is the one that mixed worst."
    ),
}


def captions(fit: "Fit") -> dict[str, str]:
    of_model = fit._captions()
    is_sampled = fit.method == "nuts" and len(fit._tables["summary"])
    return of_model | (_SAMPLER_CAPTIONS if of_model and is_sampled else {})


def figure(fit: "Fit", kind: str | None, group: Any) -> "Figure":
    """See `Fit.plot`."""
    kind = kind or fit._main_plot
    if kind not in fit.captions():
        raise ModelError(f"This fit has no plot {kind!r}. {suggest(kind, fit.captions())}")
    if kind in _SAMPLER_CAPTIONS:
        return _plot_sampler(fit, kind, group)
    return fit._plot(kind, group)


def _plot_sampler(fit: "Fit", kind: str, group: Any) -> "Figure":
    """Of one group: by default, the one with the highest R-hat among any that failed."""
    from jaxbeh.results import sampler_plots  # Here, since plotting is slow to import.

    keys, summary = apart(fit._tables["summary"], fit.by)
    numbers = fit._group_numbers(keys)
    failed = ~fit._tables["overview"]["converged"].to_numpy()[numbers]
    worst = numbers[(summary["r_hat"] + failed).idxmax()]
    i = worst if group is None else fit._group_number(group)
    draws, label = fit._draws[i], "/".join(map(str, fit._keys.iloc[i]))
    shown = [
        name for name in summary["parameter"][numbers == i] if not name.endswith("_if_correlated")
    ]
    plot = sampler_plots.plot_trace if kind == "trace" else sampler_plots.plot_pairs
    return plot(
        {name: draws.population[name] for name in shown}, draws.statistics["diverging"], label
    )

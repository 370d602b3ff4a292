"""Observed and predicted summaries against a numeric column."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxbeh.results import style
from jaxbeh.results.psychometric import Points
from jaxbeh.results.sheet import Sheet


def plot_points(
    points: Points,
    measures: Sequence[tuple[str, Float[np.ndarray, "rows points"]]],
    alike: int = 1,
    places: Sequence[Float[np.ndarray, " points"]] | None = None,
) -> Sheet:
    """A panel for each named measure, in each part. Row 0 is observed, and the rest simulated.

    So many of the last measures are `alike`, and share a scale. Measures of different trials
    have their own `places` on the x axis.
    """
    count = len(measures)
    is_row = count in (2, 3) or (count == 4 and len(points.parts) > 1)
    sheet = Sheet(count * len(points.parts), count if is_row else None, widest=5.5)
    colours = style.colours(len(points.lines))
    for i, ax in enumerate(sheet.axes):
        part, measure = divmod(i, count)
        label, values = measures[measure]
        across = points.x if places is None else places[measure]
        for line, colour in enumerate(colours):
            shown = (points.part == part) & (points.line == line)
            x = np.tile(across[shown], (2, 1))
            style.marks_and_band(ax, x, values[:, shown], colour, style.marker(line))
        style.say_if_empty(ax)
        ax.set(xlabel=points.name, ylabel=label)
        sheet.title(ax, points.parts[part])
    style.same_limits(sheet.axes, "x")
    for measure in range(count):
        style.same_limits(sheet.axes[measure::count], "y")
    style.same_limits([ax for i, ax in enumerate(sheet.axes) if i % count >= count - alike], "y")
    lines = [(name, style.mark(style.marker(i), colours[i])) for i, name in enumerate(points.lines)]
    sheet.key([*lines, *style.observed_and_predicted()])
    return sheet

"""A quicker way to draw an axis, for a figure that is only to be saved.

matplotlib builds three lines and two texts for every tick, which is a third of the time that a
figure of small panels takes. Here one tick is moved along the axis instead.
"""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axis import Axis, XAxis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

_ON_THE_END = 1e-10  # Of an axis's length.


def use_rulers(figure: Figure) -> None:
    """In place of each plain axis. The picture stays the same."""
    if figure.get_layout_engine():  # It would measure the axes that are hidden.
        return
    for ax in figure.axes:
        for axis in ax.xaxis, ax.yaxis:
            if ax.axison and _is_plain(axis):
                axis.set_visible(False)
                ax.add_artist(_Ruler(axis))


def _is_plain(axis: Axis) -> bool:
    """Linear, with ticks below or on the left, and with no grid or common offset."""
    if not axis.get_visible() or axis.get_scale() != "linear" or len(axis.get_minorticklocs()):
        return False
    (tick,) = axis.get_major_ticks(1)
    extras = tick.gridline, tick.tick2line, tick.label2
    if not tick.label1.get_visible() or any(part.get_visible() for part in extras):
        return False
    formatter = axis.get_major_formatter()
    formatter.set_locs(list(axis.get_majorticklocs()))
    return not formatter.get_offset()


class _Ruler(Artist):
    def __init__(self, axis: Axis) -> None:
        super().__init__()
        self._axis = axis
        self.set_zorder(axis.get_zorder())

    def draw(self, renderer: RendererBase) -> None:
        axis = self._axis
        is_across = isinstance(axis, XAxis)
        places = np.asarray(axis.get_majorticklocs(), dtype=float)
        labels = axis.get_major_formatter().format_ticks(places.tolist())
        low, high = axis.get_view_interval()
        is_shown = np.abs((places - low) / (high - low) - 0.5) <= 0.5 + _ON_THE_END

        (tick,) = axis.get_major_ticks(1)
        marks = places[is_shown], np.zeros(is_shown.sum())
        tick.tick1line.set_data(marks if is_across else marks[::-1])
        tick.tick1line.set_linestyle("none")
        tick.tick1line.draw(renderer)

        boxes = [axis.axes.bbox]
        for i in np.flatnonzero(is_shown):
            tick.label1.set_position((places[i], 0) if is_across else (0, places[i]))
            tick.label1.set_text(labels[i])
            tick.label1.draw(renderer)
            if axis.get_label_text():
                boxes.append(tick.label1.get_window_extent(renderer))

        corner = Bbox.union(boxes).min - np.asarray(renderer.points_to_pixels(axis.labelpad))
        axis.label.set_position((0.5, corner[1]) if is_across else (corner[0], 0.5))
        axis.label.draw(renderer)

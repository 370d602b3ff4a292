"""What is wrong with a figure's text, by the boxes that matplotlib's renderer gives it."""

import itertools

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def drawn_texts(figure):
    """Each text that is really drawn, with its box. An axis has ticks that are not."""
    drawn = []
    draw = Text.draw

    def recorded(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn.append((text.get_text(), text.get_window_extent(renderer).frozen()))
        draw(text, renderer)

    Text.draw = recorded
    try:
        FigureCanvasAgg(figure).draw()
    finally:
        Text.draw = draw
    return drawn


def faults(figure, texts=None):
    texts = texts or drawn_texts(figure)
    found = []
    for text, box in texts:
        if (box.min < figure.bbox.min).any() or (box.max > figure.bbox.max).any():
            found.append(f"{text!r} leaves the figure")
        if "…" in text or "00000" in text.partition(".")[2]:
            found.append(f"{text!r} is cut or not rounded")
        if text != "too few responses" and any(box.overlaps(ax.bbox) for ax in figure.axes):
            found.append(f"{text!r} is on a panel")
    for (one, first), (other, second) in itertools.combinations(texts, 2):
        if first.overlaps(second):
            found.append(f"{one!r} overlaps {other!r}")
    return found

"""Figures as files, against what matplotlib draws when it is left alone."""

import io

import numpy as np
import pandas as pd
from matplotlib.image import imread

from jaxbeh.results.interval_plot import plot_intervals
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.rulers import use_rulers
from jaxbeh.results.sheet import Sheet


def pixels(figure):
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=60)
    buffer.seek(0)
    return imread(buffer)


def unusual_axes():
    sheet = Sheet(6, 3, height=1.0)
    axes = sheet.axes
    for ax in axes:
        ax.plot([-0.3, 1], [2, 1200])
        ax.set(xlabel="across", ylabel="up")
    figure = sheet.figure()
    axes[1].set(xlim=(1, 0), yticks=[])
    axes[2].set(yscale="log", xlim=(1e9, 1e9 + 1))
    axes[3].grid(True)
    axes[4].twinx().set_yticks([0, 1], ["a", "b"])
    axes[5].tick_params(labelbottom=False)
    return figure


def crowded_labels():
    values = pd.DataFrame({"parameter": "k", "estimate": range(20), "lower": 0.0, "upper": 20.0})
    keys = pd.DataFrame({"subject": [f"participant {i}" for i in range(20)]})
    return plot_intervals(Labelled.of(values, keys=keys), {"k": "threshold"}, values[[]])


def test_rulers_leave_every_pixel_as_it_was():
    for draw in unusual_axes, crowded_labels:
        figure = draw()
        use_rulers(figure)
        assert not figure.axes[0].xaxis.get_visible()
        np.testing.assert_array_equal(pixels(figure), pixels(draw()))


def test_crowded_labels_are_all_upright():
    labels = crowded_labels().axes[0].get_xticklabels()
    assert [label.get_text() for label in labels] == [f"participant {i}" for i in range(20)]
    assert {label.get_rotation() for label in labels} == {90}

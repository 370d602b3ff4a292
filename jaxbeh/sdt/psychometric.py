"""The rates of hits and false alarms against a numeric column, observed and predicted."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from matplotlib.figure import Figure

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.simulation import fitted_values
from jaxbeh.results.psychometric import Points
from jaxbeh.results.psychometric_plot import plot_points
from jaxbeh.results.view import View, repeats_for
from jaxbeh.sdt.trials import Answers, AnswerTrials, probabilities, width_names


def plot_rates(
    trials: AnswerTrials,
    estimates: Sequence[Estimate],
    rows: Int[np.ndarray, " rows"],
    view: View,
    generator: np.random.Generator,
) -> Figure:
    """`rows` are in order. A rating above the middle of its scale counts as a yes."""
    answers = Answers(*(x[np.isin(trials.answers.row, rows)] for x in trials.answers))
    points = Points.of(trials.frame, trials.model.predictors, answers.row, view, answers.trials)
    repeats = repeats_for(len(answers.row))
    values = fitted_values(estimates, rows, repeats, generator)
    draws = len(rows) * np.arange(repeats)[:, None] + np.searchsorted(rows, answers.row)

    yes = np.zeros((1 + repeats, len(answers.row)), dtype=int)
    for i, scale in enumerate(trials.scales):
        has_scale = trials.scale_of_row[answers.row] == i
        if not has_scale.any():
            continue
        first_yes = (len(scale) + 1) // 2
        chosen = {name: x[draws[:, has_scale].ravel()] for name, x in values.items()}
        signal = np.tile(answers.signal[has_scale], repeats)
        p_yes = probabilities(chosen, width_names(scale), signal)[:, first_yes:].sum(1).clip(0, 1)
        counts = answers.trials[has_scale]
        yes[0, has_scale] = counts * (answers.category[has_scale] >= first_yes)
        yes[1:, has_scale] = generator.binomial(counts, p_yes.reshape(repeats, -1))

    stimuli = {"Hit rate": answers.signal, "False-alarm rate": ~answers.signal}
    number = trials.frame[points.name].to_numpy(dtype=float, na_value=np.nan)[answers.row]
    rates = []
    places = []
    for label, is_shown in stimuli.items():
        shown = (answers.trials * is_shown)[None]
        rates.append((label, points.shares(yes * is_shown, shown)))
        places.append(points.shares(number * shown, shown)[0])
    return plot_points(points, rates, places=places).figure()

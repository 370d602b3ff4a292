"""What is checked of signal detection: how common each answer is, for signals and for noise."""

import numpy as np
import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.core.trials import Values
from jaxbeh.data.groups import split
from jaxbeh.errors import quote
from jaxbeh.results.check.summaries import Replicated, Rows, Share
from jaxbeh.sdt.trials import Answers, AnswerTrials, probabilities, width_names


def replicated(
    trials: AnswerTrials, rows: Rows, values: Values, generator: np.random.Generator
) -> Replicated:
    """`values` are the parameters of the repeated rows."""
    is_checked = np.isin(trials.answers.row, rows.observed)
    parts = [Answers(*(x[is_checked] for x in trials.answers))]
    parts += [_simulated(trials, i, rows, values, generator) for i in range(len(trials.scales))]
    answers = Answers(*map(np.concatenate, zip(*parts, strict=True)))
    is_simulated = np.arange(len(answers.row)) >= is_checked.sum()

    model = trials.model
    people = split(trials.frame, names([*trials.by, *model.people]))
    predictors = trials.frame[list(model.predictors)]
    return Replicated(_shares(trials, answers), answers.row, is_simulated, people, predictors)


def _simulated(
    trials: AnswerTrials, scale: int, rows: Rows, values: Values, generator: np.random.Generator
) -> Answers:
    """For the rows that have this one of the scales."""
    repeated = rows.repeated
    has_scale = trials.scale_of_row[repeated] == scale
    place, slot = np.nonzero(trials.count[repeated] * has_scale[:, None])
    row = repeated[place]
    signal = trials.signal[row, slot]
    if not len(row):
        return Answers(row, signal, row, row)
    chosen = {name: x[place] for name, x in values.items()}
    shares = probabilities(chosen, width_names(trials.scales[scale]), signal)
    counts = generator.multinomial(trials.count[row, slot], shares)
    drawn, category = np.nonzero(counts)
    return Answers(row[drawn], signal[drawn], category, counts[drawn, category])


def _shares(trials: AnswerTrials, answers: Answers) -> list[Share]:
    signals = answers.trials * answers.signal
    noise = answers.trials * ~answers.signal
    if max(map(len, trials.scales)) == 2:
        is_yes = answers.category == 1
        return [
            Share("hits", signals * is_yes, signals),
            Share("false alarms", noise * is_yes, noise),
        ]
    codes, labels = pd.factorize(pd.Series([x for scale in trials.scales for x in scale]))
    first_of_scale = np.cumsum([0, *map(len, trials.scales)])
    rating = codes[first_of_scale[trials.scale_of_row[answers.row]] + answers.category]
    return [
        Share(f"ratings of {quote(label)} for {stimulus}", total * (rating == i), total)
        for stimulus, total in (("signals", signals), ("noise", noise))
        for i, label in enumerate(labels)
    ]

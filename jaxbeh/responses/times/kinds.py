"""The plots of times that compare conditions: which of them a design has, and their captions."""

from collections.abc import Sequence

from jaxbeh.responses.times.delta import usual_factor
from jaxbeh.responses.times.predictions import can_be_marked
from jaxbeh.responses.times.trials import TimedTrials
from jaxbeh.results.psychometric import MARKS_AND_BANDS, usual_number

OF_TIMES = ("delta", "chronometric")
OF_CHOICES = ("delta", "psychometric", "chronometric")


def across_conditions(trials: TimedTrials, people: Sequence[str]) -> dict[str, str]:
    """`people` are the columns that name them."""
    captions = {}
    if factor := usual_factor(trials, people):
        responses = "correct responses" if (trials.right >= 0).all() else "responses"
        captions["delta"] = (
            f"Delta plot: the effect of {factor} on the 10th, 30th, 50th, 70th and 90th "
            f"percentiles of each person's {responses}, averaged over people, against the mean of "
            "the two percentiles. Marks are observed, and a band holds 95% of the fit's "
            "predictions."
        )
    if number := usual_number(trials.frame[list(trials.model.predictors)]):
        if len(trials.labels) == 1:
            captions["chronometric"] = f"The median time against {number}. {MARKS_AND_BANDS}"
        else:
            shares = "Accuracy" if can_be_marked(trials) else "The share of a response"
            captions["psychometric"] = (
                f"{shares} and the median time against {number}. {MARKS_AND_BANDS}"
            )
    return captions

"""What a fitted model of choices adds to one of times."""

from typing import Any

import pandas as pd

from jaxbeh.arguments import checked
from jaxbeh.errors import quote
from jaxbeh.responses.choices.preference import has_like_accumulators
from jaxbeh.responses.times import kinds
from jaxbeh.responses.times.fit import TimeFit
from jaxbeh.results.questions import contrasts
from jaxbeh.results.questions.contrasts import Columns
from jaxbeh.results.questions.grid import At

_CAPTIONS = {
    "fit": (
        "Observed response times (shaded) and the fit's predictions (lines), by choice and "
        "condition, pooled over groups. Each choice's area is its share of the responses."
    ),
    "quantiles": (
        "Predicted against observed, for each group, condition and choice: the 10th, 50th and "
        "90th percentiles of the time (where there are at least 10 responses), and the share "
        "of responses. A good fit lies along the diagonal."
    ),
    "cdf": (
        "Defective distribution functions: the share of trials with each response by each time. "
        "Marks are observed, and a band holds 95% of the fit's predictions."
    ),
    "qp": (
        "Quantile-probability plot: the 10th, 30th, 50th, 70th and 90th percentiles of each "
        "response's times in each condition, at its share of the trials, pooled over people. Marks "
        "are observed, crosses span 95% of the fit's predictions each way, and lines join those."
    ),
    "caf": "Conditional accuracy in each fifth of the times. The band holds 95% of predictions.",
    "people": "The first 24 people's defective distribution functions, over all conditions.",
}


class ChoiceFit(TimeFit):
    _plots_on_request = kinds.OF_CHOICES
    _contaminant_words = (
        "with a random choice and a half-Cauchy time scaled by the median response time"
    )

    @checked
    def contrast(
        self,
        quantity: str,
        between: Columns = None,
        within: Columns = None,
        *,
        average: bool = False,
        at: At | None = None,
        accumulator: Any = None,
    ) -> pd.DataFrame:
        """Differences, slopes and interactions, as for any `Fit`.

        A parameter that follows `match`, `accumulator` or a `per_option` variable has a row for
        each of their levels.

        Parameters
        ----------
        accumulator
            `"average"` gives the mean over those levels. One level, such as `True` for the
            matching accumulator, gives only its rows.
        """
        return contrasts.contrast(
            self, quantity, between, within, average=average, at=at, accumulator=accumulator
        )

    def _predictive_captions(self) -> dict[str, str]:
        captions = dict(_CAPTIONS)
        if self.model.nogo is not None:
            del captions["caf"]
        return captions

    def _on_options(self) -> list[str]:
        model = self.model
        if not model.likelihood.is_race:
            return self._on_bounds()
        if not has_like_accumulators(model):
            return []
        (usual,) = model.response.usual_formulas()
        return [
            "No formula uses `match` or `accumulator`, so the model predicts every response "
            f"equally often. For accuracy above chance, write a formula such as '{usual}'."
        ]

    def _on_bounds(self) -> list[str]:
        model = self.model
        if model.likelihood.is_race or model.correct:
            return []
        upper = f"The upper bound is {quote(self._timed.labels[1])}"
        directed = [name for name, parameter in model.declared.items() if parameter.directed]
        if not directed:
            return [f"{upper}."]
        goal = "the correct response's bound" if model.stimulus else "it"
        return [f"{upper}, and a positive {directed[0]} points to {goal}."]

    def _on_likelihood(self) -> list[str]:
        model = self.model
        options = f"{len(self._timed.labels)} responses"
        options = "the correct and the wrong response" if model.correct else options
        words = model.likelihood.words.replace("{}", options)
        said = [f"Choices and response times were modelled with {words}."]
        return said + self._on_ndt() + self._on_bounds()

    def _on_observation(self) -> list[str]:
        response = self.model.response
        said = []
        if response.match in self.model.variables:
            said.append(f"Here, {response.match} marks the accumulator of the correct response.")
        if response.nogo is not None:
            nogo = quote(response.nogo)
            said.append(f"The response {nogo} was never observed, as in a go/no-go task.")
        if response.offered:
            said.append("Only the options on offer in a trial raced.")
        return said + super()._on_observation()

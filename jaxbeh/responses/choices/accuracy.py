"""Accuracy and time, for a model that tells the right response from the wrong one by itself."""

from collections.abc import Sequence

from jaxbeh.core.model import Model
from jaxbeh.responses.choices.response import ChoiceAndTime
from jaxbeh.responses.times.response import Time, Truncation


class AccuracyAndTime(ChoiceAndTime):
    """Option 0 is the right response. Formulas have no `match` or `accumulator`."""

    advice_on_outcomes = ""
    advice_on_roles = ""

    def __init__(
        self,
        model: Model,
        *,
        correct: str = "correct",
        rt: str = "rt",
        contaminant: float | str = "estimate",
        deadline: float | str | None = None,
        rt_bounds: Sequence[str] | None = None,
        truncation: Truncation = "observed",
        max_ndt: float | None = None,
    ) -> None:
        super().__init__(
            model,
            correct=correct,
            rt=rt,
            contaminant=contaminant,
            deadline=deadline,
            rt_bounds=rt_bounds,
            truncation=truncation,
            max_ndt=max_ndt,
        )
        self.accumulator = ""
        self.match = ""
        self.own_variables = ()

    def resolved(self, formula: str) -> str:
        return formula

    def usual_formulas(self) -> Sequence[str]:
        return ()

    def to_plain(self) -> dict[str, object]:
        return Time.to_plain(self)

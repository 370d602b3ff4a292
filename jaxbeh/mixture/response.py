"""A mixture's times: they may be negative or within a cycle of displays, and have an order."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd

from jaxbeh.arguments import checked, names
from jaxbeh.core.model import Model
from jaxbeh.core.response import Columns, Stored
from jaxbeh.data.groups import split
from jaxbeh.data.numbers import numbers
from jaxbeh.data.table import Table
from jaxbeh.design.declaration import number, require_distinct
from jaxbeh.errors import DataError, ModelError, count
from jaxbeh.mixture.cuts import with_plausible_fast_cuts
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.order import conditions, person_columns
from jaxbeh.mixture.trials import MixtureTrials, since_display
from jaxbeh.mixture.windows import pooled_cuts
from jaxbeh.responses.times import reading
from jaxbeh.responses.times.cuts import Cuts, Margin, observed_cuts, stored_cuts
from jaxbeh.responses.times.response import Time
from jaxbeh.responses.times.timing import recorded, timing_of

_SLOW = 30  # Seconds. A larger cutoff or cycle, beyond all the times, was meant in milliseconds.
# Two frames. A slow component can be narrow, and all that shows of it may be near the cut.
MARGIN = Margin(seconds=0.035, of_range=0.1, isolation=0.25)


class MixtureTime(Time):
    """`jb.Mixture` describes `cycle` and `trial`."""

    @checked
    def __init__(
        self,
        model: Model,
        *,
        cycle: float | None = None,
        trial: str | Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        # A trim of the whole time puts no limit on the time since the latest display.
        if cycle is not None and str(options.get("truncation", "observed")) == "observed":
            options["truncation"] = None
        super().__init__(model, **options)
        self.cycle = None if cycle is None else number("cycle", cycle, above=0)
        self.trial = names(trial)
        # A normal component has some mass below 0, so leaving out anticipations would bias it.
        self.keeps_negative_times = not (self.cycle or model.is_logged or self.stated_window)

    def check(self, model: Model) -> None:
        super().check(model)
        columns = {"rt": [self.rt], "subject": model.subject, "trial": self.trial}
        require_distinct([(role, name) for role, each in columns.items() for name in each])
        if self.cycle and model.cutoff >= self.cycle:
            raise ModelError(
                f"The cutoff of {model.cutoff:g} s must be under the cycle of {self.cycle:g} s."
            )
        if self.cycle and model.may_hide_times:
            raise ModelError(
                "With `cycle` the model is of the time since the latest display, so it takes no "
                "`deadline`, `rt_bounds` or `truncation`. Trials with no response are left out."
            )

    def columns(self) -> Columns:
        return super().columns()._replace(order=self.trial)

    def usable(self, model: Model, table: Table) -> Table:
        if self.cycle:  # Otherwise the note would advise a deadline.
            table = table.drop(
                table.frame[self.rt].isna().to_numpy(), f"with no time in {self.rt!r}"
            )
        table = super().usable(model, table)
        self._require_seconds(model, table)
        if self.keeps_negative_times:
            table = self._with_anticipations(table)
        if self.cycle:
            table = self._after_first_display(table, self.cycle, is_logged=model.is_logged)
        return table.drop_gaps(self.trial[:-1])

    def _require_seconds(self, model: Model, table: Table) -> None:
        of_components = {name: x for name, x in model.fixed.items() if name.endswith("]")}
        given = {"cycle": self.cycle or 0, "cutoff": model.cutoff, **of_components}
        for name, value in given.items():
            if value > _SLOW and value > np.nanquantile(recorded(self, table.frame)[0], 0.99):
                raise ModelError(f"`{name}` is in seconds, and {value:g} looks like milliseconds.")

    def _with_anticipations(self, table: Table) -> Table:
        _, rt = recorded(self, table.frame)
        is_early = rt < 0
        if is_early.sum() > 1 and np.ptp(rt[is_early]) == 0:
            return table.drop(is_early, f"whose {self.rt!r} is one negative code for no response")
        if is_early.any():
            early = count(int(is_early.sum()), "negative time")
            return table.note(f"Kept {early}, as anticipations.")
        return table

    def _after_first_display(self, table: Table, cycle: float, *, is_logged: bool) -> Table:
        is_first = table.frame[self.rt].to_numpy() < cycle
        table = table.drop(is_first, f"with a response to the first display, in {cycle:g} s")
        if is_logged:
            is_at_onset = since_display(table.frame[self.rt].to_numpy(dtype=float), cycle) == 0
            table = table.drop(is_at_onset, "with a response as a display began")
        return table

    def settled(self, model: Model, table: Table, by: Sequence[str]) -> tuple[Table, Stored]:
        table, stored = super().settled(model, table, by)
        if self.trial:
            table = self._numbered(cast(Mixture, model), table, by)
        return table, {**stored, "scores": pd.DataFrame({"place": table.places})}

    def find_cuts(self, model: Model, table: Table, by: Sequence[str]) -> tuple[Cuts, str]:
        """People have their own upper cuts only if they have their own parameters."""
        mixture = cast(Mixture, model)
        rt = timing_of(self, table.frame).typical
        sets = reading.trimmed_apart(self, model, table, by)
        personal = observed_cuts(rt, sets.codes, MARGIN)
        pooled = pooled_cuts(personal, rt, conditions(mixture, table.frame, by))
        cuts = with_plausible_fast_cuts(mixture, rt, pooled, split(table.frame, by))
        which = "fastest and slowest times" if np.isfinite(cuts.low).any() else "slowest times"
        if model.groupings and not mixture.shares_cuts:
            return cuts._replace(high=personal.high), which
        return cuts, which

    def _numbered(self, model: Mixture, table: Table, by: Sequence[str]) -> Table:
        name = self.trial[-1]
        table = table.assign(name, pd.Series(numbers(table, name)).convert_dtypes())
        person = person_columns(model, by, table.frame)
        keys = table.frame[list(names([*person, *by, *self.trial]))]
        is_repeated = keys.duplicated().to_numpy() & keys[name].notna().to_numpy()
        if is_repeated.any():
            raise DataError(
                f"A person has the same {name!r} twice ({table.rows(is_repeated)}). Give "
                "`subject`, and if trials are numbered within blocks, both columns: "
                f"trial=['block', {name!r}]."
            )
        return table

    def observed_trials(self, model: Model, stored: Stored, by: Sequence[str]) -> MixtureTrials:
        places = stored["scores"]["place"].to_numpy()
        return MixtureTrials(model, stored["data"], by, places, cuts=stored_cuts(stored))

    def planned_trials(
        self, model: Model, design: Table, given: Mapping[str, Any]
    ) -> MixtureTrials:
        places = np.arange(len(design.frame))
        return MixtureTrials(model, design.frame, (), places, is_observed=False)

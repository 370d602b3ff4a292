"""A fitted race, with or without group effects."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd

from jaxbeh.arguments import names
from jaxbeh.data.groups import split
from jaxbeh.race.bound import BoundRace
from jaxbeh.race.results import RaceResults
from jaxbeh.race.trials import Trials
from jaxbeh.trialwise.grouped_fit import GroupedFit
from jaxbeh.trialwise.separate_fit import SeparateFit

if TYPE_CHECKING:
    from jaxbeh.race.study import Study


class RaceFit(RaceResults, SeparateFit):
    """The result of fitting `jb.RDM`, `jb.LBA` or `jb.Wiener`."""

    @cached_property
    def _bound(self) -> BoundRace:
        return BoundRace(self.model, self._tables["data"], self.by, self._labels)

    @property
    def _trials(self) -> Trials:
        return self._bound


class StudyFit(RaceResults, GroupedFit):
    """The result of fitting one of those with group effects."""

    def _study(self, frame: pd.DataFrame) -> "Study":
        from jaxbeh.race.study import Study  # Here, since NumPyro is slow to import.

        return Study(self.model, frame, self._labels)

    @cached_property
    def _trials(self) -> Trials:  # pyright: ignore[reportIncompatibleMethodOverride]
        data = self._tables["data"]
        people = split(data, names([*self.by, *self.model.people]))
        return Trials(self.model, data, self._labels, people)

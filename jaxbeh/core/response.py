"""What is observed on a trial, and in which columns."""

import abc
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from jaxbeh.data.accuracy import Accuracy
from jaxbeh.data.table import Table
from jaxbeh.design.links import Link
from jaxbeh.design.parameter import Parameter
from jaxbeh.errors import ModelError, suggest

if TYPE_CHECKING:
    from jaxbeh.core.model import Model
    from jaxbeh.core.trials import Trials

# What a fit keeps so that its trials can be bound again: `data`, and any tables of a response's.
Stored = Mapping[str, pd.DataFrame]


class Columns(NamedTuple):
    """Those that a response needs, besides its outcomes, by how they are to be read."""

    rt: str | None = None
    other_times: Sequence[str] = ()  # In the unit of `rt`.
    labels: Sequence[str] = ()  # In these, `1.10` stays apart from `1.1`.
    others: Sequence[str] = ()
    complete: Sequence[str] = ()  # Those of them in which a gap leaves the row out.
    optional: Sequence[str] = ()  # Those of them that the data may lack.
    errors_may_be_timeouts: bool = False
    accuracy: Accuracy | None = None  # The outcome that says which answers were right.
    are_counts: bool = False  # Whether a row stands for many trials.
    advice: str = ""  # For someone whose data lack the column of an outcome.
    # If the order of a person's trials is wanted: any columns that name their block, and then any
    # that numbers them. The table then has each row's place. A design needs none of them.
    order: Sequence[str] | None = None


class Response(abc.ABC):
    """A kind of outcome. Its keyword arguments are options of every model that has it.

    It keeps each under the same name, which is how a model is saved. It is made while the model
    is, so `__init__` may read only the model's likelihood and what the user gave.
    """

    # What it adds to a model.
    parameters: Mapping[str, Parameter] = {}
    links: Mapping[str, Link] = {}
    fixed: Mapping[str, float] = {}
    priors: Mapping[str, Any] = {}
    own_variables: Sequence[str] = ()  # Which formulas may use, though they are no columns.
    advice_on_outcomes = ""  # For someone who put one in a formula.

    def __init__(self, model: "Model") -> None:
        self.likelihood = model.likelihood
        renamed = self.renamed_arguments()
        for name in model.columns.keys() - set(renamed):
            if name in self.likelihood.outcomes:
                raise ModelError(f"Name that column with {name}={model.columns[name]!r}.")
            raise ModelError(f"The likelihood has no column {name!r}. {suggest(name, renamed)}")
        # The column of each argument of the likelihood that has no option of its own.
        self.columns_by_argument = {name: model.columns.get(name, name) for name in renamed}

    def renamed_arguments(self) -> Sequence[str]:
        """Those that a model's `columns` may give a column for."""
        return self.likelihood.inputs

    @property
    def inputs(self) -> dict[str, str]:
        """The column of each of the likelihood's inputs."""
        return {name: self.columns_by_argument[name] for name in self.likelihood.inputs}

    # The declaration.

    @property
    @abc.abstractmethod
    def roles(self) -> Mapping[str, str]:
        """Its main columns, under the names of their options."""

    @property
    @abc.abstractmethod
    def outcomes(self) -> Sequence[str]:
        """The columns that the model explains."""

    def resolved(self, formula: str) -> str:
        """The text of a formula, with `own_variables` under the names that they have there."""
        return formula

    def usual_formulas(self) -> Sequence[str]:
        return ()

    @abc.abstractmethod
    def check(self, model: "Model") -> None:
        """Refuse options that do not go together, or with the model's formulas."""

    def to_plain(self) -> dict[str, Any]:
        """Those of its options that JSON cannot hold as they are kept."""
        return {}

    def printed(self) -> list[str]:
        """Lines for `print(model)`, on options other than `roles`."""
        return []

    # Reading. `preparation.prepare` calls these in order.

    @abc.abstractmethod
    def columns(self) -> Columns: ...

    @abc.abstractmethod
    def usable(self, model: "Model", table: Table) -> Table:
        """With the outcomes as what they mean, and without the rows that have none to use."""

    @abc.abstractmethod
    def settled(self, model: "Model", table: Table, by: Sequence[str]) -> tuple[Table, Stored]:
        """The last checks, once every row is a trial, and what they found out."""

    # Binding.

    @abc.abstractmethod
    def observed_trials(self, model: "Model", stored: Stored, by: Sequence[str]) -> "Trials": ...

    @abc.abstractmethod
    def planned_trials(self, model: "Model", design: Table, given: Mapping[str, Any]) -> "Trials":
        """Those of a design with no outcomes yet, which is to be simulated at `given` values."""

    def lengthened(self, one_round: pd.DataFrame, trials: int) -> pd.DataFrame:
        """One person's design with so many trials, from one round of the conditions."""
        if trials < len(one_round):
            raise ModelError(f"{trials} trials are fewer than one round of the design.")
        return one_round.iloc[np.resize(np.arange(len(one_round)), trials)]

    @abc.abstractmethod
    def fit_type(self) -> type[Any]:
        """The subclass of `Fit` that has its tables and plots."""

"""What the problems of a population and of single observers share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.problem import Problem
from jaxbeh.core.structure import require_ties_within_people
from jaxbeh.core.trials import Starts
from jaxbeh.data.groups import Groups
from jaxbeh.design.coefficients import null_space
from jaxbeh.design.effects import Factor
from jaxbeh.design.formula import Formula
from jaxbeh.design.links import Link
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.design.structure import Structure
from jaxbeh.errors import DataError, ModelError, listing
from jaxbeh.sdt.model import MEANS, SDT
from jaxbeh.sdt.quantities import MEASURES
from jaxbeh.sdt.trials import AnswerTrials

if TYPE_CHECKING:
    from jaxbeh.design.distributions import Stated

_USUAL_SD_OF_WIDTHS = 0.5


class _CountedStructure(Structure):
    """Its rows may each stand for several trials."""

    counts: Float[np.ndarray, " rows"]

    @property
    def trials(self) -> Float[np.ndarray, " rows"]:
        return self.counts


class DetectionProblem(Problem):
    """Its parameters are `d`, `c` and `sigma_s`, and then the widths of any ratings."""

    model: SDT
    trials: AnswerTrials
    derived = MEASURES

    def _row_name(self, parameter: LinkedParameter) -> str:
        """What the summary calls it."""
        return parameter.name

    def _factors(self) -> Sequence[Factor]:
        return ()

    @cached_property
    def structure(self) -> Structure:
        model = self.model
        parameters = {}
        for parameter in model.parameters:
            formula = replace(parameter.formula, parameter=self._row_name(parameter))
            parameters[parameter.name] = replace(parameter, formula=formula)
        for name in self.trials.widths:
            if model.fixed.get(name, 1) <= 0:
                raise ModelError(f"{name} cannot be {model.fixed[name]:g}.")
            parameters[name] = LinkedParameter(
                Formula(name, "1"), name, Link(), model.fixed.get(name)
            )
        design = self.trials.design
        structure = _CountedStructure(
            parameters, self._factors(), design, model.fixed, model.subject, model.tied
        )
        structure.counts = self.trials.count.sum(1).astype(float)
        require_ties_within_people(model, structure)
        return structure

    @cached_property
    def counts(self) -> Float[np.ndarray, "groups 2 categories"]:
        """Each group's trials, by stimulus and answer."""
        return self.trials.tally(self.groups)

    def _whose(self, people: Groups) -> Int[np.ndarray, " answers"]:
        return people.codes[self.trials.answers.row]

    def true_values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        rows = {x.name: self._row_name(x) for x in self.model.parameters}
        rows |= {MEANS[name]: row for name, row in rows.items()}
        values = {rows.get(name, name): value for name, value in given.items()}
        widths = self.trials.widths
        if "width" in values and widths:
            shared = np.ravel(values.pop("width"))
            if len(shared) not in (1, len(widths)):
                raise ModelError(f"`width` needs one value, or {len(widths)}.")
            values |= dict(zip(widths, np.resize(shared, len(widths)), strict=True))
        if np.any(np.asarray(values.get("sigma_s"), dtype=object) == 0):
            raise ModelError("sigma_s must be above 0.")
        return values

    def check(self) -> None:
        _, signal, category, _ = self.trials.answers
        if signal.all() or not signal.any():
            raise DataError(
                f"There are no {'noise' if signal.all() else 'signal'} trials. If they were "
                "left out for a gap in a predictor, give them a value there."
            )
        if np.ptp(category) == 0:
            raise DataError("Every answer is the same, so there is nothing to fit.")
        super().check()
        self._require_both_stimuli()
        self._require_two_sided_predictors()

    @cached_property
    def designs(self) -> dict[str, Float[np.ndarray, "answers free"]]:
        """The columns of the free coefficients of `d`, `c` and `sigma_s`, at most 1 in size."""
        designs = {}
        for name in MEANS:
            block = self.structure.blocks[name]
            columns = block.free_columns
            columns = columns / np.abs(columns).max(0).clip(1e-300)
            designs[name] = columns[block.matrix.index[self.trials.answers.row, 0]]
        return designs

    def _require_both_stimuli(self) -> None:
        """Refuse a condition with one kind of stimulus, where only a prior parts `d` from `c`."""
        signal = self.trials.answers.signal
        d, c, sigma_s = self.designs.values()
        loads = np.hstack([(signal - 0.5)[:, None] * d, c]), sigma_s[signal]
        flat = np.concatenate([[], *(np.abs(null_space(x)).sum(1) for x in loads if x.size)])
        blocks = (self.structure.blocks[name] for name in MEANS)
        coefficients = [block.names[i] for block in blocks for i in block.free]
        tangled = [name for name, size in zip(coefficients, flat, strict=True) if size > 1e-6]
        if tangled:
            raise ModelError(
                f"The data cannot separate {listing(tangled, quoted=False)}: some condition has "
                "only signal trials or only noise trials. Give each condition both, or take the "
                "term out."
            )

    def _require_two_sided_predictors(self) -> None:
        """`d` moves both means, so a predictor that one stimulus lacks gets twice its effect."""
        row, signal, _, _ = self.trials.answers
        for name in self.structure.blocks["d"].matrix.formula.variables:
            values = pd.factorize(self.trials.frame[name])[0][row]
            of_signals = np.ptp(values[signal]) > 0
            of_noise = np.ptp(values[~signal]) > 0
            if of_signals != of_noise:
                kind, other = ("signal", "noise") if of_signals else ("noise", "signal")
                raise ModelError(
                    f"{name!r} varies only on {kind} trials. An effect on d moves both means, so "
                    f"its effects would come out twice their size. Give the {other} trials the "
                    f"{name!r} of their list or block. If they have none, take it out of the "
                    f"formula, and fit each value with a `where` that keeps the {other} trials too."
                )

    @cached_property
    def natural_starts(self) -> Starts:
        """From each group's pooled answers."""
        blocks = self.structure.blocks
        starts = self.trials.starts(self.members)
        return {name: blocks[name].parameter.link.inside(x) for name, x in starts.items()}

    @cached_property
    def usual_sds(self) -> dict[str, float]:
        return super().usual_sds | dict.fromkeys(self.trials.widths, _USUAL_SD_OF_WIDTHS)

    @property
    def _references(self) -> dict[str, float]:
        """They matter only under another link, where they scale the priors of SDs."""
        return {"d": 1.0, "c": 0.0, "sigma_s": 1.0}

    def default_priors(self, group: int) -> dict[str, "Stated"]:
        from jaxbeh.design.stated import spread_priors  # Here, since NumPyro is slow to import.
        from jaxbeh.sdt import priors

        chosen = priors.named(self.model.prior_set)
        defaults = {self._row_name(x): chosen[MEANS[x.name]] for x in self.model.parameters}
        widths = self.trials.widths
        defaults |= dict.fromkeys(widths, priors.of_widths(len(widths)))
        for name, usual in spread_priors(self.structure.factors, self.usual_sds).items():
            is_on_own_scale = name.removeprefix("sigma_") not in self.model.links
            defaults[name] = chosen.get(name, usual) if is_on_own_scale else usual
        return defaults

    def _knees(self, group: int) -> dict[str, float]:
        """None, since `Hints.stretch` needs `sigma_s` on a log scale."""
        return {}


def problem_of(estimate: Estimate) -> DetectionProblem:
    assert isinstance(estimate.problem, DetectionProblem)
    return estimate.problem

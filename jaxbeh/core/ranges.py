"""What is said of an estimate at the end of a parameter's range, where its link reaches beyond."""

from dataclasses import replace

import numpy as np

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.notes import WHERE

# How far the wall of `compiled.confined` may give way, in natural units.
GIVE = 1e-3
_ROUNDING = 1e-12


def with_ranges_checked(estimate: Estimate) -> Estimate:
    """With a note if it presses against a limit, and as not converged if it lies beyond one."""
    problem = estimate.problem
    at_risk = [parameter for parameter in problem.model.parameters if parameter.can_leave_range]
    if not at_risk or not estimate.is_fitted or np.isnan(estimate.point).any():
        return estimate
    values = problem.structure.at_draws([estimate.at()], problem.members[estimate.group])
    notes = list(estimate.notes)
    converged = estimate.converged
    for parameter in at_risk:
        name = parameter.name
        limits = parameter.range
        for side, limit, excess in (
            ("below", limits.floor, limits.floor - values[name].min()),
            ("above", limits.ceiling, values[name].max() - limits.ceiling),
        ):
            if excess > GIVE:
                converged = False
                notes.append(
                    f"The fit did not converge{WHERE}: '{parameter}' takes {name} {side} {limit:g} "
                    "on some trials. Change the formula, the link or what is fixed. Do not use "
                    "these estimates."
                )
            elif excess > _ROUNDING:
                notes.append(
                    f"The best fit{WHERE} would take {name} {side} {limit:g} on some trials, and "
                    "is held at that limit. Read the intervals, and not the standard errors. "
                    "Another formula or the usual link may suit the data better."
                )
        if problem.structure.factors and not converged:
            notes.append(
                f"The link of {name} lets people's effects take it out of its range, which hampers "
                f"every method if some are near a limit. Try the usual link{WHERE}."
            )
    return replace(estimate, converged=converged, notes=notes)

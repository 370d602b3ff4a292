"""From a source to a fitted race, by any method."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.data.groups import Groups, split
from jaxbeh.data.people import unnamed_people
from jaxbeh.errors import listing
from jaxbeh.race.bound import BoundRace
from jaxbeh.race.fit import RaceFit, StudyFit
from jaxbeh.race.model import Race
from jaxbeh.race.preparation import prepare
from jaxbeh.race.write_up import on_bounds
from jaxbeh.results.notes import on_fixed, on_penalty, on_strays
from jaxbeh.results.request import Request
from jaxbeh.trialwise import engines
from jaxbeh.trialwise.bound import Estimated

if TYPE_CHECKING:
    from jaxbeh.inference.nuts.sampler import Posterior


def fit(model: Race, request: Request) -> RaceFit | StudyFit:
    table, labels = prepare(model, request)
    frame, noise = table.frame, []
    if model.groupings:
        from jaxbeh.race.study import Study  # Here, since NumPyro is slow to import.
        from jaxbeh.trialwise.hierarchical import fit_studies

        found = fit_studies(model, frame, lambda own: Study(model, own, labels), request)
    else:
        race = BoundRace(model, frame, request.by, labels)
        found = engines.estimate(race, request)
        noise = _on_noise(race, found) if request.method == "mle" else []
    notes = [*table.notes, *found.notes, *noise]
    if name := unnamed_people(frame, [*request.by, *model.grouping_columns, *model.predictors]):
        notes.append(
            f"This is one fit to the pooled trials of several values of {name!r}. For a fit of "
            f"each, give by={name!r}; for the population, subject={name!r}."
        )
    notes += on_bounds(model, labels)
    notes += _on_options(model, split(frame, request.by), found.p_stray)
    notes += on_penalty(model.priors) if request.method == "mle" else []
    tables = found.tables | {
        "data": frame,
        "scores": pd.DataFrame({"p_contaminant": found.p_stray}),
        "accumulators": pd.DataFrame({"label": pd.Series(labels, dtype=object)}),
    }
    kind = StudyFit if model.groupings else RaceFit
    return request.result(kind, model, notes, tables, found.draws)


def posterior(model: Race, request: Request) -> "Posterior":
    from jaxbeh.race.study import Study

    table, labels = prepare(model, request)
    if model.groupings:
        return engines.posterior(Study(model, table.frame, labels))
    return engines.posterior(BoundRace(model, table.frame, (), labels))


def _on_noise(race: BoundRace, found: Estimated) -> list[str]:
    theta = race.coefficients.untabulate(found.tables["peaks"])[:, 0]
    noiseless = found.tables["overview"]["converged"].to_numpy() & race.noiseless(theta)
    if not noiseless.any():
        return []
    scaled, weak = race.model.family.scaled, race.model.family.weak
    return [
        f"The best fit{race.groups.phrase(noiseless)} has no noise within a trial, so "
        f"{listing(scaled, quoted=False)} grow together without limit and only their ratios mean "
        f"anything. They take no part in contrasts. Fixing {weak} prevents it."
    ]


def _on_options(model: Race, groups: Groups, p_stray: Float[np.ndarray, " trials"]) -> list[str]:
    notes = []
    if not model.family.two_bounds and not {*model.variables, *model.groupings} & set(
        model.per_accumulator
    ):
        notes.append(
            "No formula uses `match` or `accumulator`, so the model predicts every response "
            "equally often. For accuracy above chance, write a formula such as 'v ~ match * E'."
        )
    notes += on_fixed(model.fixed, ("contaminant", 0))
    return notes + (on_strays(p_stray, groups, "race") if model.contaminant != 0 else [])

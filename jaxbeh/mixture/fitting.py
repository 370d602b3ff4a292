"""From a source to a mixture fit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxbeh.core.notes import WHERE
from jaxbeh.core.request import Request
from jaxbeh.data.groups import Groups, split
from jaxbeh.errors import ModelError, suggest
from jaxbeh.inference.progress import progress, share_of
from jaxbeh.mixture import maximising, preparation, resampling
from jaxbeh.mixture.classes import Components
from jaxbeh.mixture.fit import MixtureFit
from jaxbeh.mixture.maxima import find_peaks, held
from jaxbeh.mixture.model import Mixture
from jaxbeh.mixture.notes import on_group
from jaxbeh.mixture.outcome import Outcome
from jaxbeh.mixture.samples import Sample
from jaxbeh.mixture.study import Study
from jaxbeh.mixture.weights import split_name
from jaxbeh.results.comparisons import share_a_baseline
from jaxbeh.results.notes import NO_BASELINE, on_contaminants, on_fixed, on_penalty
from jaxbeh.results.studies import Findings, each, joined

if TYPE_CHECKING:
    from jaxbeh.inference.nuts.sampler import Posterior


def fit(model: Mixture, request: Request) -> MixtureFit:
    method = request.method
    model, table = preparation.prepare(model, request)
    frame, failures = table.frame, {}
    groups, times = split(frame, request.by), preparation.times(model, frame)
    members, person = groups.members(), split(frame, model.subject).codes
    samples = each(lambda i: Sample(model, times[members[i]]), range(len(groups)), failures)
    people = {i: person[members[i]] for i in samples}
    peaks = dict(zip(samples, find_peaks(model, list(samples.values())), strict=True))
    generators, studies = np.random.default_rng(request.seed).spawn(len(groups)), []

    def with_formulas(i: int) -> Outcome:
        least_sd = samples[i].least_sd * (method == "mle")
        study = Study(model, frame.iloc[members[i]], personal=method == "nuts", least_sd=least_sd)
        if study.coefficients.size == 0:
            remedy = "Use method='em' to classify." if "em" in model.methods else "Free one."
            raise ModelError(f"Every parameter is fixed. {remedy}")
        studies.append(study)
        if method == "mle":
            return maximising.maximise(study, samples[i], peaks[i], people[i], generators[i])
        from jaxbeh.mixture.sampling import sample  # Here, since NumPyro is slow to import.

        told = share_of(advance, 1 / len(samples))
        return sample(study, samples[i], peaks[i], request.sampling, generators[i], told)

    if method == "em":
        _require_em_can_hold(model)
        places: Any = table.places
        if model.trial:
            places = np.argsort(preparation.previous(model, frame, request.by, places)[0])
        origins = {i: resampling.Origins(people[i], places[members[i]]) for i in samples}
        with progress("Resampling") as advance:
            outcomes = resampling.estimate(model, samples, peaks, origins, request.seed, advance)
    else:
        with progress("Sampling" if method == "nuts" else "Fitting") as advance:
            outcomes = each(with_formulas, samples, failures)
    outcomes = {i: _in_order(found) for i, found in outcomes.items()}
    findings, p_stray = {}, np.zeros(len(frame))
    for i, found in outcomes.items():
        x, own = samples[i].x, found.components
        own = own if own.share.size == 1 else own.take(found.unit)
        log_prob, shares = own.responsibilities(x, samples[i].stray_log_prob(x))
        height, p_stray[members[i]] = log_prob.sum() + samples[i].log_jacobian, shares[-1]
        said = on_group(model, method, samples[i], found, people[i], alone=len(groups) == 1)
        findings[i] = Findings(
            found.summary, found.cells, found.draws, height, found.converged, said
        )
    tables, said, draws = joined(
        groups, findings, failures, frame[list(model.predictors)], n=groups.sizes
    )
    notes = [*table.notes, *said, *on_fixed(model.held, ("contaminant", 0))]
    notes += on_contaminants(p_stray, groups, "mixture") if model.contaminant != 0 else []
    notes += on_penalty(model.priors) if method != "nuts" else []
    notes += [NO_BASELINE] if studies and not share_a_baseline(studies) else []
    components, unit = _units(outcomes, groups)
    scores = pd.DataFrame({"unit": unit, "place": table.places})
    tables |= {"data": frame, "components": components, "scores": scores}
    return MixtureFit.made(request, model, notes, tables, draws)


def posterior(model: Mixture, request: Request) -> "Posterior":
    from jaxbeh.mixture import sampling

    frame = preparation.prepare(model, request)[1].frame
    times, study = (
        Sample(model, preparation.times(model, frame)),
        Study(model, frame, personal=True),
    )
    return sampling.posterior(study, times, *find_peaks(model, [times]))[0]


def _require_em_can_hold(model: Mixture) -> None:
    usable = [*model.names, "contaminant"]
    for name in set(model.fixed) - set(usable):
        raise ModelError(f"EM cannot fix {name!r}. {suggest(name, usable)}")
    for k, is_held in enumerate(held(model)[0], 1):
        if split_name(k) in model.fixed and not is_held:
            raise ModelError(
                f"EM can fix {split_name(k)} only with the weights of the faster components. "
                "Fix those too, or use method='mle'."
            )


def _in_order(found: Outcome) -> Outcome:
    """Fixed values, or a formula's effects, can put a component on the wrong side of another."""
    cells = found.cells.values
    means = cells[cells["parameter"].str.startswith("mean[")]
    if means.groupby("parameter", sort=False)["estimate"].mean().is_monotonic_increasing:
        return found
    note = (
        f"The fit did not converge{WHERE}: the best components are not in order of speed, so their "
        "numbers mislead. If a mean is fixed, fix that of another component."
    )
    return found._replace(converged=False, notes=[*found.notes, note])


def _units(
    outcomes: Mapping[int, Outcome], groups: Groups
) -> tuple[pd.DataFrame, Int[np.ndarray, " trials"]]:
    """Every distinct set of parameters, and each trial's: -1 where nothing was fitted."""
    unit, members, first = np.full(len(groups.codes), -1), groups.members(), 0
    for i, found in outcomes.items():
        unit[members[i]], first = first + found.unit, first + len(found.components.share)
    parts = zip(*(found.components for found in outcomes.values()), strict=True)
    return pd.DataFrame(Components(*(np.concatenate(x, axis=-1) for x in parts)).rows()), unit

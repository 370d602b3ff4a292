"""From a source to a signal detection fit. Each `by` group is a study of its own."""

import numpy as np
import pandas as pd

from jaxbeh.columns import apart, beside
from jaxbeh.core.request import Request
from jaxbeh.data.groups import split
from jaxbeh.errors import ModelError
from jaxbeh.inference.nuts.sampler import Posterior
from jaxbeh.inference.progress import progress, share_of
from jaxbeh.results.comparisons import share_a_baseline
from jaxbeh.results.labelled import stack_cells
from jaxbeh.results.notes import NO_BASELINE
from jaxbeh.results.studies import Findings, each, joined
from jaxbeh.results.tables import stacked
from jaxbeh.sdt import methods, notes
from jaxbeh.sdt.fit import SDTFit
from jaxbeh.sdt.model import SDT
from jaxbeh.sdt.preparation import prepare
from jaxbeh.sdt.study import Study, separate, share_programs


def fit(model: SDT, request: Request) -> SDTFit:
    method = request.method
    if model.prior_set and method != "nuts":
        raise ModelError(f"priors={model.prior_set!r} goes with method='nuts', not {method!r}.")
    table, answers, scales = prepare(model, request)
    groups = split(table.frame, request.by)
    parts, alone = separate(table.frame, answers, scales, groups), len(groups) == 1
    failures: dict[int, ValueError] = {}
    studies = each(lambda i: Study(model, *parts[i]), range(len(groups)), failures)
    share_programs(list(studies.values()))
    generators = np.random.default_rng(request.seed).spawn(len(groups))

    def estimate(i: int) -> methods.Outcome:
        study, told = studies[i], share_of(advance, 1 / len(studies))
        if study.coefficients.size == 0:
            raise ModelError("Every parameter is fixed, so there is nothing to fit. Free one.")
        if method == "nuts":
            return methods.sample(study, request.sampling, generators[i], told)
        outcome = (methods.maximise if method == "mle" else methods.match_moments)(
            study, generators[i]
        )
        told(1)
        return outcome

    with progress("Sampling" if method == "nuts" else "Fitting") as advance:
        outcomes = each(estimate, list(studies), failures)
    shares = {i: notes.prior_share(outcome.fitted) for i, outcome in outcomes.items()}

    def findings(i: int, x: methods.Outcome) -> Findings:
        said = [*x.notes, *notes.on_findings(x, shares[i], alone=alone)]
        said += notes.on_model(studies[i], method, alone=alone)
        cells = stack_cells(x.cells)
        return Findings(x.summary, cells, x.fitted.draws, x.log_likelihood, x.converged, said)

    predictors = table.frame[list(model.predictors)]
    tables, said, draws = joined(
        groups,
        {i: findings(i, outcome) for i, outcome in outcomes.items()},
        failures,
        predictors,
        n=[own["count"].sum() for _, own, _ in parts],
        people=[len(split(frame, model.subject)) for frame, _, _ in parts],
    )
    if np.isfinite(list(shares.values())).any():
        _, overview = apart(tables["overview"], request.by)
        overview = overview.assign(sigma_s_prior_share=pd.Series(shares))
        tables["overview"] = beside(groups.keys, overview)
    subjects = {i: x.fitted.subjects_table() for i, x in outcomes.items()}
    tables |= {
        "subjects": stacked(groups, subjects, predictors).table(),
        "data": table.frame,
        "answers": answers,
        "scales": scales,
    }
    if not share_a_baseline([studies[i] for i in outcomes]):
        table = table.note(NO_BASELINE)
    return SDTFit.made(request, model, [*table.notes, *said], tables, draws)


def posterior(model: SDT, request: Request) -> Posterior:
    table, answers, scales = prepare(model, request)
    (part,) = separate(table.frame, answers, scales, split(table.frame, ()))
    study = Study(model, *part)
    share_programs([study])
    return methods.posterior(study, np.random.default_rng(0))[0]

"""The methods paragraph: what every model says, and the works that a paragraph may cite."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from jaxbeh.core.estimate import Estimate
from jaxbeh.core.model import Model
from jaxbeh.core.people import POOLED
from jaxbeh.data.table import LEFT_OUT
from jaxbeh.design import ties
from jaxbeh.design.declaration import CORRELATE
from jaxbeh.design.formula import Formula
from jaxbeh.design.links import IDENTITY
from jaxbeh.design.parameter import LinkedParameter
from jaxbeh.errors import count, listing

PROFILE = "95% profile-likelihood intervals (Venzon & Moolgavkar, 1988)"
NUTS = (
    "The posterior was sampled with the No-U-Turn Sampler (Hoffman & Gelman, 2014), from a "
    "model in NumPyro (Phan et al., 2019). Estimates are posterior {}s with central 95% intervals."
)
GOALS = {
    "Highest R-hat": "should be under 1.01",
    "Lowest effective sample size": "should be at least 400",
    "Divergent draws": "should be none",
}
ESTIMATION = {
    "mle": f"Parameters were estimated by maximum likelihood, with {PROFILE}.",
    "nuts": NUTS.format("mean"),
    "laplace": (
        "Each person's effects were integrated out by Laplace's approximation (Tierney & Kadane, "
        "1986), which was checked and corrected by importance sampling. Estimates are at the mode "
        "of the marginal posterior, with approximate 95% intervals. Where a value's posterior was "
        "skewed, its estimate and interval are the median and quantiles of its profile."
    ),
}
_MOST_NOTES_ON_PRIORS = 2
_MOST_NOTES_ON_RUNS = 3
_REFERENCES = {
    "Bradbury et al., 2018": (
        "Bradbury, J., Frostig, R., Hawkins, P., Johnson, M. J., Leary, C., Maclaurin, D., Necula, "
        "G., Paszke, A., VanderPlas, J., Wanderman-Milne, S., & Zhang, Q. (2018). JAX: Composable "
        "transformations of Python+NumPy programs [Computer software]."
    ),
    "Dempster et al., 1977": (
        "Dempster, A. P., Laird, N. M., & Rubin, D. B. (1977). Maximum likelihood from incomplete "
        "data via the EM algorithm. Journal of the Royal Statistical Society B, 39(1), 1–38."
    ),
    "Hoffman & Gelman, 2014": (
        "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn Sampler: Adaptively setting path "
        "lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research, 15, 1593–1623."
    ),
    "Lages, 2024": (
        "Lages, M. (2024). A hierarchical signal detection model with unequal variance for binary "
        "responses. Psychonomic Bulletin & Review. doi:10.3758/s13423-024-02504-5"
    ),
    "Parsons, 2020": (
        "Parsons, O. E. (2020). A Gaussian mixture model approach to classifying response types. "
        "In N. Bouguila & W. Fan (Eds.), Mixture models and applications. Springer."
    ),
    "Phan et al., 2019": (
        "Phan, D., Pradhan, N., & Jankowiak, M. (2019). Composable effects for flexible and "
        "accelerated probabilistic programming in NumPyro. arXiv:1912.11554."
    ),
    "Prerau et al., 2009": (
        "Prerau, M. J., Smith, A. C., Eden, U. T., Kubota, Y., Yanike, M., Suzuki, W., Graybiel, "
        "A. M., & Brown, E. N. (2009). Characterizing learning by simultaneous analysis of "
        "continuous and binary measures of performance. Journal of Neurophysiology, 102(5), "
        "3060–3072."
    ),
    "Ratcliff & Tuerlinckx, 2002": (
        "Ratcliff, R., & Tuerlinckx, F. (2002). Estimating parameters of the diffusion model: "
        "Approaches to dealing with contaminant reaction times and parameter variability. "
        "Psychonomic Bulletin & Review, 9(3), 438–481."
    ),
    "Tierney & Kadane, 1986": (
        "Tierney, L., & Kadane, J. B. (1986). Accurate approximations for posterior moments and "
        "marginal densities. Journal of the American Statistical Association, 81(393), 82–86."
    ),
    "Tillman et al., 2020": (
        "Tillman, G., Van Zandt, T., & Logan, G. D. (2020). Sequential sampling models without "
        "random between-trial variability: The racing diffusion model of speeded decision making. "
        "Psychonomic Bulletin & Review, 27(5), 911–936."
    ),
    "Vehtari et al., 2021": (
        "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). "
        "Rank-normalization, folding, and localization: An improved R-hat for assessing "
        "convergence of MCMC. Bayesian Analysis, 16(2), 667–718."
    ),
    "Venzon & Moolgavkar, 1988": (
        "Venzon, D. J., & Moolgavkar, S. H. (1988). A method for computing profile-likelihood-"
        "based confidence intervals. Applied Statistics, 37(1), 87–94."
    ),
}


def references(paragraph: str, model: Any) -> list[str]:
    known = {**_REFERENCES, **model.likelihood.references}
    return sorted(work for citation, work in known.items() if citation in paragraph)


def on_formulas(formulas: Sequence[Formula], scales: str) -> list[str]:
    """`scales` says where effects add."""
    stated = [str(formula) for formula in formulas if formula.variables or formula.groups]
    if not stated:
        return []
    text = (
        f"In lme4's notation, the parameters followed {'; '.join(stated)}, with effects adding "
        f"{scales}."
    )
    if any(formula.groups for formula in formulas):
        text += " Effects of people and items were normal about the population's values."
    return [text]


def scale_of(parameter: LinkedParameter) -> str:
    """Where its effects add: `v`, `log k`, or `logit((ndt - 0.1) / 0.3)`."""
    link = parameter.link
    if link == IDENTITY or link.floor != 0:
        return link.applied_to(parameter.name)
    return f"{link.name} {parameter.name}"


def on_limits(relinked: Iterable[LinkedParameter]) -> list[str]:
    """The ranges of parameters whose links the user chose."""
    ranges = []
    for parameter in relinked:
        limits = parameter.range
        if limits.bounded:
            ranges.append(f"{parameter.name} between {limits.floor:g} and {limits.ceiling:g}")
        elif limits != IDENTITY:
            ranges.append(f"{parameter.name} at or above {limits.floor:g}")
    return [f"We kept {listing(ranges, most=len(ranges), quoted=False)}."] if ranges else []


def on_ties(model: Model) -> list[str]:
    return [f"On the link scale, we constrained {described_ties(model)}."] if model.tied else []


def described_ties(model: Model) -> str:
    """With group effects, it says of each tie whether it holds for every person."""
    texts = []
    for name, text in zip(model.tied, ties.each_described(model.tied), strict=True):
        if model.groupings:
            text += " (in every person)" if name in model.leaders else " (in the population)"
        texts.append(text)
    return listing(texts, most=len(texts), quoted=False)


def on_people(subject: Sequence[str], varied: Sequence[str], correlate: str) -> list[str]:
    if not subject:
        return []
    return [
        f"The parameters {listing(varied, most=len(varied), quoted=False)}, and each of their "
        "effects that changed within a person, varied normally between people "
        f"({listing(subject, quoted=False)}) on the link scale, unless a formula says otherwise. "
        f"These effects were {CORRELATE[correlate]}."
    ]


def widens_comparisons(estimates: Sequence[Estimate]) -> bool:
    """Between `by` groups, or within one."""
    has_groups = len(estimates) > 1
    return any(x.draws.scatter and (has_groups or x.problem.compares_people) for x in estimates)


def on_scatter(estimates: Sequence[Estimate]) -> list[str]:
    if not widens_comparisons(estimates):
        return []
    return [
        "Where people were compared, an interval was widened by the ratio of its sandwich standard "
        "error (with people as clusters, and corrected for small groups) to its model-based one, "
        "if that exceeded 1 and no formula stated the parameter's effects."
    ]


def on_fixed(fixed: Mapping[str, float], spoken_of: Sequence[str] = ()) -> list[str]:
    held = [f"{name} at {value:g}" for name, value in fixed.items() if name not in spoken_of]
    if not held:
        return []
    return [f"We fixed {listing(held, most=len(held), quoted=False)}."]


def on_contaminants(share: float | str, how: str) -> list[str]:
    if share == 0:
        return []
    amount = "An estimated share" if share == "estimate" else f"A fixed share of {share:g}"
    return [
        f"{amount} of trials was taken to be contaminants (cf. Ratcliff & Tuerlinckx, 2002), {how}."
    ]


def on_rows(extent: str, groups: int, by: Sequence[str], notes: Sequence[str]) -> list[str]:
    fitted = f"The model was fitted to {extent}"
    if by:
        fitted += f", separately for each {listing(by, quoted=False)} ({count(groups, 'fit')})"
    sentences = [f"{fitted}."]
    sentences += [f"Trials were pooled {x[1]}." for x in map(POOLED.fullmatch, notes) if x]
    if left_out := _left_out(notes):
        sentences.append(f"We left out {'; '.join(left_out)}.")
    return sentences


def _left_out(notes: Sequence[str]) -> list[str]:
    """How many rows of data were left out, and why, from the notes."""
    phrases = []
    for match in map(LEFT_OUT.fullmatch, notes):
        if match and not re.search("nothing in them|the header|the table", match[3]):
            reason, _, _ = match[3].partition(" (give")
            phrases.append(f"{match[1]} {match[2]} {reason}")
    return phrases


def on_priors(notes: Sequence[str]) -> list[str]:
    """The notes hold the priors' numbers, which may come from the data."""
    stated = []
    for note in notes:
        if match := re.search(r"\bPriors\b.*|.*penalised by (the|a weak) prior.*", note):
            text = match[0].removesuffix(" The log likelihood leaves the prior out.")
            stated.append(text.replace("The estimates and intervals are", "The likelihood was"))
    if len(stated) > _MOST_NOTES_ON_PRIORS:
        return ["Priors were scaled to each fit's data (see the notes)."]
    return stated


def on_sampler(checks: Mapping[str, str], notes: Sequence[str]) -> list[str]:
    on_runs = [note for note in notes if note.startswith("NUTS kept")]
    divergent = checks["Divergent draws"]
    diverged = "No draw diverged." if divergent == "0" else f"Of the draws, {divergent} diverged."
    return [
        *on_runs[:_MOST_NOTES_ON_RUNS],
        f"Over the reported parameters, the highest rank-normalised R-hat (Vehtari et al., 2021) "
        f"was {checks['Highest R-hat']} and the lowest bulk effective sample size "
        f"{checks['Lowest effective sample size']}. {diverged}",
    ]


def on_outcome(converged: pd.Series, versions: Mapping[str, str], seed: int) -> list[str]:
    sentences = []
    if failed := int((~converged).sum()):
        which = f"{failed:,} of the {len(converged):,} fits" if len(converged) > 1 else "The fit"
        sentences.append(f"{which} did NOT pass the convergence checks.")
    sentences.append(
        f"We used jaxbeh {versions['jaxbeh']} with JAX {versions['jax']} (Bradbury et al., 2018) "
        f"and seed {seed}."
    )
    return sentences

"""Models whose evidence is known in closed form or by quadrature, from SciPy alone."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats
from scipy.special import log_ndtr, logsumexp

import jaxbeh as jb
from benchmarks.normal_likelihood import NORMAL

PRIOR_SD = 2.0  # Of `mu`, in `NORMAL`.
KNOWN_SIGMA = {"sigma": 1.0}


class Case(NamedTuple):
    model: Any
    data: pd.DataFrame
    log_evidence: float


def midpoints(low, high, count):
    """With the log of the width of each one's interval."""
    width = (high - low) / count
    return low + width * (np.arange(count) + 0.5), np.log(width)


def quantiles(distribution, count):
    """Points of equal prior mass."""
    return distribution.ppf(midpoints(0, 1, count)[0])


def half_t_quantiles(scale, count):
    return stats.t.ppf(0.5 + midpoints(0, 0.5, count)[0], 3, scale=scale)


def log_mean(log_values):
    return logsumexp(log_values) - np.log(np.size(log_values))


def same(column):
    """Which pairs of rows share their value."""
    return np.equal.outer(*[column.to_numpy()] * 2)


def normal_log_density(y, covariance):
    """About a mean of 0, for each of a stack of covariances."""
    squares = np.linalg.solve(covariance, y) @ y
    return -(squares + np.linalg.slogdet(covariance)[1] + len(y) * np.log(2 * np.pi)) / 2


def study(people, trials, sd=0.6):
    """Each person meets each item once, in conditions a and b by turns."""
    generator = np.random.default_rng(1)
    rows = itertools.product(range(people), range(trials))
    data = pd.DataFrame(rows, columns=["person", "item"])
    is_second = data["item"] % 2
    effects = generator.normal(0, sd, (people, 2))[data["person"], is_second]
    y = 0.5 + 0.4 * is_second + effects + generator.normal(size=len(data))
    return data.assign(condition=np.array(["a", "b"])[is_second], y=y)


def conjugate():
    """A mean in each of two conditions, with a known SD."""
    data = study(1, 40)
    covariance = np.eye(len(data)) + PRIOR_SD**2 * same(data["condition"])
    model = jb.Custom(NORMAL, "mu ~ condition", fixed=KNOWN_SIGMA)
    return Case(model, data, normal_log_density(data["y"].to_numpy(), covariance))


def unknown_sd():
    """Six trials leave it skewed. Its prior reaches below 0, and so must be normalised again."""
    data = study(1, 6)
    sigma = quantiles(stats.truncnorm(-0.5, np.inf, 0.5, 1.0), 2000)[:, None, None]
    covariance = sigma**2 * np.eye(len(data)) + PRIOR_SD**2
    model = jb.Custom(NORMAL, priors={"sigma": dist.Normal(0.5, 1.0)})
    return Case(model, data, log_mean(normal_log_density(data["y"].to_numpy(), covariance)))


def log_evidence_of_people(data):
    """For `people`, whose SD has a half-t prior with a scale of 1."""
    sd = half_t_quantiles(1.0, 200)[:, None, None]
    covariance = np.eye(len(data)) + PRIOR_SD**2 + sd**2 * same(data["person"])
    return log_mean(normal_log_density(data["y"].to_numpy(), covariance))


def people(sd=0.8):
    data = study(12, 5, sd)
    model = jb.Custom(NORMAL, "mu ~ (1 | person)", fixed=KNOWN_SIGMA)
    return Case(model, data, log_evidence_of_people(data))


def people_alike():
    """Their SD is near its bound."""
    return people(sd=0.0)


def correlated_effects():
    """Under LKJ(2), a correlation is a Beta(2, 2) that is stretched to run from -1 to 1."""
    data = study(8, 4, sd=1.0)
    sds = half_t_quantiles(1.0, 40)
    correlations = quantiles(stats.beta(2, 2, -1, 2), 16)
    is_first = (data["condition"] == "a").to_numpy()
    same_condition = same(data["condition"])
    log_densities = []
    for of_first, of_second in itertools.product(sds, sds):
        sd = np.where(is_first, of_first, of_second)
        between = np.outer(sd, sd) * np.where(same_condition, 1, correlations[:, None, None])
        covariance = (
            np.eye(len(data)) + PRIOR_SD**2 * same_condition + between * same(data["person"])
        )
        log_densities.append(normal_log_density(data["y"].to_numpy(), covariance))
    model = jb.Custom(NORMAL, "mu ~ condition + (0 + condition | person)", fixed=KNOWN_SIGMA)
    return Case(model, data, log_mean(log_densities))


def people_and_items():
    data = study(8, 6)
    sds = half_t_quantiles(1.0, 80)
    of_items = np.eye(len(data)) + PRIOR_SD**2 + sds[:, None, None] ** 2 * same(data["item"])
    y = data["y"].to_numpy()
    log_densities = [normal_log_density(y, of_items + sd**2 * same(data["person"])) for sd in sds]
    model = jb.Custom(NORMAL, "mu ~ (1 | person) + (1 | item)", fixed=KNOWN_SIGMA)
    return Case(model, data, log_mean(log_densities))


def detection():
    """A few answers from each person, so that their own posteriors are far from normal."""
    generator = np.random.default_rng(2)
    trials = 8
    true_d = generator.normal(1.8, 0.8, 12)
    hits, false_alarms = generator.binomial(trials, stats.norm.cdf([true_d / 2, -true_d / 2]))
    data = pd.DataFrame({"hits": hits, "false_alarms": false_alarms})
    data = data.assign(subject=range(len(data)), n_signal=trials, n_noise=trials)

    mu_d, log_width = midpoints(-2, 6, 100)
    noise, log_step = midpoints(-7, 7, 140)
    d = mu_d[:, None, None] + half_t_quantiles(1.0, 100)[:, None] * noise
    each = [
        logsumexp(
            right * log_ndtr(d / 2) + (2 * trials - right) * log_ndtr(-d / 2) - noise**2 / 2, 2
        )
        for right in hits + trials - false_alarms
    ]
    log_likelihood = np.sum(each, 0) + len(data) * (log_step - np.log(2 * np.pi) / 2)
    orders = stats.binom.logpmf([hits, false_alarms], trials, 0.5) + trials * np.log(2)
    by_sd = logsumexp(log_likelihood.T + stats.norm.logpdf(mu_d, 0, 3) + log_width, 1)
    model = jb.SDT(variance="equal", fixed={"mu_c": 0, "sigma_c": 0})
    return Case(model, data, log_mean(by_sd) + orders.sum())


def lognormal_times():
    """The sampler's priors are centred on these slow times, and those of the evidence are not."""
    rt = 0.2 + np.random.default_rng(3).lognormal(0.2, 0.4, 30)
    mu, log_width = midpoints(-1.5, 2, 300)
    log_sigma, log_step = midpoints(-3, 1, 300)
    log_likelihood = stats.lognorm.logpdf(
        rt[:, None, None], np.exp(log_sigma), 0.2, np.exp(mu)[:, None]
    ).sum(0)
    log_prior = stats.norm.logpdf(mu, -0.92)[:, None] + stats.norm.logpdf(log_sigma, -0.7)
    model = jb.Times(family="lognormal", contaminant=0, truncation=None, fixed={"ndt": 0.2})
    exact = logsumexp(log_likelihood + log_prior) + log_width + log_step
    return Case(model, pd.DataFrame({"rt": rt}), exact)


def mixture():
    """Two means have the same prior, and are in order. So their joint prior is twice as high."""
    generator = np.random.default_rng(4)
    rt = generator.normal(np.repeat([0.4, 0.7], [15, 25]), 0.08)
    log_mean_time, log_width = midpoints(np.log(0.2), np.log(1.2), 150)
    densities = stats.norm.pdf(rt, np.exp(log_mean_time)[:, None], 0.08)
    log_prior = stats.norm.logpdf(log_mean_time, -0.5) + log_width
    fast, slow = np.triu_indices(len(log_mean_time), 1)
    by_weight = [
        logsumexp(
            np.log(weight * densities[fast] + (1 - weight) * densities[slow]).sum(1)
            + log_prior[fast]
            + log_prior[slow]
        )
        for weight in quantiles(stats.beta(2, 2), 60)
    ]
    model = jb.Mixture(contaminant=0, truncation=None, fixed={"sd[1]": 0.08, "sd[2]": 0.08})
    return Case(model, pd.DataFrame({"rt": rt}), log_mean(by_weight) + np.log(2))


# Each with the methods that can fit it.
CASES = {
    conjugate: ("nuts",),
    unknown_sd: ("nuts",),
    lognormal_times: ("nuts",),
    mixture: ("nuts",),
    people: ("nuts", "laplace"),
    people_alike: ("nuts", "laplace"),
    correlated_effects: ("nuts", "laplace"),
    detection: ("nuts", "laplace"),
    people_and_items: ("nuts",),
}

"""The choice of engine. Those that need NumPyro load only when used, since it is slow to import."""

from typing import TYPE_CHECKING

from jaxbeh.results.request import Request
from jaxbeh.trialwise.bound import Bound, Estimated
from jaxbeh.trialwise.maximising import maximise

if TYPE_CHECKING:
    from jaxbeh.inference.nuts.sampler import Posterior
    from jaxbeh.trialwise.study import Study


def estimate(bound: Bound, request: Request) -> Estimated:
    if request.method == "mle":
        return maximise(bound)
    from jaxbeh.trialwise.sampling import sample

    return sample(bound, request.seed, request.sampling)


def posterior(bound: "Bound | Study") -> "Posterior":
    from jaxbeh.trialwise import hierarchical, sampling

    if isinstance(bound, Bound):
        bound.usable()
        return sampling.posterior(bound, 0)
    return hierarchical.posterior(bound)

"""A race with seven effects per person: Laplace and NUTS beside plain NumPyro, and at scale."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

import jaxbeh as jb
from benchmarks import study, textbook_rdm, timing
from jaxbeh.inference.nuts.convergence import mixing


def program(person, emphasis, right, rt):
    mean = numpyro.sample("mean", dist.Normal(study.SEVEN["centre"].to_numpy(), 1))
    sd = numpyro.sample("sd", dist.HalfNormal(0.5).expand([7]))
    # Centred effects suit hundreds of trials each.
    own = jnp.exp(numpyro.sample("own", dist.Normal(mean, sd).expand([person.max() + 1, 7])))[
        person
    ]
    k = jnp.take_along_axis(own, 2 + emphasis[:, None], axis=1)
    each = textbook_rdm.rdm_log_prob(rt, 1 - right, own[:, :2], own[:, 5:6], k, own[:, 6])
    numpyro.factor("trials", each.sum())


def plain(path, iterations):
    """One chain, started at the reference posterior's means."""
    jax.config.update("jax_enable_x64", True)
    data, means = pd.read_csv(path), study.SEVEN["mean"].to_numpy()
    codes = [pd.factorize(data[name], sort=True)[0] for name in ("subject", "E")]
    own = np.tile([*means[:6], np.log(0.2)], (codes[0].max() + 1, 1))
    start = numpyro.infer.init_to_value(values={"mean": means, "sd": np.full(7, 0.3), "own": own})
    kernel = numpyro.infer.NUTS(program, init_strategy=start)
    mcmc = numpyro.infer.MCMC(
        kernel, num_warmup=iterations, num_samples=iterations, progress_bar=False
    )

    def run():
        columns = *codes, (data["R"] == data["S"]).to_numpy(int), data["rt"].to_numpy()
        mcmc.run(jax.random.key(0), *columns, extra_fields=["num_steps"])
        return np.hstack([mcmc.get_samples()[name] for name in ("mean", "sd")])

    draws, (_, cpu) = timing.timed(run)
    steps = float(mcmc.get_extra_fields()["num_steps"].mean())
    return cpu, mixing(draws[None]).bulk.min(), steps


def ours(path, method):
    """The seconds with compiling and without."""
    runs = [timing.timed(lambda: jb.fit(study.seven_effects(), path, method=method)) for _ in "ab"]
    (fit, first), (_, second) = runs
    assert fit.converged
    return (*first, *second), fit.summary(), study.distance_from_reference(fit).max()


def at_scale(people, runs):
    model, data = study.population(people, 1000)
    made = [timing.timed(lambda: jb.fit(model, data, method="laplace")) for _ in range(runs)]
    assert made[0][0].converged
    return [round(seconds[0], 1) for _, seconds in made], timing.peak_gigabytes()


def short_run(people):
    """The seconds of a compiled run of fixed length."""
    model, data = study.population(people, 200)
    jb.fit(model, data, chains=2, warmup=20, draws=8)
    return timing.timed(lambda: jb.fit(model, data, chains=2, warmup=150, draws=150))[1][0]


def afresh(job, *arguments):
    """In a new process, so that nothing is compiled yet."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="forstmann.csv; without it, only the scaling is timed")
    parser.add_argument(
        "--iterations", type=int, default=400, help="of the peer's warm-up, and as many draws"
    )
    arguments = parser.parse_args()
    if arguments.data:
        found = {method: afresh(ours, arguments.data, method) for method in ("laplace", "nuts")}
        for method, (seconds, _, distance) in found.items():
            said = "{:.1f} s, CPU {:.1f} s; compiled {:.1f} s, CPU {:.1f} s".format(*seconds)
            print(f"{method}: {said}; distance {distance:.2f}", flush=True)
        ((_, cpu, _, compiled), sampled, _), laplace = found["nuts"], found["laplace"][1]
        gap = ((laplace["estimate"] - sampled["estimate"]).abs() / sampled["se"]).max()
        rate = sampled["ess"].min() / cpu
        print(
            f"Laplace within {gap:.2f} SDs; R-hat {sampled['r_hat'].max():.3f}; {rate:.1f} ESS/s",
            flush=True,
        )
        theirs, size, steps = afresh(plain, arguments.data, arguments.iterations)
        ratio = rate * theirs / size
        print(f"Peer: {theirs:.0f} s, ESS {size:.0f}, {steps:.0f} steps")
        print(f"Ratio {ratio:.0f} with compiling, and {ratio * cpu / compiled:.0f} without ours")
    else:
        for people, runs in (100, 2), (1000, 1):
            seconds, peak = afresh(at_scale, people, runs)
            print(
                f"{people} people: {', then '.join(map(str, seconds))} s, {peak:.1f} GB", flush=True
            )
        few, many = (afresh(short_run, people) for people in (20, 200))
        print(f"NUTS, 2 chains of 300 iterations: {few:.1f} s for 20 people, {many:.1f} s for 200")

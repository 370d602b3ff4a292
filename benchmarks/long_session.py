"""Memory over many fits in one process, each of which needs programs of its own."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import jaxbeh as jb


def normal_with_sd(sd):
    """The cheapest of likelihoods."""
    return jb.Likelihood(
        lambda y, mu: -0.5 * ((y - mu) / sd) ** 2 - jnp.log(sd), "y", {"mu": dist.Normal(0, 10)}
    )


def redefined(count):
    """The same function again and again, as when a notebook's cell is run."""
    return ((normal_with_sd(1.0), 50) for _ in range(count))


def changed(count):
    """A different function each time, so that every fit compiles."""
    return ((normal_with_sd(1 + fit / 1000), 50) for fit in range(count))


def resized(count):
    likelihood = normal_with_sd(1.0)
    return ((likelihood, 20 + 37 * fit) for fit in range(count))


def memory():
    """Linux's count of memory maps, which is fatal at 65,530, and the resident megabytes."""
    maps = len(Path("/proc/self/maps").read_text().splitlines())
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return maps, pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def run(session, count):
    generator = np.random.default_rng(0)
    for fit, (likelihood, trials) in enumerate(session(count), 1):
        data = pd.DataFrame({"y": generator.normal(1, 1, trials)})
        result = jb.fit(jb.Custom(likelihood), data)
        assert abs(result.cells()["estimate"].iloc[0] - data["y"].mean()) < 1e-3
        if fit == 1 or fit % max(count // 10, 1) == 0:
            maps, megabytes = memory()
            seconds = time.process_time()
            print(f"{fit:5} fits: {maps:6,} maps, {megabytes:5.0f} MB, {seconds:4.0f} CPU s")


if __name__ == "__main__":
    sessions = {session.__name__: session for session in (redefined, changed, resized)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("session", choices=sessions)
    parser.add_argument("--fits", type=int, default=1000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jax.config.update("jax_enable_compilation_cache", True)
        jax.config.update("jax_compilation_cache_dir", folder)
        run(sessions[arguments.session], arguments.fits)

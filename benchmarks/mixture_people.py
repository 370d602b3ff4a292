"""A whole fit of many people's mixtures: its CPU time, and how far compression moves its limits."""

import argparse
from functools import partial

import numpy as np

import jaxbeh as jb
from benchmarks import mixture_study, timing


def studies(people):
    generator = np.random.default_rng(0)
    yield "The chapter's, 200 trials", mixture_study.chapter(generator, (people, 200))
    times = mixture_study.with_strays(generator, mixture_study.chapter(generator, (people, 600)))
    yield "With contaminants, 600 trials in milliseconds", times.round(3)
    yield "Only skewed, 250 trials", mixture_study.SKEWED["ex-Gaussian"](generator, (people, 250))


def shifts(fit, uncompressed):
    """Each group's greatest difference in an estimate or limit, in standard errors."""
    ours, theirs = fit.summary(), uncompressed.summary()
    columns = ["estimate", "lower", "upper"]
    differences = (ours[columns] - theirs[columns]).abs().max(axis=1) / theirs["se"]
    return differences.groupby(theirs["subject"]).max()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=500)
    for name, times in studies(parser.parse_args().people):
        job = partial(jb.fit, jb.Mixture(), mixture_study.table(times), by="subject")
        _, (_, first) = timing.timed(job)
        fit, (_, again) = timing.timed(job)
        uncompressed, (_, plain) = timing.timed(partial(job, compress=False))
        moved = shifts(fit, uncompressed)
        print(
            f"{name}: {again:.1f} CPU s ({first:.1f} s the first time, {plain:.1f} s with "
            f"compress=False). The median person moves by {moved.median():.3f} standard errors, "
            f"and {(moved > 0.02).sum()} of {len(moved)} by over 0.02"
        )

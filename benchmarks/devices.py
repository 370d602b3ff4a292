"""Each model's fit on an accelerator, checked against one CPU core's and timed beside it.

The status is 1 if they disagree or a fit fails, and 2 if the time ran out before a check.
"""

import argparse
import contextlib
import multiprocessing
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import AsyncResult, Pool
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

import jaxbeh as jb
from jaxbeh.catalogue import MODELS
from jaxbeh.inference import progress
from jaxbeh.inference.threads import cores
from jaxbeh.numerics import devices
from jaxbeh.programs import calling
from jaxbeh.workflow.examples import simulate_example

ONE_FIT, STUDY, RECOVERIES = KINDS = ("one fit", "study", "recoveries")
VALUES = ["estimate", "lower", "upper"]
TOLERANCE = 0.1  # In standard errors.
MONTE_CARLO_ERRORS = 4.5  # By which two samplers may differ besides.
LEAST_ESS = 100  # A sampler that mixes worse is allowed no more error for it.
UNSTABLE = (
    0.01  # The share of values that may differ more. Rounding can move a flat profile's limit.
)
BLOCK = 250  # Of recoveries, as `jb.recover` makes them.
# Shares of the time by which first runs, and then timed fits, must end. The rest is for recoveries.
COMPILED_BY = 0.6
FITTED_BY = 0.85


class Job(NamedTuple):
    model: str
    kind: str
    people: int  # Of a study.
    trials: int  # Each of theirs.
    repeats: int


class Run(NamedTuple):
    table: pd.DataFrame
    seconds: float
    calls: int  # Of compiled programs.
    repeats: int = 0


# In a worker. Each job has two: one on a CPU core, and one on the accelerator.


def pin(core: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        allowed = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {allowed[-1 - core % len(allowed)]})


def simulate(job: Job) -> pd.DataFrame:
    """On the CPU, so that both sides fit the same trials."""
    return simulate_example(MODELS[job.model], *formulas(job), **sizes(job)).data


def formulas(job: Job) -> list[str]:
    example = MODELS[job.model].example
    needs_effects = job.kind == STUDY and example.people == 1
    return [f"{example.varied} ~ (1 | subject)"] if needs_effects else []


def sizes(job: Job) -> dict[str, Any]:
    return {"people": job.people, "trials": job.trials} if job.kind == STUDY else {}


@contextlib.contextmanager
def counting_calls() -> Iterator[Counter[str]]:
    counts: Counter[str] = Counter()
    call = calling._Program.__call__

    def counted(program: Any, arrays: Sequence[Any]) -> Any:
        counts[program._signature.function.__name__] += 1
        return call(program, arrays)

    with mock.patch.object(calling._Program, "__call__", counted):
        yield counts


def run(job: Job, data: pd.DataFrame, way: devices.Batching, until: float) -> Run:
    entry = MODELS[job.model]
    model = entry.load()(*formulas(job), **entry.example_options)
    # With its length given, a sampler never repeats a run, so both sides do the same work.
    options = {"draws": 1000} if model.methods[0] == "nuts" else {}
    progress.QUIET_SECONDS = 3600
    repeats = 0
    with devices.batching(way), counting_calls() as calls:
        began = time.perf_counter()
        if job.kind == RECOVERIES:
            table, repeats = recover(job, model, data, until)
        else:
            fit = jb.fit(model, data, **options)
            table = fit.summary().assign(converged=fit.converged)
        return Run(table, time.perf_counter() - began, calls.total(), repeats)


def recover(job: Job, model: Any, data: pd.DataFrame, until: float) -> tuple[pd.DataFrame, int]:
    """One block, and as many more as will end before the time `until`."""
    example = MODELS[job.model].example
    true = {name: value for name, value in example.true.items() if name not in model.fixed}
    design = data[list(dict.fromkeys(["subject", "trial", *example.design]))]
    blocks = np.array_split(np.arange(job.repeats), -(-job.repeats // BLOCK))
    tables = []
    done = 0
    for seed, block in enumerate(blocks):
        began = time.time()
        recovery = jb.recover(model, true, design, repeats=len(block), method="mle", seed=seed)
        tables.append(recovery.repeats())
        done += len(block)
        if time.time() + 2 * (time.time() - began) > until:
            break
    return pd.concat(tables, ignore_index=True), done


# In the parent, which starts no device.


def gaps(cpu: pd.DataFrame, other: pd.DataFrame) -> np.ndarray:
    """How far apart each row's estimates and limits are at most, as a share of what is allowed."""
    if list(cpu["parameter"]) != list(other["parameter"]):
        return np.array([np.inf])
    ours = cpu[VALUES].to_numpy(float)
    theirs = other[VALUES].to_numpy(float)
    allowed = np.full(ours.shape, TOLERANCE)
    ended_alike = cpu["converged"].to_numpy() == other["converged"].to_numpy()
    if "ess" in cpu:
        ended_alike[:] = True  # One divergence, which is chance, decides that.
        variance = np.nan_to_num(sum(1 / x["ess"].clip(lower=LEAST_ESS) for x in (cpu, other)))
        # A normal's 2.5% point has 2.7 times the Monte Carlo error of its mean.
        allowed += MONTE_CARLO_ERRORS * np.outer(np.sqrt(variance), [1, 2.7, 2.7])
    with np.errstate(invalid="ignore", divide="ignore"):
        # The far limit of a skewed interval is judged by its own distance from the estimate.
        se = np.maximum((ours[:, 2:] - ours[:, 1:2]) / 2, np.abs(ours - ours[:, :1])) / 1.96
        se = np.where(np.isfinite(se) & (se > 0), se, np.maximum(np.abs(ours[:, :1]), 1e-3) / 10)
        shares = np.abs(ours - theirs) / se / allowed
    is_same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    shares = np.where(is_same, 0, np.where(np.isnan(shares), np.inf, shares)).max(1)
    return np.where(ended_alike, shares, np.inf)


class Worker:
    """A process that runs one job twice: to compile it, and to time it."""

    def __init__(self, job: Job, way: devices.Batching, *, is_on_cpu: bool) -> None:
        self.job = job
        self.way = way
        self.runs: list[Run] = []
        self.error = ""
        # Workers share the accelerator, so none may claim its memory in advance.
        settings = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        if is_on_cpu:
            settings["JAX_PLATFORMS"] = "cpu"
        with mock.patch.dict(os.environ, settings):
            self._pool: Pool | None = multiprocessing.get_context("spawn").Pool(1)
        self._pending: AsyncResult[Any] | None = None

    def start(self, function: Callable[..., Any], *arguments: Any) -> None:
        if self._pool:
            self._pending = self._pool.apply_async(function, arguments)

    def result(self, deadline: float) -> Any:
        """None, if it fails or is late. The worker then does nothing more."""
        if not (self._pool and self._pending):
            return None
        try:
            return self._pending.get(max(0, deadline - time.time()))
        except multiprocessing.TimeoutError:
            pass
        except Exception as error:
            self.error = f"{type(error).__name__}: {error}"
        self.stop()
        return None

    def start_run(self, data: pd.DataFrame, until: float) -> None:
        self.start(run, self.job, data, self.way, until)

    def end_run(self, deadline: float) -> None:
        if (ended := self.result(deadline)) is not None:
            self.runs.append(ended)

    def stop(self) -> None:
        if self._pool:
            self._pool.terminate()
            self._pool = None

    @property
    def seconds(self) -> float:
        """Of the timed run. Recoveries that were cut short are scaled to the whole job."""
        if len(self.runs) < 2:
            return np.nan
        timed = self.runs[1]
        return timed.seconds * (self.job.repeats / timed.repeats if timed.repeats else 1)


def run_together(pairs: Sequence[tuple[Worker, Worker]], end: float) -> None:
    """All compile at once. Then each has the accelerator to itself, while the cores work on."""
    now = time.time()
    compiled_by = now + COMPILED_BY * (end - now)
    fitted_by = now + FITTED_BY * (end - now)
    for core, (cpu, _) in enumerate(pairs):
        cpu.start(pin, core)
        cpu.start(simulate, cpu.job)
    data = [cpu.result(compiled_by) for cpu, _ in pairs]
    ready = [(*pair, x) for pair, x in zip(pairs, data, strict=True) if x is not None]
    for cpu, accelerator, trials in ready:
        cpu.start_run(trials, until=0)
        accelerator.start_run(trials, until=0)
    for cpu, accelerator, _ in ready:
        cpu.end_run(compiled_by)
        accelerator.end_run(compiled_by)
    for cpu, _, trials in ready:
        cpu.start_run(trials, until=end)
    for i, (_, accelerator, trials) in enumerate(
        ready
    ):  # Recoveries come last, and share the rest.
        accelerator.start_run(trials, until=time.time() + (end - time.time()) / (len(ready) - i))
        accelerator.end_run(end if accelerator.job.kind == RECOVERIES else fitted_by)
    for cpu, _, _ in ready:
        cpu.end_run(end)


def report(cpu: Worker, accelerator: Worker) -> int:
    """Print a job's line, and return its status."""
    job = cpu.job
    title = f"{job.model}, {job.kind}"
    if job.kind == RECOVERIES:
        title = f"{job.model}, {job.repeats:,} recoveries"
    if error := cpu.error or accelerator.error:
        print(f"{title:30}FAILED on the {'CPU' if cpu.error else 'accelerator'}: {error}")
        return 1
    if not (cpu.runs and accelerator.runs):
        print(f"{title:30}NOT CHECKED: out of time on the {'accelerator' if cpu.runs else 'CPU'}")
        return 2
    ours = cpu.runs[-1]
    theirs = accelerator.runs[-1]
    rows = min(len(ours.table), len(theirs.table)) if job.kind == RECOVERIES else None
    shares = gaps(ours.table[:rows], theirs.table[:rows])
    beyond = int((shares > 1).sum())
    agrees = beyond <= UNSTABLE * len(shares)
    verdict = "agree" if agrees else "DISAGREE"
    if beyond:
        verdict += f", with {beyond} of {len(shares):,} values apart"
    for side, worker in {"CPU": cpu, "accelerator": accelerator}.items():
        if len(worker.runs) < 2:
            verdict += f"; no time left to time the {side}"
        elif 0 < worker.runs[1].repeats < job.repeats:
            verdict += f"; the {side}'s time is scaled from {worker.runs[1].repeats:,}"
    firsts = f"{cpu.runs[0].seconds:9.1f}{accelerator.runs[0].seconds:9.1f}"
    timed = f"{cpu.seconds:9.2f}{accelerator.seconds:9.2f}{cpu.seconds / accelerator.seconds:8.2f}"
    print(f"{title:30}{firsts}{timed}{theirs.calls:7}{shares.max():7.2f}  {verdict}", flush=True)
    return 0 if agrees else 1


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    models: dict[str, Any] = {"nargs": "*", "choices": list(MODELS), "metavar": "MODEL"}
    parser.add_argument("--models", default=list(MODELS), help="for one fit each", **models)
    parser.add_argument("--large", default=["RDM"], help="for a study and recoveries", **models)
    parser.add_argument("--people", type=int, default=20, help="of a study")
    parser.add_argument("--trials", type=int, default=800, help="of each person in a study")
    parser.add_argument("--repeats", type=int, default=10_000, help="of a recovery")
    parser.add_argument("--seconds", type=float, default=450, help="for the whole command")
    parser.add_argument(
        "--stand-in", action="store_true", help="run the accelerator's path on the CPU"
    )
    return parser.parse_args(arguments)


def in_worker(function: Callable[[], Any]) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function)


def machine() -> tuple[dict[str, Any], int]:
    return devices.describe(), cores(may_be_sharded=False)


def main(arguments: Sequence[str] | None = None) -> int:
    began = time.time()
    options = parse(arguments)
    computed, core_count = in_worker(machine)
    if computed["batching"] == "in turn" and not options.stand_in:
        sys.exit("JAX sees no accelerator. With --stand-in, the CPU runs an accelerator's path.")
    jobs = [
        Job(model, kind, options.people, options.trials, options.repeats)
        for kind in KINDS
        for model in (options.models if kind == ONE_FIT else options.large)
    ]
    device = "a stand-in CPU" if options.stand_in else computed["device"]
    print(
        f"One CPU core in turn, beside {device} in step. Times are elapsed seconds.\n"
        f"It ends within {options.seconds:g} s. Recoveries that would not are cut short, and their "
        "time is scaled.\nA first run includes compiling, and of recoveries it is one block.\n"
        "Calls are those to the device. The gap is the largest, as a share of what is allowed.\n\n"
        f"{'':30}{'first run':>18}{'once compiled':>18}\n"
        f"{'':30}{'CPU':>9}{'device':>9}{'CPU':>9}{'device':>9}{'ratio':>8}{'calls':>7}{'gap':>7}",
        flush=True,
    )
    statuses = set()
    at_once = max(1, 3 * core_count // 4)  # The other cores drive the accelerator.
    for first in range(0, len(jobs), at_once):
        pairs = [
            (Worker(x, "in turn", is_on_cpu=True), Worker(x, "in step", is_on_cpu=options.stand_in))
            for x in jobs[first : first + at_once]
        ]
        try:
            run_together(pairs, began + options.seconds)
        finally:
            for pair in pairs:
                for worker in pair:
                    worker.stop()
        statuses |= {report(*pair) for pair in pairs}
    print(f"\n{time.time() - began:.0f} s in all")
    return 1 if 1 in statuses else max(statuses, default=0)


if __name__ == "__main__":
    sys.exit(main())

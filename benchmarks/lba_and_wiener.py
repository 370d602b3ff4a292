"""The LBA's and the diffusions' densities beside those of R's rtdists, and of any hddm-wfpt."""

import importlib.util
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from benchmarks import kernel
from jaxbeh import race

TRIALS = 16_000
MODELS = {
    "lba": (race.lba_sample, race.lba_log_prob, (np.array([1, 2.5]), 0.5, 1.0, 0.2, 1.0)),
    "wiener": (race.wiener_sample, race.wiener_log_prob, (1.0, 1.5, 0.4, 0.2, 0.8)),
    "ddm": (race.ddm_sample, race.ddm_log_prob, (1.0, 1.5, 0.4, 0.2, 0.8, 0.3, 0.15)),
}


def rtdists(name, rt, choice):
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame({"rt": rt, "choice": choice}).to_csv(path := Path(folder) / "trials.csv")
        command = ["Rscript", Path(__file__).with_name("rtdists.R"), path, name]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, *values = map(float, printed.split())
    return seconds, np.array(values)


def hddm(rt, choice, v, a, z, ndt, sv, sz, st):
    """At the precision that HDDM asks of it by default."""
    from hddm_wfpt import wfpt

    signed = np.where(choice == 1, rt, -rt)
    precision = {"err": 1e-4, "n_st": 2, "n_sz": 2, "use_adaptive": 1, "simps_err": 1e-3}
    start = time.process_time()
    values = wfpt.pdf_array(signed, v, sv, a, z, sz, ndt + st / 2, st, logp=1, **precision)
    return time.process_time() - start, values


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    print(kernel.HEADER)
    for name, (sample, log_prob, parameters) in MODELS.items():
        choice, rt = map(np.asarray, sample(jax.random.key(0), *parameters, (TRIALS,)))
        arguments, ours = jax.device_put((rt, choice, *parameters)), jax.jit(log_prob)
        seconds, theirs = rtdists(name, rt, choice)
        kernel.beside(name, ours, arguments, lambda seconds=seconds: seconds, seconds)
        print(f"The largest difference is {np.abs(theirs - ours(*arguments)).max():.0e}.")
        if name == "ddm" and importlib.util.find_spec("hddm_wfpt"):
            peer = partial(hddm, rt, choice, *parameters)
            seconds, theirs = peer()
            kernel.beside("ddm, hddm-wfpt", ours, arguments, lambda peer=peer: peer()[0], seconds)
            print(f"The largest difference is {np.abs(theirs - ours(*arguments)).max():.0e}.")

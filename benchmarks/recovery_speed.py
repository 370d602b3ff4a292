"""500 recoveries of an 800-trial race, beside `by=` on as many groups of the same trials."""

import pandas as pd

import jaxbeh as jb
from benchmarks import study, timing

TRUE, REPEATS = {"v": [1.2, 3.5], "A": 0.5, "k": [1.0, 0.9, 0.6], "ndt": 0.25}, 500

if __name__ == "__main__":
    model, design = study.model(**study.PLAIN), study.design(1, 804)[:800].drop(columns="subject")
    data = jb.simulate(model, TRUE, pd.concat(design.assign(id=i) for i in range(REPEATS)))
    jobs = {
        "by": lambda: jb.fit(model, data, by="id"),
        "recover": lambda: jb.recover(model, TRUE, design, repeats=REPEATS),
    }
    for name, job in [*jobs.items()] * 2:
        result, (wall, cpu) = timing.timed(job)
        print(f"{name}: {1000 * cpu / REPEATS:.1f} CPU ms a fit, {wall:.1f} s in all", flush=True)
    print(result)

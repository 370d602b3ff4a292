"""How a default fit's time and memory grow with the trials, and with the groups."""

import time

import jax

import jaxbeh as jb
from benchmarks import study
from benchmarks.timing import peak_gigabytes

print(f"On {jax.devices()[0].device_kind}; `first` includes compiling, `second` does not")
print(" groups  trials each  first s  second s  µs per trial  peak GB")
for people, trials in [(19, 800), (500, 800), (1, 100_000), (1, 1_000_000)]:
    data, _ = study.simulate(people, trials, contaminant=0.01)
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        converged = jb.fit(study.model(**study.PLAIN), data, by="subject").converged
        seconds.append(time.perf_counter() - start)
    print(
        f"{people:>7,} {trials:>12,} {seconds[0]:>8.1f} {seconds[1]:>9.2f} "
        f"{seconds[1] / len(data) * 1e6:>13.1f} {peak_gigabytes():>8.2f}"
        + "  failed"
        * (not converged),
        flush=True,
    )

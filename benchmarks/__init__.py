"""Timings and calibration studies. Run each from the repository's root with `python -m`."""

import os

# On arrays this small, idle BLAS threads would only double SciPy's CPU time.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# A time "with compiling" must not profit from an earlier run, unless a cache is asked for.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ.setdefault("JAX_ENABLE_COMPILATION_CACHE", "false")

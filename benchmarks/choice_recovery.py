"""Whether the LBA's and the diffusion's parameters come back, with 2% strays."""

import jaxbeh as jb
from benchmarks import study

TRUE = {
    jb.LBA: {"v": [1.0, 3.0], "A": 0.8, "k": 0.6},
    jb.Wiener: {"v": 1.5, "a": 1.5, "z": 0.45, "sv": 1.0},
}

if __name__ == "__main__":
    design = study.design(1, 804)[:800].drop(columns="subject")
    for kind, true in TRUE.items():
        true = true | {"ndt": 0.25, "contaminant": 0.02}
        print(jb.recover(kind(stimulus="S", **study.PLAIN), true, design, repeats=400), flush=True)

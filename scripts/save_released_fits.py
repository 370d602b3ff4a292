"""Save a small fit of every model by every method, beside all that it reports.

Run it once for each stored format, with the release that wrote that format installed:

    python scripts/save_released_fits.py tests/reference/format_1.zip

`tests/results/test_released.py` then holds every later version to these files.
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import jaxbeh as jb
from benchmarks.normal_likelihood import NORMAL

SHORT_RUN = {"chains": 2, "warmup": 100, "draws": 40}


def design(people, trials):
    table = pd.DataFrame({"id": np.repeat([f"s{i}" for i in range(people)], trials)})
    table["group"] = np.repeat(np.resize(["old", "young"], people), trials)
    table["trial"] = np.tile(np.arange(trials) + 1, people)
    table["cue"] = np.resize(["hard", "easy"], len(table))
    table["side"] = np.resize(["left", "left", "right", "right"], len(table))
    return table


def races():
    columns = {"choice": "key", "stimulus": "side"}
    race = {"v": [1.2, 3.0], "A": 0.5, "k": [0.7, 1.0], "ndt": 0.25}
    data = jb.simulate(jb.RDM("k ~ cue", **columns), race, design(4, 80))
    for kind, parameter in (jb.RDM, "k"), (jb.LBA, "k"), (jb.Wiener, "a"):
        name = kind.__name__.lower()
        contrast = {"quantity": parameter, "between": "cue"}
        apart = kind(f"{parameter} ~ cue", **columns)
        for method in "mle", "nuts":
            yield name, apart, data, {"method": method, "by": "group"}, contrast
        together = kind(f"{parameter} ~ cue", subject="id", **columns)
        for method in "laplace", "nuts":
            yield f"{name}_study", together, data, {"method": method}, contrast
    censored = jb.RDM("k ~ cue", deadline=0.9, truncation=(0.2, None), **columns)
    yield "rdm_censored", censored, data, {"method": "mle"}, {"quantity": "k", "between": "cue"}


def detection():
    generator = np.random.default_rng(0)
    data = design(12, 80)
    data["old"] = (data["side"] == "left").astype(int)
    evidence = data["old"] * np.repeat(generator.normal(1.3, 0.4, 12), 80)
    evidence += np.repeat(generator.normal(0, 0.3, 12), 80) + generator.normal(size=len(data))
    data["said_old"] = (evidence > 0.6).astype(int)
    data["rating"] = np.digitize(evidence, [0, 0.6, 1.3]) + 1
    contrast = {"quantity": "d", "between": "cue"}
    for name, answer in ("sdt", {"response": "said_old"}), ("ratings", {"rating": "rating"}):
        model = jb.SDT("d ~ cue", stimulus="old", subject="id", **answer)
        for method in "mle", "nuts":
            yield name, model, data, {"method": method}, contrast
    plain = jb.SDT(stimulus="old", response="said_old", subject="id")
    yield "sdt", plain, data, {"method": "moments", "by": "cue"}, contrast


def learning():
    generator = np.random.default_rng(0)
    data = design(4, 25)
    data["correct"] = generator.binomial(1, 0.45 + 0.02 * data["trial"])
    data["rt"] = np.exp(0.5 - 0.02 * data["trial"] + generator.normal(0, 0.2, len(data)))
    model = jb.Learning(0.5, rt="rt", trial="trial")
    for method in "grid", "em", "mle", "nuts":
        yield (
            "learning",
            model,
            data,
            {"method": method, "by": "id"},
            {"quantity": "accuracy", "between": "group"},
        )


def mixtures():
    generator = np.random.default_rng(0)
    data = design(4, 80)
    is_fast = generator.random(len(data)) < 0.4
    data["rt"] = generator.normal(np.where(is_fast, 0.3, 0.7), np.where(is_fast, 0.05, 0.1))
    contrast = {"quantity": "weight[1]", "between": "cue"}
    yield "mixture", jb.Mixture(subject="id"), data, {"method": "em", "by": "cue"}, contrast
    for method in "mle", "nuts":
        yield (
            "mixture",
            jb.Mixture("weight ~ cue", subject="id"),
            data,
            {"method": method},
            contrast,
        )


def races_that_learn():
    model = jb.LearningRace(trial="trial")
    true = {"v": 1.5, "A": 0.5, "k": 1.0, "ndt": 0.3, "q": 0.03, "x0": 0.5, "share": 0.4}
    people = [jb.simulate(model, true, design(1, 80), seed=i).assign(id=f"s{i}") for i in (0, 1)]
    data = pd.concat(people, ignore_index=True)
    contrast = {"quantity": "k", "between": "id"}
    for method in "mle", "nuts":
        yield "learning_race", model, data, {"method": method, "by": "id"}, contrast


def custom():
    data = design(6, 20)
    data["y"] = np.random.default_rng(0).normal(data["cue"] == "easy")
    contrast = {"quantity": "mu", "between": "cue"}
    for method in "mle", "nuts":
        yield "custom", jb.Custom(NORMAL, "mu ~ cue"), data, {"method": method}, contrast
    for method in "laplace", "nuts":
        model = jb.Custom(NORMAL, "mu ~ cue", subject="id")
        yield "custom_study", model, data, {"method": method}, contrast


def plain(table):
    return json.loads(table.to_json(orient="split", index=False, double_precision=15))


def compared(fit, arguments):
    """A short run does not converge, and then some contrasts are refused."""
    try:
        return {"arguments": arguments, "table": plain(fit.contrast(**arguments))}
    except jb.ModelError:
        assert not fit.converged
        return None


def reported(fit, contrast):
    return {
        "tables": {name: plain(table) for name, table in fit.tables().items()},
        "contrast": compared(fit, contrast),
        "predicted": plain(fit.predict(seed=1)),
        "notes": fit.notes,
        "converged": fit.converged,
        "plots": list(fit.captions()),
    }


if __name__ == "__main__":
    with (
        zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_LZMA) as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        for cases in custom, detection, mixtures, learning, races_that_learn, races:
            for name, model, data, options, contrast in cases():
                options |= SHORT_RUN if options["method"] == "nuts" else {}
                fit = jb.fit(model, data, **options)
                path = Path(folder) / f"{name}-{options['method']}.nc"
                fit.save(path)
                archive.write(path, path.name)
                archive.writestr(f"{path.stem}.json", json.dumps(reported(fit, contrast)))
                print(path.stem, flush=True)

"""With long labels, no text in any plot of any model overlaps another or leaves the figure."""

import re
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from jaxbeh.catalogue import MODELS
from tests.results.lettering_faults import drawn_texts, faults

pytestmark = pytest.mark.slow

FACTOR = "the_instruction_that_the_experimenter_gave"
NUMBER = "dose_of_the_drug_in_milligrams_per_kilogram"
UNUSED = "what the $person$ had eaten before the session began"
TRAIT = "the cohort in which the participant was recruited"
KEYS = ["pressed the $left$ key with the index finger", "_pressed the right key with the thumb"]
LONG = "{}, as the $\\frac$ laboratory in Amsterdam called it"
WITHOUT_TRIALS = {"trace", "pairs", "pairwise"}
OF_ESTIMATES = {"estimates", "groups", "people"}
# Fits that a release saved, which spares fitting them.
SAVED = {
    "ratings-mle": "SDTFit",
    "mixture-em": "MixtureFit",
    "learning-em": "LearningFit",
    "learning_race-mle": "LearningRaceFit",
    "custom-nuts": "NumbersFit",
}


def with_more_columns(data, person):
    generator = np.random.default_rng(0)
    is_odd = pd.factorize(data[person])[0] % 2
    columns = {
        NUMBER: generator.choice([0.1, 0.1 + 0.2, 2 / 3], len(data)),
        UNUSED: generator.choice(["nothing at all since midnight " * 2, "W" * 40], len(data)),
        TRAIT: np.where(is_odd, "the spring of the first year", "the autumn after that"),
    }
    return data.assign(**columns)


def with_long_labels(fit):
    tables = {name: table.copy() for name, table in fit._tables.items()}
    for table in tables.values():
        for name in {"id", "cue"}.intersection(table):
            table[name] = table[name].map(LONG.format, na_action="ignore")
    tables["data"] = with_more_columns(tables["data"], "id")
    tables["summary"]["parameter"] = tables["summary"]["parameter"].map(with_long_level)
    draws = tuple(
        replace(x, population={with_long_level(name): y for name, y in x.population.items()})
        for x in fit._draws
    )
    return replace(fit, _tables=tables, _draws=draws)


def with_long_level(coefficient):
    return re.sub(r"(?<=cue\[)\w+", lambda level: LONG.format(level[0]), coefficient)


def assert_legible(fit, kind, **options):
    figure = fit.plot(kind, **options)
    texts = drawn_texts(figure)
    assert not faults(figure, texts), (kind, options)
    shown = "".join("".join(text for text, _ in texts).split()).replace("\\$", "$")
    for label in fit._tables["data"][options["split"]].unique() if "split" in options else ():
        assert "".join(label.split()) in shown, (kind, options)


def assert_all_legible(fit, skipping=()):
    assert fit.captions()
    for kind in fit.captions():
        assert_legible(fit, kind)
        if kind in WITHOUT_TRIALS or kind in skipping:
            with pytest.raises(jb.ModelError, match="cannot be split"):
                fit.plot(kind, split=UNUSED)
        else:
            assert_legible(fit, kind, split=TRAIT if kind in OF_ESTIMATES else UNUSED)
    for kind in {"psychometric", "chronometric", "delta"}.intersection(fit._plots_on_request):
        assert_legible(fit, kind, split=UNUSED, along=NUMBER)


def test_every_model_of_the_catalogue_has_the_plots_of_one_of_these():
    models = [entry.load()(**entry.example_options) for entry in MODELS.values()]
    # Every plot of a TimeFit is one of a ChoiceFit's.
    tested = {*SAVED.values(), "ChoiceFit", "TimeFit"}
    assert {model.fit_type().__name__ for model in models} <= tested


def test_a_race_with_18_conditions():
    generator = np.random.default_rng(1)
    stimulus = generator.integers(2, size=800)
    instructions = [f"respond {x}, for $5 or $10 a block" for x in ("quickly", "well", "as usual")]
    trials = pd.DataFrame(
        {
            "id": [LONG.format(person) for person in np.arange(800) // 400],
            FACTOR: generator.choice(instructions, 800),
            "S": np.take(KEYS, stimulus),
            "R": np.take(KEYS, np.where(generator.random(800) < 0.7, stimulus, 1 - stimulus)),
            "rt": 0.2 + generator.lognormal(-1, 0.4, 800),
        }
    )
    options = {"choice": "R", "stimulus": "S", "contaminant": 0, "truncation": None}
    model = jb.LNR(f"m ~ match + {FACTOR} + {NUMBER}", **options)
    fit = jb.fit(model, with_more_columns(trials, "id"), by="id")
    assert len(fit.plot().axes) == 18 and {"delta", "psychometric"} <= set(fit.captions())
    assert_all_legible(fit)


@pytest.mark.parametrize("name", SAVED)
def test_the_other_models(name, reference, normal, tmp_path):
    path = zipfile.ZipFile(reference / "format_1.zip").extract(f"{name}.nc", tmp_path)
    fit = with_long_labels(jb.load(path, likelihood=normal if "custom" in name else None))
    assert type(fit).__name__ == SAVED[name]
    fit = fit.with_groups(TRAIT) if name == "learning-em" else fit
    # One fit of everyone has no estimates for a cohort.
    assert_all_legible(fit, skipping=["estimates"] if "custom" in name else [])

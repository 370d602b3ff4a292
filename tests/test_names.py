"""A user's column may have any name.

One fit tries every name in a role at once: as copies of one column, they make the same groups and,
multiplied together, the same predictor. So all fits of a model share their compiled programs.
"""

import shlex
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

import jaxbeh as jb
from benchmarks.normal_likelihood import NORMAL
from jaxbeh.cli.main import main

# Names that mean something to a model, a formula, netCDF, pandas or Python.
OTHERS = [
    *("k", "v", "d", "c", "match", "accumulator"),
    *("C", "T", "log", "center", "Treatment", "Sum", "Intercept", "None"),
    *("chain", "draw", "group", "index", "row", "level_0", "count", "size", "name", "self"),
    *("values", "true", "fits", "median", "bias", "estimate_"),
    *("set size", "key_resp.keys", "2nd", "a/b", "a~b", "é"),
]


def trials():
    generator = np.random.default_rng(0)
    levels = {"B": ["old", "young"], "S": ["s1", "s2", "s3", "s4"], "O": range(1, 41)}
    data = pd.MultiIndex.from_product(list(levels.values()), names=list(levels)).to_frame(False)
    size = len(data)
    signal = np.resize([0, 0, 1, 1], size)
    pace = np.repeat(generator.normal(0, 0.1, 8), 40)
    kind = generator.choice([-2, -0.7], size)
    return data.assign(
        P=np.resize([0, 1], size),
        U="spare",
        R=data["S"],
        shown=signal,
        said=(signal + 3 * pace + generator.normal(0, 0.7, size) > 0.5).astype(int),
        ok=generator.binomial(1, 0.8, size),
        time=0.2 + np.exp(pace + kind + generator.normal(0, 0.3, size)),
    )


class Case(NamedTuple):
    """`model` takes each role's columns: By, Subject, Predictor, Run, Order, and Unused."""

    model: Callable
    roles: str
    quantity: str
    truth: dict
    options: dict


def product(columns):
    return ":".join(f"`{name}`" for name in columns["P"])


RACE = {"correct": "ok", "rt": "time", "fixed": {"A": 0.3}}
NORMAL_TRUTH = {"mu": 0.5, "sigma": 1}
SHORT = {"method": "nuts", "chains": 2, "warmup": 60, "draws": 40}
CASES = {
    "race": Case(
        lambda x: jb.RDM(f"k ~ {product(x)}", **RACE), "BPU", "k", {"v": 2, "k": 1, "ndt": 0.2}, {}
    ),
    "sampled": Case(
        lambda x: jb.Custom(NORMAL, f"mu ~ {product(x)}", columns={"y": "time"}),
        "BPU",
        "mu",
        NORMAL_TRUTH,
        SHORT,
    ),
    "group effects": Case(
        lambda x: jb.Custom(NORMAL, f"mu ~ {product(x)}", columns={"y": "time"}, subject=x["S"]),
        "BSP",
        "mu",
        NORMAL_TRUTH | {"sd": 0.1},
        {"method": "laplace"},
    ),
    "detection": Case(
        lambda x: jb.SDT(
            f"d ~ {product(x)}", subject=x["S"], stimulus="shown", response="said", variance="equal"
        ),
        "BSPU",
        "d",
        {"d": 1, "c": 0, "sigma_d": 0.3, "sigma_c": 0.3},
        {"method": "mle"},
    ),
    "learning": Case(
        lambda x: jb.Learning(0.5, "ok", "time", trial=[*x["S"], *x["O"]]),
        "BSU",
        "accuracy",
        {"q": 0.01, "alpha": 0, "beta": -0.1, "r": 0.1},
        {"method": "em"},
    ),
    "mixture": Case(
        lambda x: jb.Mixture(f"weight ~ {product(x)}", rt="time", subject=x["S"]),
        "BSPU",
        "weight",
        {"weight": 0.5, "mean[1]": 0.3, "mean[2]": 0.7, "sd[1]": 0.05, "sd[2]": 0.1},
        {"method": "mle"},
    ),
    "race that learns": Case(
        lambda x: jb.LearningRace(f"k ~ {product(x)}", run=x["R"], truncation=None, **RACE),
        "BR",
        "k",
        {"v": 2, "k": 1, "ndt": 0.2, "q": 0.01},
        {},
    ),
}


def fitted(case, role, names):
    """With the role's column under each of these names."""
    data = trials()
    copies = pd.DataFrame(dict.fromkeys(names, data[role]))
    data = pd.concat([data.drop(columns=role), copies], axis=1)
    columns = {x: [x] for x in "BSPRO"} | {role: list(names)}
    fit = jb.fit(case.model(columns), data, by=columns["B"], pool=True, **case.options)
    return fit, data, columns


def tables(case, fit, data, columns):
    found = fit.tables() | fit.highlights() | {"predict": fit.predict(2), "check": fit.check()}
    first, *others = columns["B"]
    design = data[data[first] == "old"].drop(columns=["time", "ok", "said"])
    found["simulate"] = jb.simulate(fit.model, case.truth, design)
    found["between groups"] = fit.contrast(case.quantity, first)
    if fit.method != "laplace":
        found["compare"] = jb.compare({"only": fit})
    if hasattr(fit, "pairwise"):
        found["pairwise"] = fit.pairwise(every=40)
        return found
    found["between cells"] = fit.contrast(case.quantity, columns["P"][0])
    found["within"] = fit.contrast(case.quantity, first, within=columns["P"])
    if not others:
        found["average"] = fit.contrast(case.quantity, columns["P"][0], average=True)
    return found


@cache
def candidates(kind):
    """The headings of every table that such a fit gives."""
    case = CASES[kind]
    fit, data, columns = fitted(case, "U", ["U"])
    each = tables(case, fit, data, columns).values()
    headings = dict.fromkeys([*(name for table in each for name in table), *OTHERS])
    # A race's own variables are tested apart.
    apart = [*trials(), *fit.model.response.own_variables]
    return [name for name in headings if name not in apart]


def expected_headings(plain, spelling):
    ours = [name for name in plain if name not in spelling]
    taken = {spelling.get(name, name) for name in plain}
    headings = []
    for name in plain:
        heading = spelling.get(name, name)
        if name in spelling and heading in ours:
            heading = next(x for n in (1, 2) if (x := heading + "_" * n) not in taken)
        headings.append(heading)
    return headings


def assert_same_but_for_names(named, plain, spelling):
    assert list(named) == expected_headings(plain, spelling)
    named = named.set_axis(plain.columns, axis=1)
    if "parameter" in plain:  # A coefficient is called after its columns.
        short = ~plain["parameter"].str.contains(r"col\d")
        named = named.assign(parameter=named["parameter"].where(short, plain["parameter"]))
    pd.testing.assert_frame_equal(named, plain, check_exact=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "role"), [(kind, role) for kind, case in CASES.items() for role in case.roles]
)
def test_any_name_gives_the_same_tables(kind, role, tmp_path):
    case = CASES[kind]
    spelling = {f"col{i}": name for i, name in enumerate(candidates(kind))}
    plain = tables(case, *fitted(case, role, list(spelling)))
    fit, data, columns = fitted(case, role, list(spelling.values()))
    named = tables(case, fit, data, columns)
    for name, table in plain.items():
        assert_same_but_for_names(named[name], table, spelling)
    fit.save(tmp_path / "fit.nc")
    likelihood = NORMAL if isinstance(fit.model, jb.Custom) else None
    loaded = jb.load(tmp_path / "fit.nc", likelihood=likelihood)
    for name, table in loaded.tables().items():
        pd.testing.assert_frame_equal(
            table, named[name], check_categorical=False, check_dtype=False
        )
    if role in "BP":  # These are what plots show.
        loaded.report(tmp_path / "report.html")


def words(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text))


@pytest.mark.parametrize(("name", "by"), [("lower", "scale"), ("true", "n"), ("median", "fits")])
def test_only_a_table_with_a_clash_shows_an_underscore(name, by, tmp_path):
    data = trials()
    data = data.assign(**{name: np.where(data["P"], "hi", "lo"), by: data["B"] + data["S"]})
    fit = jb.fit(jb.Custom(NORMAL, f"mu ~ {name}", columns={"y": "time"}), data, by=by)
    means = data.groupby([by, name])["time"].mean()
    cells = fit.with_truth(np.arange(24)).cells()
    assert list(cells) == [
        by,
        "parameter",
        {"median": "median"}.get(name, f"{name}_"),
        *("estimate", "lower", "upper", "true"),
    ]
    np.testing.assert_allclose(cells["estimate"][cells["parameter"] == "mu"], means, atol=1e-6)
    assert f"mu_{name}[lo]" in set(fit.summary()["parameter"])
    shown = words(fit.plot("estimates"))
    assert f"{name}=hi" in shown and "true value" not in shown
    fit.report(tmp_path / "report.html")
    assert "Across the groups" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["repeat", "true", "parameter", "converged", "bias", "contrast"])
def test_recovery_and_power_take_any_name(name):
    def planned(name):
        model = jb.Custom(NORMAL, f"mu ~ {name}")
        design = pd.DataFrame({name: ["a", "b"] * 20})
        truth = {"mu": {"a": 0, "b": 0.5}, "sigma": 1}
        recovery = jb.recover(model, truth, design, repeats=8)
        power = jb.power(model, truth, design, effect=("mu", name), trials=40, repeats=8)
        return recovery, [recovery.repeats(), recovery.summary(), power.repeats()]

    recovery, named = planned(name)
    for table, plain in zip(named, planned("col0")[1], strict=True):
        assert_same_but_for_names(table, plain, {"col0": name})
    assert f"mu {name}=b" in words(recovery.plot())


def race(*formulas, data, by="B"):
    return jb.fit(jb.RDM(*formulas, **RACE), data, by=by, pool=True)


@pytest.mark.slow
def test_match_can_mean_the_variable_or_a_column(tmp_path):
    plain = race("k ~ P", data=trials())
    data = trials().assign(match=lambda x: x["P"])
    with pytest.raises(jb.DataError, match=r"Write match\(\) .* or `match`, in backticks"):
        race("v ~ match", "k ~ P", data=data)
    for formulas in ["v ~ match()", "k ~ P"], ["k ~ P"]:
        fit = race(*formulas, data=data)
        pd.testing.assert_frame_equal(fit.cells(), plain.cells())
        scope = {"data": data}
        exec(fit.code(), scope)
        assert scope["model"] == fit.model
    fit = race("k ~ `match`", data=data)
    fit.save(tmp_path / "fit.nc")
    for both in fit, jb.load(tmp_path / "fit.nc"):
        cells = plain.cells().rename(columns={"match": "match()", "P": "match"})
        pd.testing.assert_frame_equal(both.cells(), cells)
        pd.testing.assert_frame_equal(both.contrast("k", "match"), plain.contrast("k", "P"))
        pd.testing.assert_frame_equal(both.contrast("v", "match()"), plain.contrast("v", "match"))


@pytest.mark.slow
def test_a_race_is_fitted_by_a_column_called_match():
    plain = race("k ~ P", data=trials())
    fit = race("k ~ P", data=trials().rename(columns={"B": "match"}), by="match")
    pd.testing.assert_frame_equal(fit.cells(), plain.cells().rename(columns={"B": "match_"}))
    pd.testing.assert_frame_equal(fit.contrast("k", "match"), plain.contrast("k", "B"))
    with pytest.raises(jb.ModelError, match=r"Write 'match\(\)' for the variable, or 'match_'"):
        fit.contrast("v", "match")
    pd.testing.assert_frame_equal(fit.contrast("v", "match_"), plain.contrast("v", "B"))
    assert fit.contrast("v", "match()")["estimate"].equals(plain.contrast("v", "match")["estimate"])


@pytest.mark.parametrize("term", ["{}", "C({})", "center({})", "{} + S"])
@pytest.mark.parametrize("name", ["Treatment", "Intercept", "scale", "C", "`set size`"])
def test_a_formula_reads_a_column_named_like_one_of_its_words(term, name):
    def simulated(name):
        model = jb.Custom(NORMAL, f"mu ~ {term.format(name)}", subject="B")
        design = trials().rename(columns={"P": name.strip("`")})
        truth = {"mu": np.arange(8) // 4 if "+" in term else [0, 1], "sigma": 1, "sd": 0.5}
        return jb.simulate(model, truth, design)["y"]

    pd.testing.assert_series_equal(simulated(name), simulated("x"))


def test_the_command_takes_a_predictor_called_contrast(tmp_path):
    trials().rename(columns={"P": "contrast"}).to_csv(tmp_path / "trials.csv", index=False)
    flags = shlex.split(
        "--correct ok --rt time --fixed A=0.3 --by B --pool -f 'k ~ contrast' --out"
    )
    assert main(["rdm", str(tmp_path / "trials.csv"), *flags, str(tmp_path / "out")]) == 0
    cells = pd.read_csv(tmp_path / "out" / "cells.csv")
    plain = race("k ~ P", data=trials()).cells()
    np.testing.assert_allclose(cells[["contrast", "estimate"]], plain[["P", "estimate"]], rtol=1e-5)

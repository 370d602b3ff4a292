"""The LBA and the Wiener diffusion as whole models."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import jaxbeh as jb
from benchmarks import problems, study
from jaxbeh import race
from jaxbeh.core.draws import standard_error

TRUE = {
    jb.LBA: {"v": [-0.5, 2.5], "A": 0.8, "k": 0.5, "ndt": 0.2},
    jb.Wiener: {"v": 1.2, "a": 1.6, "z": 0.4, "sv": 0.9, "ndt": 0.2},
}


def density(kind, right):
    """Of a time and a choice, from the pure function, when this response is the right one."""
    if kind is jb.LBA:
        v = np.array([2.5, -0.5] if right == 0 else [-0.5, 2.5])
        return lambda rt, choice: np.exp(LBA(rt, choice, v, 0.8, 0.5, 0.2))
    return lambda rt, choice: np.exp(WIENER(rt, choice, 1.2 * (2 * right - 1), 1.6, 0.4, 0.2, 0.9))


LBA, WIENER = jax.jit(race.lba_log_prob), jax.jit(race.wiener_log_prob)


@pytest.mark.parametrize("kind", TRUE)
def test_censoring_and_truncation_match_quadrature(double, kind):
    options = {"deadline": 1.5, "truncation": (0.3, None), "rt_bounds": ("low", "high")}
    model = kind(stimulus="S", choices=["a", "b"], contaminant=0, **options)
    rows = [("a", 0.6, None, None), ("b", 0.7, None, None), (None, None, None, None)]
    rows += [("a", None, 0.4, 0.417), ("b", None, 0.3, 1.4), ("a", None, 0.31, 0.33)]
    data = pd.DataFrame(
        [(s, *row) for s in "ab" for row in rows], columns=["S", "choice", "rt", "low", "high"]
    )
    bound = problems.bound(model, data)
    theta = bound.coefficients.from_cells(
        {name: np.atleast_1d(x) for name, x in ({"sv": 1, "contaminant": 0} | TRUE[kind]).items()}
    )
    expected = []
    for row in data.itertuples():
        f, won = density(kind, int(row.S == "b")), int(row.choice == "b")

        def mass(low, high, choices, f=f):
            return sum(integrate.quad(f, low, high, (i,), epsabs=0)[0] for i in choices)

        own = (
            mass(1.5, np.inf, [0, 1])
            if pd.isna(row.choice)
            else mass(row.low, row.high, [won])
            if np.isnan(row.rt)
            else f(row.rt, won)
        )
        expected.append(np.log(own / (1 - mass(0.2, 0.3, [0, 1]))))
    np.testing.assert_allclose(problems.scores(bound, theta)[0], expected, atol=1e-6)


@pytest.mark.parametrize("kind", TRUE)
def test_the_parameters_come_back_under_a_deadline(kind):
    model = kind(stimulus="S", deadline=1.3)
    trials = jb.simulate(model, TRUE[kind], study.design(1, 3000))
    assert trials["rt"].isna().sum() > 30
    cells = jb.fit(model, trials).cells().set_index("parameter").loc[list(TRUE[kind])]
    gaps = (cells["estimate"] - np.hstack(list(TRUE[kind].values()))).abs()
    assert (gaps < 3 * standard_error(cells["lower"], cells["upper"])).all()


def test_a_diffusion_with_group_effects_finds_the_population():
    model = jb.Wiener("v ~ (1 | subject)", correct="ok", contaminant=0, fixed={"sv": 0})
    true = {"v": 1.0, "a": 1.5, "ndt": 0.25, "sd(v | subject)": 0.5}
    fit = jb.fit(model, jb.simulate(model, true, study.design(30, 120)), method="laplace")
    summary = fit.summary().set_index("parameter")
    assert (
        fit.converged and ((summary["estimate"] - pd.Series(true)).abs() < 3 * summary["se"]).all()
    )


def test_what_sets_the_scale_and_what_a_diffusion_lacks():
    assert jb.LBA().fixed == {"sv": 1}
    assert jb.LBA("sv ~ match", correct="ok").fixed == {"sv_Intercept": 0}
    assert jb.LBA(fixed={"k": 1}).fixed == {"k": 1}
    for formula, held in ("k ~ 0 + E", "k_E[a]"), ("v ~ E", "v_E[b]"), ("sv ~ E - 1", "sv_E[a]"):
        assert jb.LBA(formula, fixed={held: 1}).fixed == {held: 1}
    assert jb.LBA("k ~ E", fixed={"k_E[b]": 1}).fixed["sv"] == 1
    assert jb.Wiener(correct="ok").fixed == {"z": 0.5}
    for formula, message in ("v ~ match", "no accumulators"), ("z ~ cue", "no bias"):
        with pytest.raises(jb.ModelError, match=message):
            jb.Wiener(formula, correct="ok")
    with pytest.raises(jb.DataError, match="two bounds"):
        jb.fit(jb.Wiener(), pd.DataFrame({"choice": [*"abc"] * 5, "rt": np.linspace(0.3, 1, 15)}))


@pytest.mark.parametrize(
    ("v", "A", "k", "sv"),
    [
        ([3, 0.5], 0.8, 0.3, [1, 1]),
        ([2.3, -0.5], 0.66, 0.2, [0.08, 1]),
        ([-9, 1], 1, 0.01, [0.3, 2]),
    ],
)
def test_some_ballistic_accumulator_always_wins(double, v, A, k, sv):
    total, slopes = wins([np.full((2, 1), np.reshape(x, (-1, 1)), float) for x in (v, A, k, sv)])
    assert total == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose(slopes, 0, atol=1e-4)


def test_some_ballistic_accumulator_wins_when_k_is_zero(double):
    """The slope in k itself is left out: it is off there, as docs/lba-and-wiener.md says."""
    values = [-9, 1], 1, 0, [0.3, 2]
    total, (v, A, _, sv) = wins([np.full((2, 1), np.reshape(x, (-1, 1)), float) for x in values])
    assert total == pytest.approx(1, abs=1e-6)
    np.testing.assert_allclose([v, A, sv], 0, atol=1e-4)


@jax.jit
@jax.value_and_grad
def wins(race):
    ends = -np.full(1, np.inf), np.full(1, np.inf)
    v, A, k, sv = (x.T for x in race)
    log_interval = jb.LBA.likelihood.log_interval
    each = (log_interval(*ends, np.full(1, i), v, A, k, np.zeros(1), sv) for i in range(2))
    return sum(jax.numpy.exp(x[0]) for x in each)


@pytest.mark.parametrize("kind", TRUE)
def test_the_slopes_in_an_interval_s_ends_are_the_densities_there(double, kind):
    if kind is jb.LBA:
        values = {"v": [2.5, -0.5], "A": 0.8, "k": 0.5, "sv": 1.0}
        each = {name: np.full((3, 2), x) for name, x in values.items()}
    else:
        each = {"v": -1.2, "a": 1.6, "z": 0.4, "sv": 0.9}
    ends = np.array([[0.25, 0.3, 1.0], [0.3, 1.5, 1.5]])

    def mass(ends):
        return jax.numpy.exp(
            kind.likelihood.log_interval(*ends, np.zeros(3, int), ndt=0.2, **each)
        ).sum()

    slopes = jax.jit(jax.grad(mass))(ends) * np.array([[-1], [1]])
    np.testing.assert_allclose(slopes, density(kind, 0)(ends, 0), rtol=1e-4, atol=1e-9)

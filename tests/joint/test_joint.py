from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb
from benchmarks import problems
from benchmarks.joint_recovery import following, on_a_fine_grid
from jaxbeh.cli import main as cli
from jaxbeh.core.compiled.hierarchy import slopes
from jaxbeh.dynamics import filtering
from jaxbeh.dynamics.table import STATES, Table
from jaxbeh.joint import curves

TRUE = {"v": 1.5, "A": 0.5, "k": 1.0, "ndt": 0.3, "q": 0.05, "x0": 0.3, "share": 0.4}
MODEL = jb.LearningRace(trial="trial", run="block")
DESIGN = pd.MultiIndex.from_product([[1, 2, 3], range(1, 81)], names=["block", "trial"])


@pytest.fixture(scope="module")
def learner():
    data = jb.simulate(MODEL, TRUE, DESIGN.to_frame(index=False), seed=2)
    return data.assign(rt=data["rt"].mask(data["trial"].isin([1, 40, 41])))


@pytest.mark.slow
def test_the_filter_and_smoother_follow_an_exact_grid(double, learner):
    """To within the error that docs/calibration.md states for the filter."""
    model = jb.LearningRace(trial="trial", run="block", contaminant=0, truncation=None, fixed=TRUE)
    bound = problems.bound(model, learner)
    seen = learner.dropna()
    found = curves.curves(
        bound, 0, [(np.empty(0), ())] * 400, np.random.default_rng(0)
    ).sort_index()
    total = 0
    for block, run in learner.groupby("block"):
        exact, mean, sd = on_a_fine_grid(run, TRUE)
        ours = jb.joint.log_likelihood(*run[["correct", "rt"]].to_numpy().T, **TRUE)
        total += float(ours)
        assert abs(ours - exact) < 0.3
        own, timed = found[(seen["block"] == block).to_numpy()], run["rt"].notna().to_numpy()
        np.testing.assert_allclose(own["state"], mean[timed], atol=0.02)
        np.testing.assert_allclose(
            (own["state_upper"] - own["state_lower"]) / 3.92, sd[timed], rtol=0.05
        )
    assert problems.scores(bound)[0].sum() == pytest.approx(total, abs=1e-8)


def test_a_state_that_takes_long_steps_is_not_lost_between_the_nodes(double, learner, monkeypatch):
    run, p = learner[learner["block"] == 1][["correct", "rt"]].to_numpy().T, TRUE | {"q": 1.0}
    usual = jb.joint.log_likelihood(*run, **p)
    monkeypatch.setattr(filtering, "NODES", z := np.linspace(-8, 8, 400))
    monkeypatch.setattr(filtering, "WEIGHTS", np.exp(-z * z / 2))
    assert float(usual) == pytest.approx(float(jb.joint.log_likelihood(*run, **p)), abs=0.1)


def test_the_gradient_is_that_of_the_filter(double, learner):
    runs = learner[["correct", "rt"]].to_numpy().T.reshape(2, 3, -1)
    value = jax.jit(lambda p: jb.joint.log_likelihood(*runs, **p) @ np.array([1, 2, 3]))
    for name, slope in jax.jit(jax.grad(value))(TRUE).items():
        up, down = (value(TRUE | {name: TRUE[name] + step}) for step in (1e-6, -1e-6))
        assert float(slope) == pytest.approx(float(up - down) / 2e-6, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("state", [{}, {"x0": 20.0, "share": 0.04}])
def test_without_steps_it_is_the_plain_race(double, learner, state):
    seen, p = learner.dropna(), TRUE | {"q": 0.0} | state
    v = p["v"] * np.exp(p["x0"] * np.array([p["share"] - 1, p["share"]]))
    right, rt = seen["correct"].to_numpy(), seen["rt"].to_numpy()
    plain = jax.jit(jb.race.rdm_log_prob)(rt, right, v, p["A"], p["k"], p["ndt"]).sum()
    both = jax.jit(jax.value_and_grad(lambda p: jb.joint.log_likelihood(right, rt, **p)))
    assert float(both(p)[0]) == pytest.approx(float(plain), abs=1e-8)
    value, slopes = both(p | {"ndt": 5.0})
    assert value == -np.inf and np.isfinite(list(slopes.values())).all()


@pytest.mark.parametrize(
    ("x", "v", "A", "k"), [(1.0, 1.5, 0.5, 1.0), (0.2, 0.4, 2.0, 0.1), (-3, 6, 0, 3)]
)
def test_accuracy_and_time_are_those_of_simulated_races(double, x, v, A, k):
    accuracy, rt = curves._behaviour(*np.array([x, v, A, k, 0.3, 0.4]).reshape(6, 1, 1))
    drifts = v * np.exp(x * np.array([-0.6, 0.4]))
    right, times = jax.jit(jb.race.rdm_sample, static_argnums=5)(
        jax.random.key(0), drifts, float(A), float(k), 0.3, (200_000,)
    )
    assert accuracy.item() == pytest.approx(float(right.mean()), abs=0.004)
    assert rt.item() == pytest.approx(float(np.exp(np.log(times).mean())), rel=0.006)


@pytest.mark.slow
def test_the_command_follows_a_learner(learner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drawn = following(np.linspace(-0.5, 2, 80), seed=1)
    learner = drawn.assign(rt=drawn["rt"].where(learner["rt"].notna()))
    learner.sample(frac=1, random_state=0).to_csv("trials.csv", index=False)
    assert cli.main(["learning-race", "trials.csv", "--trial", "trial", "--run", "block"]) == 0
    fit = jb.load("results/fit.nc")
    both = fit.curves().merge(learner, on=["block", "trial"])
    assert len(both) == 231
    assert both["true_state"].between(both["state_lower"], both["state_upper"]).mean() > 0.85
    assert fit.predict(20)["correct"].mean() == pytest.approx(both["correct"].mean(), abs=0.04)
    found = pd.read_csv("results/learning_trials.csv")
    assert len(found) == 3 and found["improved"].between(10, 70).all()


@pytest.mark.slow
def test_real_people_get_their_highest_true_peak(real):
    """The heights are the best of twelve starts. With any q, the filter takes person 4 to 20."""
    fit = jb.fit(
        jb.LearningRace(run="block", truncation=None),
        real / "fontanesi2019.csv",
        where={"subject": [4, 13]},
    )
    assert fit.converged
    np.testing.assert_allclose(fit.overview()["log_likelihood"], [-259.79, -241.05], atol=0.01)
    assert any("q is at its upper bound of 1 for subject 4" in note for note in fit.notes)


def test_without_steps_a_deadline_censors_as_in_the_plain_race(double, learner):
    race = {"A": 0.5, "k": 1.0, "ndt": 0.3}
    options = {"deadline": 1.0, "truncation": (0.45, None), "contaminant": 0.1}
    learning = jb.LearningRace(run="block", fixed=TRUE | {"q": 0}, **options)
    drifts = {"v_Intercept": np.log(1.5) - 0.6 * 0.3, "v_match[True]": 0.3}
    plain = jb.RDM(correct="correct", fixed=race | drifts, **options)
    ours, exact = (problems.scores(problems.bound(x, learner))[0] for x in (learning, plain))
    np.testing.assert_allclose(ours, exact, atol=1e-9)


@pytest.mark.slow
def test_the_gradient_holds_where_timed_and_unanswered_trials_share_a_step(double, learner):
    problem = problems.bound(jb.LearningRace(run="block", deadline=1.0, contaminant=0), learner)
    span = problem.layout.packing.spans[0]
    both = jax.jit(lambda theta: problem.objective.value_and_grad(theta, span))
    theta = problem.starts[0, 0]
    steps = 1e-6 * np.eye(len(theta))
    differences = [(both(theta + step)[0] - both(theta - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(both(theta)[1], differences, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_with_group_effects_the_gradient_is_each_person_s_own(double):
    """A run's later trials depend on its earlier ones' parameters, and so must the slopes."""
    model = jb.LearningRace(
        "k ~ (1 | id)", "q ~ (1 | id)", run="block", contaminant=0, truncation=None
    )
    design = pd.MultiIndex.from_product([range(3), [1, 2], range(30)], names=["id", "block", "t"])
    data = jb.simulate(model, TRUE | {"sd": 0.2}, design.to_frame(index=False))
    problem = problems.bound(model, data)
    theta, effects = problem.structure.stated(TRUE | {"sd": 0.2}), np.reshape(range(6), (2, 3)) / 9
    heights, _, (ours,) = slopes(problem.hierarchy, theta, (effects,), np.ones(3))

    def one_person(effect, runs):
        q = jax.nn.sigmoid(np.log(0.05 / 0.95) + effect[1])
        return jb.joint.log_likelihood(
            *runs, **TRUE | {"k": jax.numpy.exp(effect[0]), "q": q}
        ).sum()

    runs = data[["correct", "rt"]].to_numpy().reshape(3, 2, 30, 2).transpose(0, 3, 1, 2)
    exact, exact_slopes = jax.vmap(jax.value_and_grad(one_person))(effects.T, runs)
    np.testing.assert_allclose(heights, exact, rtol=1e-10)
    np.testing.assert_allclose(ours, exact_slopes.T, rtol=1e-8)


def test_a_table_follows_each_cell_s_function(double):
    def functions(x):
        return np.stack([np.tanh(x), np.logaddexp(0, x / 2)])

    x = np.random.default_rng(0).standard_t(3, 500).clip(-45, 45)
    at = jax.jit(lambda values: Table.through(values).at(np.arange(2), np.stack([x, x])))
    np.testing.assert_allclose(at(functions(STATES)), functions(x), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{}, {"contaminant": 0, "deadline": 1.0, "truncation": (0.45, None)}]
)
def test_tabulated_cuts_give_the_likelihood_and_gradient_of_exact_ones(double, learner, options):
    data = pd.concat([learner.assign(level=1), learner.assign(level=2, rt=learner["rt"] * 1.1)])
    long = data.assign(block=data["block"] % 2).dropna().drop(columns="trial")
    problem = problems.bound(jb.LearningRace("k ~ C(level)", run="block", **options), long)
    stand_in = problem.compressed(0, np.ones(1, dtype=bool))
    assert stand_in is not problem
    span = problem.layout.packing.spans[0]
    both = jax.jit(lambda objective, theta: objective.value_and_grad(theta, span))
    for theta in problem.starts[0]:
        ours, exact = (np.hstack(both(x.objective, theta)) for x in (stand_in, problem))
        np.testing.assert_allclose(ours, exact, rtol=1e-4, atol=2e-3)


@pytest.mark.slow
def test_tabulated_cuts_give_each_person_their_own_slopes(double):
    model = jb.LearningRace("k ~ (1 | id)", "v ~ (1 | id)", run="block")
    design = pd.MultiIndex.from_product([range(2), [1, 2], range(80)], names=["id", "block", "t"])
    values = TRUE | {"sd": 0.2, "contaminant": 0.02}
    problem = problems.bound(model, jb.simulate(model, values, design.to_frame(index=False)))
    stand_in = problem.compressed(0, np.ones(1, dtype=bool))
    assert stand_in is not problem
    given = problem.structure.stated(values), (np.reshape(range(4), (2, 2)) / 9,), np.ones(2)
    ours, exact = (jax.tree.leaves(slopes(x.hierarchy, *given)) for x in (stand_in, problem))
    for pair in zip(ours, exact, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=2e-3)


@pytest.mark.slow
def test_quick_curves_are_exact_ones_and_a_wrong_stand_in_is_not_used(double, learner, monkeypatch):
    fixed = {name: x for name, x in TRUE.items() if name != "q"}
    model = jb.LearningRace(run="block", fixed=fixed)
    (estimate,) = jb.fit(model, learner)._estimates
    stand_in = estimate.problem.compressed(0, np.ones(1, dtype=bool))
    draws = [(estimate.point + shift, ()) for shift in np.linspace(-1, 1, curves.DRAWS)]
    monkeypatch.setattr(curves, "_draws", lambda *_: (draws, np.inf))
    exact = curves.curves(estimate.problem, 0, draws, np.random.default_rng(0)).to_numpy()
    quick = curves.of_estimate(estimate, stand_in, np.random.default_rng(0)).to_numpy()
    assert 0 < np.abs(quick - exact).max() < 1e-3

    chunks = stand_in.layout.chunks
    stand_in.layout = stand_in.layout._replace(chunks=replace(chunks, steps=2 * chunks.steps))
    redone = curves.of_estimate(estimate, stand_in, np.random.default_rng(0))
    np.testing.assert_array_equal(redone, exact)

import pandas as pd
import pytest

import jaxbeh as jb

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("variance", ["unequal", "equal"])
def test_the_paper_s_priors_give_the_posteriors_of_jags(variance, real, reference):
    model = jb.SDT(priors="lages", variance=variance)
    heit = jb.fit(model, real / "heit_rotello_counts.csv", by="condition")
    prm09 = jb.fit(model, real / "prm09_counts.csv")
    ours = pd.concat([heit.summary(), prm09.summary().assign(condition="prm09")])
    jags = pd.read_csv(reference / "sdt_jags_posteriors.csv").query(f"variance == '{variance}'")
    both = jags.merge(ours, left_on=["dataset", "parameter"], right_on=["condition", "parameter"])
    assert heit.converged and prm09.converged
    assert len(both) == len(jags)
    assert ((both["estimate"] - both["mean"]).abs() < 0.15 * both["sd"]).all()
    assert both["se"].div(both["sd"]).between(0.9, 1.1).all()


def test_twelve_rating_experiments(real, reference):
    free = pd.read_csv(reference / "sdt_ratings_mle.csv", index_col="experiment")["sigma_s"]

    def row(name, **options):
        model = jb.SDT(stimulus="old", count="count", **options)
        fit = jb.fit(model, real / "roc6_rating_counts.csv", by="experiment")
        assert fit.converged
        return fit.summary().query(f"parameter == '{name}'").set_index("experiment").loc[free.index]

    assert (row("sigma_s", rating="rating")["estimate"] / free).between(0.9, 1.1).all()
    cut = row("sigma_s_if_correlated", response="rating", yes=[4, 5, 6])
    assert free.between(cut["lower"], cut["upper"]).sum() >= 11

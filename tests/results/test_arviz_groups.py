import numpy as np
import pytest
from scipy import stats

import jaxbeh as jb
from benchmarks import exact_evidence as exact
from jaxbeh.results.nodes import new_key


@pytest.mark.slow
def test_scores_and_predictions_belong_to_their_draws_and_rows(tmp_path, normal):
    import arviz_stats

    model, data, _ = exact.conjugate()
    labels = {"a": "a" * 80 + "1", "b": "a" * 80 + "2"}
    data = data.assign(condition=data["condition"].map(labels))
    jb.fit(model, data, method="nuts").save(tmp_path / "fit.nc")
    fit = jb.load(tmp_path / "fit.nc", likelihood=normal)
    tree = fit.to_datatree(log_likelihood=True, predictive=True)

    intercept, effect = (tree["posterior"][x].to_numpy() for x in fit.summary()["parameter"])
    mu = intercept[..., None] + effect[..., None] * (data["condition"] == labels["b"]).to_numpy()
    y = data["y"].to_numpy()
    np.testing.assert_allclose(tree["log_likelihood"]["y"], stats.norm.logpdf(y, mu), atol=1e-4)
    np.testing.assert_array_equal(tree["observed_data"]["y"], y)
    # With another draw's mean, or another row's, the variance would be 1.1 or more.
    assert (tree["posterior_predictive"]["y"] - mu).var() == pytest.approx(1, abs=0.02)
    loo = jb.compare({"only": fit})["loo"][0]
    assert -2 * arviz_stats.loo(tree).elpd == pytest.approx(loo, abs=0.02)


@pytest.mark.slow
def test_detection_is_scored_by_people_and_predicts_its_counts(counts, sampled, maximised):
    tree = sampled.to_datatree(log_likelihood=True, predictive=True)
    assert tree["log_likelihood"].sizes["person"] == len(counts)
    predicted = tree["posterior_predictive"]["hits"].mean(["chain", "draw"])
    assert np.corrcoef(predicted, tree["observed_data"]["hits"])[0, 1] > 0.9
    assert predicted.mean() == pytest.approx(counts["hits"].mean(), abs=0.3)
    with pytest.raises(jb.ModelError, match="method='nuts'"):
        maximised.to_datatree(log_likelihood=True)


def test_a_name_is_cut_only_where_netcdf_would_refuse_it():
    taken = set()
    first, second = (new_key("é" * 200 + end, taken) for end in "12")
    assert first != second
    assert len(second.encode()) < 256
    assert new_key("k" * 200, taken) == "k" * 200

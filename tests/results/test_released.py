"""What a release saved opens whole, and reports what it did then."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb

ARCHIVES = sorted((Path(__file__).parents[1] / "reference").glob("format_*.zip"))
# One of each kind of fit is in the quick set.
QUICK = ("rdm-mle", "sdt-mle", "learning-grid", "mixture-em", "custom_study-laplace")


def saved_fits():
    for archive in ARCHIVES:
        for entry in zipfile.Path(archive).iterdir():
            if entry.suffix == ".nc":
                marks = () if entry.stem in QUICK else pytest.mark.slow
                yield pytest.param(entry, id=f"{archive.stem}-{entry.stem}", marks=marks)


def assert_holds(table, expected, within=1e-6):
    """A later version may add columns."""
    now = json.loads(table[expected["columns"]].to_json(orient="split", double_precision=15))
    now, then = (pd.DataFrame(x["data"], columns=x["columns"]) for x in (now, expected))
    pd.testing.assert_frame_equal(now, then, check_dtype=False, rtol=within, atol=1e-9)


@pytest.mark.parametrize("entry", list(saved_fits()))
def test_a_released_fit_opens_whole(entry, normal, tmp_path):
    then = json.loads((entry.parent / f"{entry.stem}.json").read_text())
    (tmp_path / "fit.nc").write_bytes(entry.read_bytes())
    fit = jb.load(tmp_path / "fit.nc", likelihood=normal if "custom" in entry.stem else None)
    assert (list(fit.notes), fit.converged) == (then["notes"], then["converged"])
    for name, table in then["tables"].items():
        assert_holds(fit.tables()[name], table)
    if then["contrast"]:
        # Its limits come from a new search. Those of format 1 are up to 3e-4 from converged ones.
        contrast = fit.contrast(**then["contrast"]["arguments"])
        assert_holds(contrast, then["contrast"]["table"], within=5e-4)

    # The random stream may change, so predictions need only have the same form and centre.
    predicted = pd.DataFrame(then["predicted"]["data"], columns=then["predicted"]["columns"])
    again = fit.predict(seed=1)[predicted.columns]
    assert len(again) == len(predicted)
    for name, column in predicted.select_dtypes("number").dropna(axis=1, how="all").items():
        lower, upper = column.quantile([0.1, 0.9])
        assert lower <= np.nanmedian(again[name].to_numpy(float, na_value=np.nan)) <= upper

    check = fit.check()
    assert len(check) and np.isfinite(check[["observed", "predicted"]]).all(axis=None)
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.count("base64,") >= len(then["plots"])

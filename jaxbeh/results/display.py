"""Tables as people read them, in a terminal or on a page."""

import math
from typing import Any

import pandas as pd

from jaxbeh.columns import beside
from jaxbeh.data.groups import split
from jaxbeh.results.labelled import Labelled

_MOST_SIDE_BY_SIDE = 12
_ROUNDED = (
    *("estimate", "se", "lower", "upper", "r_hat", "log_likelihood", "true"),
    *("observed", "predicted", "value", "p_positive"),
    *("bias", "median_bias", "rmse", "correlation"),
    *("lower_quartile", "median", "upper_quartile"),
    *("sigma_s_prior_share", "rr_basic", "rr_model", "previous_log_odds", "p_value"),
    *("bic", "bic_one_more", "bic_flat", "bic_ex_gaussian", "bic_shifted_lognormal"),
    *(
        f"{total}_{measure}"
        for total in ("sum", "mean")
        for measure in ("log_ratio", "abs_log_ratio", "abs_rapid", "abs_slow")
    ),
)


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Every cell as text. Labels are shown in full; only our own numbers are rounded."""
    with_limits = [name for name in table if f"{name}_lower" in table]
    rounded = [f"{name}{end}" for name in with_limits for end in ("", "_lower", "_upper")]
    formats = dict.fromkeys([*_ROUNDED, *rounded], _number) | {"ess": _whole_number}
    columns = {}
    for name, column in table.items():
        # A user's labels may have the name that another table gives its numbers.
        to_text = formats.get(str(name), _label) if column.dtype.kind == "f" else _label
        columns[name] = [to_text(value) for value in column.astype(object)]
    return pd.DataFrame(columns)


def _whole_number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.0f}"


def _number(value: float) -> str:
    if math.isnan(value):
        return ""
    # Slopes on predictors in large units are tiny, and three decimals would hide them.
    if 0 < abs(value) < 0.001:
        return f"{value:.1e}"
    return f"{value:.4f}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def _label(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def estimates(summary: pd.DataFrame, cells: Labelled) -> dict[str, pd.DataFrame]:
    """Coefficients and cells under their titles, with a row per group where that fits."""
    shown = {"Coefficients, with 95% intervals": summary}
    sizes = split(cells.keys, list(cells.keys)).sizes
    kinds = _kinds(cells).drop_duplicates()
    fits_across = len(kinds) == sizes.min() and sizes.max() <= _MOST_SIDE_BY_SIDE
    if len(sizes) > 1 and fits_across and "true" not in cells.values:
        title = "Estimates in natural units (intervals are in cells.csv)"
        return shown | {title: side_by_side(cells)}
    return shown | {"Estimates in natural units, with 95% intervals": cells.table()}


def _kinds(rows: Labelled) -> pd.DataFrame:
    """What tells one group's rows apart."""
    return beside(rows.conditions, rows.values.filter(["parameter", "scale"]))


def across_groups(rows: Labelled) -> pd.DataFrame:
    """The quartiles of each row's estimate over the groups, which are robust to outliers."""
    kinds = _kinds(rows)
    kind = kinds.groupby(list(kinds), sort=False, dropna=False, observed=True).ngroup()
    by_kind = rows.values["estimate"].groupby(kind)
    shares = {"lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75}
    quartiles = {name: by_kind.quantile(share).to_numpy() for name, share in shares.items()}
    first = rows.rows(~kind.duplicated().to_numpy())
    values = first.values.filter(["parameter", "scale"])
    values = values.assign(fits=by_kind.count().to_numpy(), **quartiles)
    return Labelled.of(values, conditions=first.conditions).table()


def side_by_side(cells: Labelled) -> pd.DataFrame:
    """The estimates with a row per group, and a column such as `k[speed]` per cell."""
    keys = split(cells.keys, list(cells.keys)).keys
    estimates = cells.values["estimate"].to_numpy().reshape(len(keys), -1)
    columns = {}
    for i, estimate in enumerate(estimates.T):
        condition = cells.conditions.iloc[[i]].astype(object).iloc[0].dropna()
        heading = _heading(cells.values["parameter"].iloc[i], condition)
        columns[heading] = [f"{value:.3f}" for value in estimate]
    return beside(keys, columns)


def _heading(parameter: str, condition: pd.Series) -> str:
    labels = [
        f"{name}={level}" if isinstance(level, bool) else _label(level)
        for name, level in condition.items()
    ]
    return f"{parameter}[{', '.join(labels)}]" if labels else parameter

"""Individual differences: correlations and reliabilities that allow for errors of estimation."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
import scipy.linalg
from jaxtyping import Float

from jaxbeh.arguments import fold_name
from jaxbeh.columns import beside
from jaxbeh.data import numbers
from jaxbeh.data.groups import group_labels, split
from jaxbeh.data.labels import rows_among
from jaxbeh.data.reading import read_table
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError, ModelError, count, described, listing, suggest
from jaxbeh.inference.covariance import Likelihoods, covariances
from jaxbeh.results.questions.measure import LIMITS
from jaxbeh.results.questions.people import People, measured, populations

if TYPE_CHECKING:
    from jaxbeh.results.fit import Fit

_FEWEST = 5
_SHARES = [0.5, 0.025, 0.975]
_AT_ONCE = 2**20
_RUN = 4  # Consecutive trials.
_BY_CHANCE = 20


def reliability(fit: "Fit", quantity: str) -> pd.DataFrame:
    """See `Fit.reliability`."""
    rows = []
    notes = []
    for people in populations(fit, [quantity]):
        notes += _on_left_out(fit, people, "no usable estimate")
        drawn = covariances(people.likelihoods, fit._generator(1, None))
        batches = 1 + len(drawn) * len(people.keys) // _AT_ONCE
        shares = [_known_share(x, people.likelihoods) for x in np.array_split(drawn, batches)]
        rows.append(_row(people, {"parameter": quantity}, np.concatenate(shares)))
    return _table(rows, notes)


def _known_share(
    covariance: Float[np.ndarray, "draws q q"], likelihoods: Likelihoods
) -> Float[np.ndarray, " draws"]:
    """Of the first value's variance: what is not left in a person's posterior, on average."""
    posterior = np.linalg.inv(np.linalg.inv(covariance)[:, None] + likelihoods.precision)
    return 1 - posterior[..., 0, 0].mean(1) / covariance[:, 0, 0]


def correlate(fit: "Fit", quantity: str, covariate: Any) -> pd.DataFrame:
    """See `Fit.correlate`."""
    other, name = _other_quantity(fit, quantity, covariate)
    if other is fit:
        joint = [(people, 1) for people in populations(fit, [quantity, name])]
    else:
        joint = []
        of_other = populations(other, [name]) if other else []
        for people in populations(fit, [quantity]):
            if other:
                partner = _same_population(people, of_other)
            else:
                partner, name = _of_covariate(fit, people, covariate)
            joint.append((_joined(people, partner), people.likelihoods.shift.shape[1]))
    rows = []
    notes = []
    for people, second in joint:
        notes += _on_left_out(fit, people, "no usable estimate or no value to correlate it with")
        drawn = covariances(people.likelihoods, fit._generator(1, None))
        r = drawn[:, 0, second] / np.sqrt(drawn[:, 0, 0] * drawn[:, second, second])
        row = _row(people, {"parameter": quantity, "covariate": name}, r)
        rows.append(beside(row, {"p_positive": (r > 0).mean()}))
    return _table(rows, notes)


def _other_quantity(fit: "Fit", quantity: str, covariate: Any) -> tuple["Fit | None", str]:
    """The fit and the quantity that `covariate` names, if it is not data."""
    from jaxbeh.results.fit import Fit

    if isinstance(covariate, Fit):
        covariate = covariate, quantity
    match covariate:
        case (Fit() as other, str() as name):
            if other is not fit and _share_trials(fit, other):
                raise ModelError(
                    "The two fits have the same trials, so their errors are related, which would "
                    "pass for a correlation. Correlate two quantities of one fit, or fit each to "
                    "half of the trials."
                )
            return other, name
        case str():
            return _column_or_quantity(fit, covariate), covariate
        case (str() | os.PathLike(), str()):
            return None, ""
        case Mapping() | pd.Series() | pd.DataFrame():
            return None, ""
    raise ModelError(
        "`covariate` must be a column, another quantity, a dict or Series by person, or a pair "
        f"such as (other_fit, 'd'), not {described(covariate)}."
    )


def _share_trials(first: "Fit", second: "Fit") -> bool:
    outcomes = [x._tables["data"][sorted(x.model.response.outcomes)] for x in (first, second)]
    hashes = [pd.util.hash_pandas_object(x, index=False).to_numpy() for x in outcomes]  # pyright: ignore
    if len(np.unique(hashes[0])) > 100:  # They are continuous, so no order of the rows hides them.
        if _share_runs(*(x[x.nunique().idxmax()].to_numpy() for x in outcomes)):
            return True
        hashes = [np.sort(x) for x in hashes]
    return np.array_equal(hashes[0], hashes[1])


def _share_runs(first: np.ndarray, second: np.ndarray) -> bool:
    """Single times recur by chance. So might runs of them, but as often in reverse order."""

    def runs(values: np.ndarray) -> np.ndarray:
        table = pd.DataFrame({lag: pd.Series(values).shift(lag) for lag in range(_RUN)}).dropna()
        steps = table.diff(axis=1)
        is_unsorted = (steps > 0).any(axis=1) & (steps < 0).any(axis=1)
        return pd.util.hash_pandas_object(table[is_unsorted], index=False).to_numpy()  # pyright: ignore

    if not (first.dtype.kind == second.dtype.kind == "f"):
        return False
    ours = runs(first)
    forwards, backwards = (len(np.intersect1d(ours, runs(x))) for x in (second, second[::-1]))
    return forwards > 2 * backwards + _BY_CHANCE


def _column_or_quantity(fit: "Fit", name: str) -> "Fit | None":
    data = fit._tables["data"]
    is_column = fold_name(name) in map(fold_name, data.columns)
    try:
        fit._measure(name)
    except ModelError as error:
        if is_column:
            return None
        raise ModelError(
            f"{name!r} is no column of the data. {suggest(name, data.columns)} Nor is it a "
            f"quantity. {error}"
        ) from None
    if name in data:
        raise ModelError(
            f"{name!r} is both a column and a quantity. Give (fit, {name!r}) for the quantity, or "
            "the column's values as a Series by person."
        )
    return fit


def _of_covariate(fit: "Fit", people: People, covariate: Any) -> tuple[People, str]:
    person = list(people.keys.columns)
    if isinstance(covariate, str):
        data = fit._tables["data"]
        name = next(
            x for x in (covariate, *data) if x in data and fold_name(x) == fold_name(covariate)
        )
        rows = data[rows_among(data, people.group) == 0]
    elif isinstance(covariate, tuple | list):
        source, name = covariate
        rows = read_table(source, columns=[name], label_columns=person).frame
    else:
        rows, name = _as_table(covariate, person)
    rows = rows.dropna(subset=person)
    values = pd.Series(numbers.numbers(Table(rows), cast(str, name)), dtype=float)
    labels = split(rows, person)
    by_person = values.groupby(labels.codes)
    if (by_person.nunique() > 1).any():
        whose = group_labels(labels.keys[(by_person.nunique() > 1).to_numpy()])
        raise DataError(
            f"{name!r} has several values for {listing(whose)}, and a covariate has one for each "
            "person. Average it, or put it in a formula and ask for its slope with contrast()."
        )
    each = by_person.first().to_numpy()
    kept = np.flatnonzero(np.isfinite(each) & (rows_among(labels.keys, people.keys) >= 0))
    _require_enough(len(kept), people, labels.keys)
    if np.ptp(each[kept]) == 0:
        raise DataError(f"Everyone has the same {name!r}, so nothing can correlate with it.")
    return People(people.group, labels.keys.iloc[kept], measured(each[kept], None)), str(name)


def _as_table(covariate: Any, person: list[str]) -> tuple[pd.DataFrame, Any]:
    if isinstance(covariate, pd.DataFrame):
        spellings = {fold_name(name): name for name in person}
        table = covariate.rename(columns=lambda name: spellings.get(fold_name(name), name))
        others = [name for name in table if name not in person]
        if len(others) != 1 or not set(person) <= set(table):
            raise DataError(
                f"A table of covariates needs {listing(person)} and one other column, but has "
                f"{listing(covariate.columns)}."
            )
        return table, others[0]
    values = (
        pd.Series(covariate) if isinstance(covariate, pd.Series) else pd.Series(dict(covariate))
    )
    if values.index.nlevels != len(person):
        raise DataError(f"The covariate's labels must each name a person by {listing(person)}.")
    name = "covariate" if values.name in (None, *person) else str(values.name)
    keys = values.index.to_frame(index=False).set_axis(person, axis=1)
    return beside(keys, {name: values.to_numpy()}), name


def _same_population(people: People, candidates: list[People]) -> People:
    shared = [x for x in candidates if set(x.group.columns) <= set(people.group.columns)]
    same = [x for x in shared if rows_among(people.group, x.group)[0] == 0]
    if len(candidates) == 1 and not shared:
        same = candidates
    if len(same) != 1 or same[0].keys.shape[1] != people.keys.shape[1]:
        raise ModelError(
            "The people of the two fits cannot be paired. Give both the same `by`, and name "
            "people by as many columns in each."
        )
    return same[0]._replace(keys=same[0].keys.set_axis(people.keys.columns, axis=1))


def _joined(first: People, second: People) -> People:
    """The people who are in both. Their two sets of errors are independent."""
    place = rows_among(first.keys, second.keys)
    _require_enough(int((place >= 0).sum()), first, second.keys)
    first = first.only(np.flatnonzero(place >= 0))
    ours, theirs = first.likelihoods, second.only(place[place >= 0]).likelihoods
    pairs = zip(ours.precision, theirs.precision, strict=True)
    precision = np.array([scipy.linalg.block_diag(*pair) for pair in pairs])
    return first._replace(likelihoods=Likelihoods(precision, np.hstack([ours.shift, theirs.shift])))


def _require_enough(shared: int, people: People, others: pd.DataFrame) -> None:
    if shared < min(_FEWEST, len(people.keys)):
        raise DataError(
            f"Only {shared} of the fit's people ({listing(group_labels(people.keys), most=3)}) "
            f"have a value to correlate with, among {listing(group_labels(others), most=3)}. A "
            f"correlation needs at least {_FEWEST}."
        )


def _on_left_out(fit: "Fit", people: People, reason: str) -> list[str]:
    if len(people.keys) < _FEWEST:
        raise DataError(
            f"There are usable estimates for {count(len(people.keys), 'participant')}, and "
            f"individual differences need at least {_FEWEST}."
        )
    data = fit._tables["data"]
    everyone = split(data[rows_among(data, people.group) == 0], list(people.keys.columns)).keys
    absent = group_labels(everyone[rows_among(everyone, people.keys) < 0])
    if not absent:
        return []
    return [f"Left out {count(len(absent), 'participant')} with {reason}: {listing(absent)}."]


def _row(people: People, labels: Mapping[str, str], draws: np.ndarray) -> pd.DataFrame:
    limits = dict(zip(LIMITS, np.quantile(draws, _SHARES), strict=True))
    return beside(people.group.reset_index(drop=True), {**labels, "n": len(people.keys), **limits})


def _table(rows: list[pd.DataFrame], notes: list[str]) -> pd.DataFrame:
    if not rows:
        raise ModelError("No person has a finite interval for this quantity. See the fit's notes.")
    table = pd.concat(rows, ignore_index=True)
    table.attrs["notes"] = notes
    return table

"""A check's misfits in plain words."""

import pandas as pd

from jaxbeh.columns import beside
from jaxbeh.data.groups import group_labels, split
from jaxbeh.errors import listing
from jaxbeh.results.labelled import Labelled

_MOST_FINDINGS = 2
_MOST_PEOPLE = 5


def misfit_in_words(check: Labelled) -> str:
    """From "does not fit" on. A misfit that people share is named in place of any one person's."""
    misfits = check.rows(check.values["misfit"].to_numpy())
    people = check.keys.dropna().drop_duplicates()
    is_pooled = misfits.keys.isna().all(axis=1).to_numpy()
    who = ""
    if is_pooled.any():
        misfits = misfits.rows(is_pooled)
    else:
        named = group_labels(misfits.keys.drop_duplicates())
        labels = listing(named, most=_MOST_PEOPLE, quoted=False)
        who = f" {'/'.join(people.columns)} {labels} ({len(named):,} of {len(people):,})"
        if len(named) == 1:
            misfits = Labelled.of(misfits.values, conditions=misfits.conditions)
    extent = f"{check.values['misfit'].sum():,} of {len(check.values):,} summaries"
    return f"does not fit{who}: {'; and '.join(_findings(misfits))}. The check flags {extent}."


def _findings(misfits: Labelled) -> list[str]:
    """The gravest first: those that are most times the difference that begins to matter."""
    rows = misfits.values
    difference = rows["observed"] - rows["predicted"]
    labels = beside(misfits.keys, misfits.conditions).map(str)
    rows = rows.assign(
        cell=split(labels, list(labels)).codes,
        is_share=rows["percentile"].isna(),
        is_over=difference > 0,
        size=difference.abs(),
        gravity=difference.abs() / rows["slight"],
    )
    rows = rows.sort_values("gravity", ascending=False, kind="stable")
    findings = []
    for _, of_things in rows.groupby(["things", "is_share"], sort=False):
        for _, alike in of_things.groupby("is_over", sort=False):
            largest = alike.nlargest(1, "size")
            in_its_cell = alike[alike["cell"] == largest["cell"].item()]
            moves_median = bool((in_its_cell["percentile"] == 50).any())
            findings.append(
                _finding(misfits.rows(largest.index.to_numpy()), moves_median=moves_median)
            )
    return findings[:_MOST_FINDINGS]


def _finding(largest: Labelled, *, moves_median: bool) -> str:
    row = largest.values.iloc[0]
    things = row["things"]
    is_over = row["observed"] > row["predicted"]
    place = [*_named(largest.keys), *_named(largest.conditions)]
    if pd.isna(row["percentile"]):
        shares = f"{row['observed']:.0%} against {row['predicted']:.0%}"
        said = f"{things} are {'more' if is_over else 'less'} common than it predicts, {shares}"
        return f"{said} ({', '.join(place)})" if place else said

    size = abs(row["observed"] - row["predicted"])
    amount = f"{size:.2g}" if size < 100 else f"{size:,.0f}"
    under, over, least, most = "lower", "higher", "lowest", "highest"
    if row["is_time"]:
        amount = f"{1000 * size:.0f} ms" if size < 1 else f"{size:.1f} s"
        under, over, least, most = "faster", "slower", "fastest", "slowest"
    if not moves_median:
        things = f"the {least if row['percentile'] < 50 else most} {things}"
    where = ", ".join([*place, f"{row['percentile']:.0f}th percentile"])
    return (
        f"{things} are {over if is_over else under} than it predicts, by up to {amount} ({where})"
    )


def _named(labels: pd.DataFrame) -> list[str]:
    """`coherence 0.032`, for each label of the one row."""
    return [
        f"{name} {label:g}" if isinstance(label, float) else f"{name} {label}"
        for name, label in labels.astype(object).iloc[0].dropna().items()
    ]

"""Differences, slopes and interactions: of conditions, or of groups that were fitted apart."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxbeh.arguments import names
from jaxbeh.columns import assigned, beside, make_room, unused
from jaxbeh.data.groups import group_label, group_labels, split
from jaxbeh.data.labels import positions
from jaxbeh.design.matrix import is_factor
from jaxbeh.errors import ModelError, listing, suggest
from jaxbeh.results import intervals
from jaxbeh.results.labelled import Labelled
from jaxbeh.results.questions import weights
from jaxbeh.results.questions.across_fits import AcrossFits, require_one_fit_each
from jaxbeh.results.questions.answers import in_each_group, known_columns, with_test
from jaxbeh.results.questions.grid import (
    At,
    Grid,
    constant_within,
    crossed,
    spelled_as_known,
    stated_rows,
)
from jaxbeh.results.questions.measure import LIMITS, Measure
from jaxbeh.results.questions.weights import Contrasts, Slope

if TYPE_CHECKING:
    from jaxbeh.results.fit import Fit

AVERAGE = "average"
Columns = str | Sequence[str] | None

_NUMBERS = [*LIMITS, "z"]
_READ_AS = re.compile(r"([CI])\(\s*`?(.*?)`?\s*\)")


class _Asked(NamedTuple):
    """Columns, under their names in the cells or the traits."""

    between: list[str]
    within: list[str]
    is_slope: Mapping[str, bool]  # Where the user has said, with I(x) or C(x).


def contrast(
    fit: "Fit",
    quantity: str,
    between: Columns,
    within: Columns,
    *,
    average: bool,
    at: At | None = None,
    accumulator: Any = None,
) -> pd.DataFrame:
    """See `Fit.contrast`."""
    measure = fit._measure(quantity)
    measure.require_comparable()
    grid = measure.grid
    own_variables = [name for name in grid.variables if name in grid.design.per_option]
    traits = fit._traits()
    headings = dict(zip(traits, make_room(traits, own_variables), strict=True))
    traits = traits.rename(columns=headings)
    by = [str(headings[name]) for name in fit.by]
    asked = _asked(grid, own_variables, headings, names(between), names(within))

    of_people = _between_people(grid, traits, by, asked) if average else []
    between_fits = [name for name in asked.between if name not in of_people]
    asked = asked._replace(between=between_fits, within=[*asked.within, *of_people])

    given = grid.typed(stated_rows(at, known_columns(fit)))
    slopes, given = _slopes(grid, asked, given)
    unnamed = (x for x in own_variables if x not in (*asked.between, *asked.within))
    of_accumulators = [name for name in unnamed if not grid.is_continuous(name)]
    apart = [*asked.within, *given.columns, *(() if accumulator == AVERAGE else of_accumulators)]
    apart = [name for name in names(apart) if name not in asked.between]
    between_cells = [name for name in asked.between if name in grid.known]
    within_cells = [name for name in apart if name in grid.known]
    within_traits = [name for name in apart if name not in grid.known]
    cells = grid.conditions([*between_cells, *within_cells], given)
    of_cells = weights.contrasts_of(cells, between_cells, within_cells, slopes)

    if not of_cells.names:
        rows = Labelled.of(pd.DataFrame())
    elif between_cells == asked.between:
        keys = traits[list(names([*by, *within_traits]))]
        rows = _in_each_fit(measure, of_cells, keys, with_limits=not average)
    else:
        of_traits = [name for name in asked.between if name not in between_cells]
        of_fits = asked._replace(between=of_traits, within=within_traits)
        rows = _across_fits(measure, of_cells, traits, by, of_fits, with_limits=not average)
    if rows.values.empty:
        raise ModelError(
            f"No two levels of {listing(asked.between)} can be compared within {apart}."
        )
    if set(within_cells) & set(grid.grouping_columns):  # Each is in only some of the fits.
        rows = rows.rows(rows.values["estimate"].notna().to_numpy())
    if accumulator not in (None, AVERAGE):
        rows = _of_accumulator(rows, measure.name, of_accumulators, accumulator)
    if average:
        over = [name for name in by if name not in apart]
        if between_cells != asked.between:
            over = [name for name in by if name in within_traits]
        rows = _averaged(rows, [name for name in over if name not in of_people], of_people)
    rows.values.insert(0, "parameter", measure.name)
    table = rows._replace(values=with_test(rows.values, fit.method)).table()
    table.attrs["notes"] = _on_pairing(traits, by, asked)
    return table


def _between_people(
    grid: Grid, traits: pd.DataFrame, by: Sequence[str], asked: _Asked
) -> list[str]:
    """Those compared columns that tell sets of people apart, where others tell their fits apart."""
    people = [name for name in asked.within if name in by]
    of_fits = [name for name in asked.between if name not in grid.known]
    if not people:
        return []
    constant = constant_within(traits, people, of_fits)
    if len(constant) == len(of_fits):
        return []
    return [name for name in constant if not _is_along(traits[name], by, asked)]


def _on_pairing(traits: pd.DataFrame, by: Sequence[str], asked: _Asked) -> list[str]:
    """The same label in two sets may be one person's two sessions, or two people."""
    compared = [name for name in asked.between if name in traits]
    unnamed = [name for name in by if name not in (*asked.between, *asked.within)]
    within = [name for name in asked.within if name in traits]
    if not (compared and unnamed and traits.duplicated([*unnamed, *within]).any()):
        return []
    return [
        f"The same labels of {listing(unnamed)} are on both sides, and were taken for different "
        f"people. If they are the same people, pair them: within={unnamed[0]!r}, average=True."
    ]


def _asked(
    grid: Grid,
    own_variables: Sequence[str],
    headings: Mapping[Any, Any],
    between: Sequence[str],
    within: Sequence[str],
) -> _Asked:
    known = names([*grid.known, *headings.values()])

    def column(name: str) -> str:
        complaint = (
            f"Cannot compare by {name!r}: it is neither in this parameter's formula nor constant "
            "within each group"
        )
        return spelled_as_known(_meant(name, own_variables, headings), known, complaint)

    compared = []
    is_slope = {}
    for name in between:
        read_as = None if name in known else _READ_AS.fullmatch(name)
        compared.append(column(read_as[2] if read_as else name))
        if read_as:
            is_slope[compared[-1]] = read_as[1] == "I"
    apart = grid.with_whole_groupings([column(name) for name in within])
    for name in compared:
        if name in apart:
            raise ModelError(f"{name!r} cannot be both `between` and `within`.")
    return _Asked(list(names(compared)), apart, is_slope)


def _meant(name: str, variables: Sequence[str], headings: Mapping[Any, Any]) -> str:
    """A model's own variable can share its name with a column, as a race's `match` does."""
    if name in variables and name in headings:
        raise ModelError(
            f"{name!r} is both the model's own variable and a column of the data. Write "
            f"'{name}()' for the variable, or {headings[name]!r} for your column."
        )
    bare = str(name).removesuffix("()")
    return bare if bare in variables else name


def _slopes(
    grid: Grid, asked: _Asked, given: pd.DataFrame
) -> tuple[dict[str, Slope], pd.DataFrame]:
    """Those of the numeric predictors, and the rows that are `given` at the values they need."""
    slopes = {}
    for name in (x for x in asked.between if x in grid.known):
        is_label = name in grid.grouping_columns
        column = grid.column(name)
        if is_label or column.dtype == "category":
            _require_no_slope(name, asked)
            continue
        observed = column.to_numpy()
        values = given[name].unique() if name in given else observed
        count = len(np.unique(values))
        if not asked.is_slope.get(name, count != 2):
            continue
        slopes[name] = Slope.at(values[0], observed) if count == 1 else Slope.over(values)
        others = given.drop(columns=[name], errors="ignore")
        others = split(others, list(others)).keys
        given = crossed(others, pd.DataFrame({name: slopes[name].values}))
    return slopes, given


def _require_no_slope(name: str, asked: _Asked) -> None:
    if asked.is_slope.get(name):
        raise ModelError(f"{name!r} holds labels, so it has no slope. Leave out the I().")


def _in_each_fit(
    measure: Measure, contrasts: Contrasts, keys: pd.DataFrame, *, with_limits: bool
) -> Labelled:
    if with_limits:
        numbers = measure.intervals(contrasts.sums, tested=True)
    else:
        numbers = measure.estimates(contrasts.sums)[..., None].repeat(len(_NUMBERS), axis=2)
    group, row, strata = in_each_group(keys, contrasts.strata)
    values = pd.DataFrame(numbers[group, row], columns=_NUMBERS)
    values.insert(0, "contrast", [weights.joint_name(contrasts.names[i]) for i in row])
    return Labelled.of(values, keys=beside(keys.iloc[group], strata))


def _across_fits(
    measure: Measure,
    contrasts: Contrasts,
    traits: pd.DataFrame,
    by: Sequence[str],
    asked: _Asked,
    *,
    with_limits: bool,
) -> Labelled:
    """For each set of groups and each sum of cells, every comparison of the groups."""
    require_one_fit_each(traits, by, [*asked.between, *asked.within])
    numeric = [name for name in asked.between if _is_along(traits[name], by, asked)]
    if len(numeric) > 1:
        raise ModelError(f"Fits can be compared along only one number, not {listing(numeric)}.")
    factors = [name for name in asked.between if name not in numeric]
    of_slope = tuple(map(weights.slope_name, numeric))
    along = traits[numeric[0]].to_numpy(dtype=float, na_value=np.nan) if numeric else None
    fits = AcrossFits(measure, contrasts.sums, with_limits=with_limits)
    sets = split(traits, asked.within)
    rows = []
    for i, groups in enumerate(sets.members()):
        for comparison in weights.comparisons(traits.iloc[groups], factors, {}):
            members = [groups[comparison.sets == j] for j in range(len(comparison.weights))]
            if not all(map(len, members)):
                continue
            for j, numbers in enumerate(fits.compared(members, comparison.weights, along)):
                name = weights.joint_name(contrasts.names[j] + of_slope + comparison.names)
                rows.append((i, j, name, *numbers))
    table = pd.DataFrame(rows, columns=["set", "sum", "contrast", *_NUMBERS])
    table = table.sort_values(["set", "sum"], kind="stable")
    keys = beside(sets.keys.iloc[table.pop("set")], contrasts.strata.iloc[table.pop("sum")])
    return Labelled.of(table, keys=keys)


def _is_along(trait: pd.Series, by: Sequence[str], asked: _Asked) -> bool:
    """Numbers are labels if they name fits, or if each of them has fits enough for a t test."""
    name = str(trait.name)
    if is_factor(trait, False):
        _require_no_slope(name, asked)
        return False
    sizes = trait.value_counts()
    return asked.is_slope.get(name, name not in by and len(sizes) > 2 and sizes.min() < 2)


def _of_accumulator(
    rows: Labelled, quantity: str, variables: Sequence[str], accumulator: Any
) -> Labelled:
    """The rows at one level of the model's own `variables`, or at a tuple of levels."""
    if not variables:
        raise ModelError(f"This contrast of {quantity!r} is the same for every accumulator.")
    labels = pd.Series(group_labels(rows.keys[list(variables)]))
    is_chosen = positions(labels, [group_label(accumulator)]) == 0
    if not is_chosen.any():
        known = suggest(group_label(accumulator), [*labels.unique(), AVERAGE])
        raise ModelError(f"No accumulator has {'/'.join(variables)} {accumulator!r}. {known}")
    return rows.rows(is_chosen)


def _averaged(rows: Labelled, over: list[str], between: Sequence[str]) -> Labelled:
    """The mean of each difference `over` these keys, or its comparison `between` sets of them."""
    if not over:
        raise ModelError(
            "There is nothing to average over. `average` needs a difference for each of several "
            "`by` groups; name the column that pairs them in `within`."
        )
    others = [str(name) for name in rows.keys if name not in (*over, *between)]
    pair = unused("contrast", rows.keys.columns)
    labels = assigned(rows.keys, {pair: rows.values["contrast"]})
    require_one_fit_each(labels, over, [*others, *between, pair])
    sets = split(labels, [*others, pair])
    estimates: Float[np.ndarray, " rows"] = rows.values["estimate"].to_numpy()
    tests = []
    for i, members in enumerate(sets.members()):
        for comparison in weights.comparisons(labels.iloc[members], between, {}):
            each = range(len(comparison.weights))
            samples = [estimates[members[comparison.sets == j]] for j in each]
            numbers = intervals.t_test(list(map(intervals.mean_of, samples)), comparison.weights)
            name = weights.joint_name([*comparison.names, sets.keys[pair].iloc[i]])
            tests.append((i, name, np.isfinite(np.concatenate(samples)).sum(), *numbers))
    values = pd.DataFrame(tests, columns=["set", "contrast", "n", *_NUMBERS])
    keys = sets.keys[others].iloc[values.pop("set")]
    return Labelled.of(values, keys=keys)

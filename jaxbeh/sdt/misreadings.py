"""Signs that a column of answers does not mean what it is taken to. Each only stops and asks.

A user who lists the scale with `ratings=`, or a label with `signal=` or `yes=`, has answered.
"""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy.special
from jaxtyping import Bool, Float, Int

from jaxbeh.data import accuracy, numbers
from jaxbeh.data.table import Table
from jaxbeh.errors import DataError
from jaxbeh.sdt.columns import AnswerColumns

Trials = Int[np.ndarray, " rows"]  # How many each row stands for.

_CHANCE = 0.5
_WEAKEST_AREA = 0.57  # Under the ROC, where d' is 0.25.
# Confidence with no sign has an area of 0.55 to 0.63 in 15 experiments on recognition, since old
# items are answered more surely. But all of that comes from its highest levels.
_WEAK_AREA = 0.66
_FLAT_AREA = 0.53
_LIKELY = 2  # Standard errors, as is the next.
_CLEAR = 3
_FEW = 5  # Trials.
_ENOUGH = 20  # Trials.
_MOST_CODED = 0.1  # The share of trials that may have no answer, for a value alone to be suspect.
_MOSTLY = 0.9
# Log likelihood ratios for a code against a true end of the scale.
_SHOWS_A_CODE = 4
_SHOWS_AN_END = -2
_ACCURACY = re.compile(r"corr|acc|err|right|wrong", re.IGNORECASE)


def codes_at_ends(
    scale: Float[np.ndarray, " n"],
    used: Float[np.ndarray, " n"],
    tracked: Float[np.ndarray, " n"],
    *,
    is_signed: bool,
) -> Bool[np.ndarray, " n"]:
    """Which ends of a scale may be codes for no answer, as 0 may be beside 1 to 6.

    Of the trials that `used` each value, `tracked` are signals, or for confidence right answers.
    That share rises along a true scale, while a code has the share of all trials.
    """
    is_code = np.zeros(len(scale), dtype=bool)
    if len(scale) < 3:
        return is_code
    # Most scales of signal and noise have as many ratings for one as for the other.
    may_be_one_over = len(scale) % 2 == 1 or not is_signed
    is_usual_code = (
        scale[0] != -scale[-1] and (scale[0] < 0 or (scale[0] == 0 and may_be_one_over)),
        scale[-1] == 9 and may_be_one_over,
    )
    for end, inwards, counted in (0, 1, tracked), (-1, -2, used - tracked):
        if used[end] == 0:
            continue
        pair = [end, inwards]
        evidence = _evidence_of_code(counted[pair], used[pair], counted.sum() / used.sum())
        is_suspect = is_usual_code[end] and used[end] < _MOST_CODED * used.sum()
        is_code[end] = evidence > (_SHOWS_AN_END if is_suspect else _SHOWS_A_CODE)
    return is_code


def _evidence_of_code(
    counted: Float[np.ndarray, " 2"], used: Float[np.ndarray, " 2"], overall: float
) -> float:
    """For an end's share being `overall`, against its being at most its neighbour's."""

    def log_likelihood(shares: Float[np.ndarray, " 2"]) -> float:
        of_counted = scipy.special.xlogy(counted, shares)
        return float((of_counted + scipy.special.xlogy(used - counted, 1 - shares)).sum())

    shares = counted / used.clip(1e-300)
    in_order = shares if shares[0] <= shares[1] else np.full(2, counted.sum() / used.sum())
    return log_likelihood(np.array([overall, shares[1]])) - log_likelihood(in_order)


def require_signed(
    form: AnswerColumns, table: Table, signal: Bool[np.ndarray, " rows"], trials: Trials
) -> None:
    """Ask about ratings that seem to say how sure an answer was, and not which it was."""
    if form.ratings or trials[signal].sum() == 0 or trials[~signal].sum() == 0:
        return
    rating = _places(table, str(form.rating))
    area = _area(rating, signal, trials)
    confirm = (
        "If they do run from surest noise to surest signal, list the scale in that order with "
        "`ratings=`."
    )
    for name, is_accuracy, yes in _possible_answers(form, table, signal):
        if _is_confidence_in(yes, rating, signal, trials):
            response = f"response={name!r}"
            if is_accuracy:
                response = f"the answers that {name!r} scores as `response`,"
            raise DataError(
                f"The column {form.rating!r} seems to say how sure each answer was, and not which "
                f"it was: {name!r} shows that people told signal from noise better than these "
                f"ratings do. If so, give {response} and confidence={form.rating!r} in place of "
                f"`rating`. {confirm}"
            )
    if area < 1 - _WEAKEST_AREA:
        raise DataError(
            f"The ratings in {form.rating!r} are lower for signals than for noise. If a low number "
            "is a surer signal, list the scale from high to low with `ratings=`. Otherwise check "
            f"which label means signal, and that they are not confidence alone. {confirm}"
        )
    if area < _WEAKEST_AREA or (area < _WEAK_AREA and _is_flat_below(rating, signal, trials)):
        raise DataError(
            f"The ratings in {form.rating!r} hardly tell signal from noise (the area under their "
            f"ROC is {area:.2f}). If they say only how sure each answer was, give the column of "
            f"yes and no as `response`, and confidence={form.rating!r} in place of `rating`. "
            + confirm
        )


def _is_flat_below(
    rating: Int[np.ndarray, " rows"], signal: Bool[np.ndarray, " rows"], trials: Trials
) -> bool:
    """Whether the lower half of the scale does not tell signal from noise."""
    is_low = rating <= max(rating.max() // 2, 1)
    return _area(rating, signal, trials * is_low) < _FLAT_AREA


def require_both_answers(form: AnswerColumns, yes: Bool[np.ndarray, " rows"]) -> None:
    """Rows with no confidence have been left out, and may have been all those of one answer."""
    if yes.all() or not yes.any():
        raise DataError(
            f"Every row with a value in {form.confidence!r} has the same {form.response!r}. If "
            "confidence was asked after only one answer, make one column that runs from surest "
            "noise to surest signal, with one value for the other answer, and give it as `rating`."
        )


def require_above_chance(
    form: AnswerColumns,
    signal: Bool[np.ndarray, " rows"],
    yes: Bool[np.ndarray, " rows"],
    trials: Trials,
) -> None:
    """Ask where the usual reading of both columns makes yes the answer to noise."""
    if form.signal or form.yes:
        return
    answers = yes.astype(int)
    if _area(answers, signal, trials) < 1 - _WEAKEST_AREA and _z(answers, signal, trials) < -_CLEAR:
        raise DataError(
            f"With the usual reading of {form.stimulus!r} and {form.response!r}, yes is said more "
            "often to noise than to signals, so d would be negative. Say which label means signal "
            "with `signal=`, and which means yes with `yes=`."
        )


def require_unsigned(
    form: AnswerColumns,
    table: Table,
    signal: Bool[np.ndarray, " rows"],
    yes: Bool[np.ndarray, " rows"],
    trials: Trials,
) -> None:
    """Ask about confidence that holds the answer too, or that runs from most to least sure."""
    if form.ratings or np.isnan(numbers.parse(table.frame[form.confidence])[0]).any():
        return
    confidence = _places(table, str(form.confidence))
    confirm = "Otherwise list its levels from least to most sure with `ratings=`."
    has_both = min(trials[yes].sum(), trials[~yes].sum()) >= _ENOUGH
    if has_both and _separates(confidence, yes, trials):
        raise DataError(
            f"The column {form.confidence!r} has low values with one answer and high values with "
            "the other. If it is a whole scale from surest noise to surest signal, give "
            f"rating={form.confidence!r}, with no `response` or `confidence`. {confirm}"
        )
    is_right = yes == signal
    is_above_chance = np.average(is_right, weights=trials + 1e-300) > _CHANCE
    if is_above_chance and _z(confidence, is_right, trials) < -_CLEAR:
        raise DataError(
            f"Answers are less often right where {form.confidence!r} is higher. If a low number is "
            f"surer, list its levels from high to low with `ratings=`. {confirm}"
        )


def _places(table: Table, name: str) -> Int[np.ndarray, " rows"]:
    return np.unique(numbers.parse(table.frame[name])[0], return_inverse=True)[1]


def _area(
    place: Int[np.ndarray, " rows"], kind: Bool[np.ndarray, " rows"], trials: Trials
) -> float:
    """The chance that a trial of this kind has a higher place than another, with ties halved."""
    size = place.max() + 1
    of_kind = np.bincount(place, trials * kind, size)
    of_others = np.bincount(place, trials * ~kind, size)
    pairs = of_kind.sum() * of_others.sum()
    return float(of_kind @ (of_others.cumsum() - of_others / 2) / pairs) if pairs else _CHANCE


def _separates(
    place: Int[np.ndarray, " rows"], kind: Bool[np.ndarray, " rows"], trials: Trials
) -> bool:
    """Whether trials of this kind are all but always on one side of the others."""
    return abs(_area(place, kind, trials) - _CHANCE) > 0.49


def _z(place: Int[np.ndarray, " rows"], kind: Bool[np.ndarray, " rows"], trials: Trials) -> float:
    """Mann and Whitney's, for that chance. Ties make it a little small."""
    pairs = float(trials[kind].sum()) * float(trials[~kind].sum())
    return (_area(place, kind, trials) - _CHANCE) * np.sqrt(12 * pairs / (trials.sum() + 1))


def _possible_answers(
    form: AnswerColumns, table: Table, signal: Bool[np.ndarray, " rows"]
) -> Iterator[tuple[str, bool, Float[np.ndarray, " rows"]]]:
    """Each other column with two usual values, whether it is of accuracy, and what it says.

    That is 1 or 0, or NaN where it has a rare value or none.
    """
    for name in table.frame.columns.difference(list(form.outcomes), sort=False):
        column = table.frame[name]
        codes, _ = pd.factorize(column.astype(str) if column.dtype == object else column)
        sizes = np.bincount(codes[codes >= 0], minlength=2)
        first, second = np.argsort(-sizes, kind="stable")[:2]
        if sizes[second] == 0 or sizes[first] + sizes[second] < _MOSTLY * len(codes):
            continue
        if _ACCURACY.search(str(name)):
            scores = accuracy.scores(column)
            yield name, True, np.where(signal, scores, 1 - scores)
        else:
            yield name, False, np.select([codes == first, codes == second], [1.0, 0.0], np.nan)


def _is_confidence_in(
    answer: Float[np.ndarray, " rows"],
    rating: Int[np.ndarray, " rows"],
    signal: Bool[np.ndarray, " rows"],
    trials: Trials,
) -> bool:
    """Whether the ratings rise with a signal after one of these answers, and fall after the other.

    A slight fall is enough where the answers beat the ratings, as they never do true ones.
    """
    trials = trials * ~np.isnan(answer)
    yes = answer == 1
    if np.bincount(2 * yes + signal, trials, 4).min() < _FEW:
        return False
    if _separates(rating, yes == signal, trials):  # The column is the ratings' own accuracy.
        return False
    if _z(yes.astype(int), signal, trials) < 0:
        yes = ~yes
    place = yes.astype(int)
    ratings_distance = abs(_area(rating, signal, trials) - _CHANCE)
    is_better = _area(place, signal, trials) - _CHANCE > ratings_distance
    fall, rise = sorted(_z(rating, signal, trials * side) for side in (yes, ~yes))
    is_folded = rise >= 0 and fall <= (0 if is_better else -_LIKELY)
    return is_folded and _z(place, signal, trials) > _CLEAR

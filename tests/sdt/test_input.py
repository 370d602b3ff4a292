import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbeh as jb
from jaxbeh.core.preparation import prepare
from jaxbeh.core.request import Request

YES_NO = {"stimulus": "old", "response": "said"}
RATED = {"stimulus": "old", "rating": "rating"}


@pytest.fixture(scope="module")
def rows():
    generator = np.random.default_rng(0)
    old = np.resize([0, 1], 600)
    rating = np.digitize(generator.normal(old), [-0.5, 0.5, 1.2]) + 1
    people = np.repeat(["s10", "s2", "007"], 200)
    return pd.DataFrame({"subject": people, "old": old, "rating": rating, "said": (rating > 2) * 1})


def answers(data, **options):
    return prepare(jb.SDT(**options), Request(data)).stored["answers"]


@pytest.mark.parametrize(
    ("no", "yes"),
    [
        ("no", "yes"),
        ("New", " OLD"),
        ("FALSE", "TRUE"),
        (False, True),
        ("noise", "signal"),
        (0.0, 1.0),
    ],
)
def test_listed_codings_are_read_alike_from_a_table_or_a_file(rows, no, yes, tmp_path):
    coded = rows.assign(**{name: rows[name].map({0: no, 1: yes}) for name in ("old", "said")})
    coded.to_csv(tmp_path / "a.csv", sep=";", index=False)
    for source in (coded, tmp_path / "a.csv"):
        pd.testing.assert_frame_equal(answers(source, **YES_NO), answers(rows, **YES_NO))


@pytest.mark.parametrize(
    ("no", "yes"), [(2, 1), (1, 2), ("m", "z"), (-1, 1), ("n", "y"), ("old", "lure")]
)
@pytest.mark.parametrize(("column", "option"), [("old", "signal"), ("said", "yes")])
def test_another_coding_is_asked_about_and_never_guessed(rows, no, yes, column, option):
    coded = rows.assign(**{column: rows[column].map({0: no, 1: yes})})
    with pytest.raises(jb.DataError, match=f"{option}="):
        answers(coded, **YES_NO)
    told = answers(coded, **YES_NO, **{"signal": 1, "yes": 1, option: yes})
    pd.testing.assert_frame_equal(told, answers(rows, **YES_NO))


def test_one_side_reversed_asks_for_the_other(rows):
    with pytest.raises(jb.DataError, match="Give both"):
        answers(1 - rows[["old", "said"]].assign(subject=rows.index // 200), **YES_NO, signal=0)


def test_ratings_can_be_cut_reversed_or_words(rows):
    cut = answers(rows, stimulus="old", response="rating", yes=[3, 4])
    pd.testing.assert_frame_equal(cut, answers(rows, **YES_NO))
    words = ["sure new", "new", "old", "sure old"]
    for scale in (words, [4, 3, 2, 1]):
        coded = rows.assign(rating=[scale[i - 1] for i in rows["rating"]])
        pd.testing.assert_frame_equal(
            answers(coded, **RATED, ratings=scale), answers(rows, **RATED)
        )
    signed = rows.assign(rating=rows["rating"].map({1: -2, 2: -1, 3: 1, 4: 2}))
    pd.testing.assert_frame_equal(answers(signed, **RATED), answers(rows, **RATED))


@pytest.mark.parametrize(
    ("options", "column", "value", "message"),
    [
        (RATED, "rating", 9, "9 in row 5, which may be outside the scale"),
        (RATED, "rating", 2.5, "2.5 in row 5"),
        (RATED, "rating", "x", "'x' in row 5"),
        (RATED | {"ratings": [1, 2, 3, 4]}, "rating", 5, "5 in row 5, outside the scale"),
        (YES_NO, "said", "timeout", "'timeout' in row 5"),
        (YES_NO | {"yes": 1}, "said", -1, "unclear that each means no"),
        (YES_NO, "old", 2, "2 in row 5"),
    ],
)
def test_a_stray_label_is_named_with_its_row(rows, options, column, value, message):
    spoiled = rows.astype({column: object})
    spoiled.loc[5, column] = value
    with pytest.raises(jb.DataError, match=message):
        answers(spoiled, **options)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("hits", 61, "exceeds 'n_signal' in row 7"),
        ("false_alarms", -1, "-1 in row 7"),
        ("hits", 0.8, "row 7. They look like rates"),
        ("n_noise", "many", "'many' in row 7"),
    ],
)
def test_impossible_counts_are_named_with_their_rows(counts, column, value, message):
    spoiled = counts.astype({column: object})
    spoiled.loc[7, column] = value
    with pytest.raises(jb.DataError, match=message):
        jb.fit(jb.SDT(), spoiled)


def test_too_little_to_fit_is_refused(counts, rows):
    with pytest.raises(jb.DataError, match=r"only one person, '3' in 'subject' \(row 3\)"):
        jb.fit(jb.SDT("d ~ (1 | subject)"), counts[3:4])
    with pytest.raises(jb.DataError, match="no noise trials"):
        jb.fit(jb.SDT(**YES_NO), rows, where={"old": 1})
    with pytest.raises(jb.DataError, match="For a row per trial"):
        jb.fit(jb.SDT(), rows)
    strength = np.where(rows["old"], np.resize(["weak", "weak", "strong", "strong"], 600), "new")
    with pytest.raises(jb.ModelError, match="only signal trials or only noise"):
        jb.fit(jb.SDT("d ~ strength", **YES_NO), rows.assign(strength=strength))


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        (["dprime ~ a"], {}, "Did you mean 'd'"),
        (["c ~ old"], YES_NO, "cannot also be a predictor"),
        (["sigma_s ~ a"], {"variance": "equal"}, "holds sigma_s at 1"),
        ([], {"stimulus": "old"}, "one of `response`"),
        ([], YES_NO | RATED, "one of `response`"),
        ([], {"yes": 1}, "goes with `response`"),
        ([], {"priors": "vague"}, "'lages'"),
        ([], {"stimulus": "a", "response": "A"}, "named as both"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(formulas, options, message):
    with pytest.raises(jb.ModelError, match=message):
        jb.SDT(*formulas, **options)


def test_rows_left_out_or_added_up_are_counted(counts):
    data = pd.concat([counts.assign(study="a"), counts.assign(study="b")], ignore_index=True)
    data.loc[[0, 40], "hits"] = np.nan
    notes = " ".join(prepare(jb.SDT(), Request(data, pool=True)).notes)
    assert "Left out 2 rows with no value in 'hits'" in notes
    assert "No usable trial is left for subject 0" in notes
    assert "Added up 78 rows of counts that the model does not tell apart" in notes
    apart = jb.fit(jb.SDT(subject=["study", "subject"]), data, method="moments")
    assert len(apart.subjects()) == 78
    assert not any("Added up" in note for note in apart.notes)


def test_counts_that_repeat_an_id_are_added_only_over_blocks(counts):
    def twice(**columns):
        halves = {name: np.repeat(x, len(counts)) for name, x in columns.items()}
        return pd.concat([counts, counts], ignore_index=True).assign(**halves)

    with pytest.raises(jb.DataError, match=r"subject=\['paper', 'subject'\]"):
        prepare(jb.SDT(), Request(twice(paper=["a", "b"])))
    with pytest.raises(jb.DataError, match="no column tells them apart"):
        prepare(jb.SDT(), Request(twice(), by=("subject",)))
    with pytest.raises(jb.DataError, match="repeat a subject"):
        prepare(jb.SDT(), Request(pd.concat([twice(block=[1, 2])] * 2)))
    notes = prepare(jb.SDT(), Request(twice(block=[1, 2]))).notes
    assert "Added up 80 rows of counts over the values of 'block'." in notes


def test_answers_below_chance_and_one_sided_predictors_are_asked_about():
    rows = pd.DataFrame({"old": [0, 0, 1, 1], "said": [0, 1, 0, 1], "n": [10, 40, 40, 10]})
    columns = {"stimulus": "old", "response": "said", "count": "n"}
    with pytest.raises(jb.DataError, match="d would be negative"):
        prepare(jb.SDT(**columns), Request(rows))
    prepare(jb.SDT(**columns, signal=1, yes=1), Request(rows))
    studied = pd.concat([rows.assign(times=0), rows[2:].assign(times=3)])
    with pytest.raises(jb.ModelError, match="'times' varies only on signal trials"):
        jb.fit(jb.SDT("d ~ times", **columns, signal=1, yes=1), studied, method="mle")


@settings(max_examples=10)
@given(st.randoms())
def test_trials_weighted_rows_and_counts_give_one_estimate(counts, random):
    kinds = [(1, 1, counts["hits"]), (1, 0, 60 - counts["hits"])]
    kinds += [(0, 1, counts["false_alarms"]), (0, 0, 60 - counts["false_alarms"])]
    weighted = pd.concat(counts[["subject"]].assign(old=a, said=b, k=k) for a, b, k in kinds)
    weighted = weighted.sample(frac=1, random_state=random.randrange(99), ignore_index=True)
    single = weighted.loc[weighted.index.repeat(weighted["k"])]
    forms = [({}, counts), (YES_NO | {"count": "k"}, weighted), (YES_NO, single)]
    found = [jb.fit(jb.SDT(**options), data, method="moments").summary() for options, data in forms]
    for other in found[1:]:
        np.testing.assert_allclose(other["estimate"], found[0]["estimate"], rtol=1e-10)

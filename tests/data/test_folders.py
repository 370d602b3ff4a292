import re
import shutil

import numpy as np
import pandas as pd
import pytest

import jaxbeh as jb

TRIALS = "trial,key,rt\n1,a,500\n2,b,600\n"


@pytest.fixture
def folder(tmp_path):
    def make(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return tmp_path

    return make


def test_what_else_a_folder_holds_is_passed_over_and_named(folder):
    others = {"s2.txt": TRIALS, "old/s1.csv": TRIALS, "quit.csv": "trial,key,rt\n"}
    others |= {"people.csv": "id,age\n1,20\n", "README.txt": "rt\nis in ms", "s2.log": TRIALS}
    others |= {"._s2.csv": "\0", "results/fit.nc": "", "results/trials.csv": TRIALS}
    path = folder({"s10.csv": "RT;Key\n\n700;a\n", "s2.csv": TRIALS + "\n", **others})
    table = jb.read(path, rt="rt", columns="key")
    assert table["file"].tolist() == ["s2.csv", "s2.csv", "s10.csv"]
    assert table["rt"].tolist() == [0.5, 0.6, 0.7]
    notes = " ".join(table.attrs["notes"])
    for said in "s2.txt", "old/s1.csv", "quit.csv", "people.csv", "2 rows with nothing in them":
        assert said in notes


def test_files_may_be_listed_or_matched_and_count_once(folder):
    path = folder({"a/s.csv": TRIALS, "b/s.csv": TRIALS})
    for source in path, [path / "a", path / "b/s.csv", path / "a/s.csv"], path / "*/s.csv":
        assert jb.read(source)["file"].tolist() == ["a/s.csv"] * 2 + ["b/s.csv"] * 2
    assert jb.read(path / "a/s.csv", columns="file")["file"].tolist() == ["s.csv"] * 2


def test_a_column_called_file_is_kept(folder):
    table = jb.read(folder({"s1.csv": "File,rt\ncat.png,500\n"}))
    assert table.iloc[0].to_dict() == {"source_file": "s1.csv", "File": "cat.png", "rt": 500}


def test_bids_gives_its_entities_as_columns(folder):
    events = "onset\tresponse_time\n1\t0.5\n"
    names = [f"sub-0{i}/func/sub-0{i}_task-go_run-{j}_events.tsv" for i in (1, 2) for j in (1, 2)]
    path = folder(dict.fromkeys([*names, f"derivatives/{names[0]}", "participants.tsv"], events))
    table = jb.read(path, rt="response_time", columns="sub", where={"run": 2})
    assert table[["sub", "task"]].to_numpy().tolist() == [["01", "go"], ["02", "go"]]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("trial,key,rt_ms\n1,a,500\n", "no column 'rt' in 's2.csv'"),
        ("trial,key,rt\n1,a,0.5\n", "hundreds of times longer for the file 's1.csv'"),
        ("title\ntrial,key,rt\n1,a,500\n2,a,slow\n", "'slow' in row 4 of s2.csv"),
    ],
)
def test_a_file_unlike_the_rest_is_named(folder, second, message):
    with pytest.raises(jb.DataError, match=message):
        jb.read(folder({"s1.csv": TRIALS, "s2.csv": second}), rt="rt")


def test_subfolders_are_read_when_the_folder_s_own_files_hold_no_trials(folder):
    path = folder({"metadata.json": '{"study": 1}', "a/data.txt": TRIALS, "a/s3.iqdat": TRIALS})
    assert jb.read(path, rt="rt")["file"].unique().tolist() == ["data.txt", "s3.iqdat"]


def trials(start):
    return f"trial,key,rt\n1,a,{start}\n2,b,{start + 7}\n"


@pytest.mark.parametrize(
    "names",
    [
        ["ChangeShape_s1.csv", "License_s2.csv", "s3.csv"],
        ["exp.dat", "exp.003", "exp.004"],
        ["a/trials.csv", "b/trials.csv"],
        ["s1.csv", "s2.log", "s3"],
        ["sub-01/beh/sub-01_task-a_beh.tsv", "sub-02/beh/sub-02_task-a_beh.csv", "sub-03/x.csv"],
    ],
)
def test_no_name_hides_a_person(folder, names):
    path = folder({name: trials(500 + i) for i, name in enumerate(names)} | {"b/fit.nc": "mine"})
    for rt in "rt", None:
        assert len(jb.read(path, rt=rt)) == 2 * len(names)


def test_a_linked_folder_is_read_once(folder):
    path = folder({"data/a/s1.csv": trials(500), "elsewhere/s2.csv": trials(600)})
    (path / "data/b").symlink_to(path / "elsewhere")
    (path / "data/a/loop").symlink_to(path / "data")
    (path / "data/again").symlink_to(path / "data/a")
    assert jb.read(path / "data")["file"].unique().tolist() == ["s1.csv", "s2.csv"]


def test_results_are_known_by_their_own_list(folder, fit):
    path = folder({"s1.csv": trials(500), "out/trials.csv": trials(600)})
    fit._with_call(written=["fit.nc", "trials.csv"]).save(path / "out/fit.nc")
    table = jb.read(path, rt="rt")
    assert len(table) == 2
    assert "of jaxbeh's results: 'out/fit.nc' and 'out/trials.csv'" in table.attrs["notes"][1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("more/s3.csv", trials(700)),
        ("s1.txt", trials(700)),
        ("s3.csv", "1,a,500\n2,b,600\n"),
        ("s3.csv", "trial,key,rt\n1,a,5,0,0\n"),
        ("s3.003", "trial,key,rt\n1,a,5,0,0\n"),
        ("s3.csv", "n,response,latency\n1,a,500\n"),
        ("s3.edat2", "\0"),
        ("s3.xlsx", "PK\x03\x04"),
    ],
)
def test_a_file_that_may_be_a_person_is_asked_about(folder, name, text):
    path = folder({"s1.csv": trials(500), "s2.csv": trials(600), "s2.psydat": "\0", name: text})
    short = name.split("/")[-1]
    with pytest.raises(jb.DataError, match=f"--where 'file!={short}'"):
        jb.read(path, rt="rt")
    assert len(jb.read(path, rt="rt", where={"file": {"not": short}})) == 4


def test_a_subfolder_is_read_when_it_is_named_too(folder):
    path = folder({"s1.csv": trials(500), "more/s2.csv": trials(600)})
    assert len(jb.read([path, path / "more"], rt="rt")) == 4


def test_a_bids_task_that_is_left_out_needs_no_times(folder):
    path = folder(
        {
            "sub-01/func/sub-01_task-go_events.tsv": "onset\tresponse_time\n1\t0.5\n",
            "sub-01/func/sub-01_task-rest_events.tsv": "onset\tduration\n1\t60\n",
        }
    )
    assert len(jb.read(path, rt="response_time", where={"task": "go"})) == 1


def test_an_id_with_zeros_in_one_file_is_asked_about(folder):
    path = folder({"a.csv": "subject,rt\n007,500\n", "b.csv": "subject,rt\n7,600\n"})
    for options in {"columns": "subject"}, {"where": {"subject": 7}}:
        with pytest.raises(jb.DataError, match=r"'007' and '7'|'7' and '007'"):
            jb.read(path, **options)
    table = jb.read(path, columns="subject", recode={"subject": {"007": "7"}})
    assert table["subject"].tolist() == [7, 7]


def test_a_label_is_not_split_by_a_wrong_guess_at_one_file_s_encoding(tmp_path):
    (tmp_path / "a.csv").write_text("side,rt\nà gauche,500\n", encoding="utf-8")
    (tmp_path / "b.csv").write_text("side,rt\nà gauche,600\n", encoding="mac_roman")
    with pytest.raises(jb.DataError, match="differ in their encoding"):
        jb.read(tmp_path, columns="side")


def test_a_file_that_merges_or_sums_up_the_others_is_refused(folder):
    first, second = ("".join(f"{i},{start + i}\n" for i in range(30)) for start in (500, 600))
    path = folder({"s1.csv": f"n,rt\n{first}", "s2.csv": f"n,rt\n{second}"})
    with pytest.raises(jb.DataError, match="far shorter"):
        jb.read(folder({"summary.csv": "id,rt\ns1,515\ns2,615\n"}), rt="rt")
    with pytest.raises(jb.DataError, match="count twice"):
        jb.read(folder({"all.csv": f"n,rt\n{first}{second}", "summary.csv": ""}), rt="rt")
    assert len(jb.read(path / "s*.csv", rt="rt")) == 60


def test_no_trials_at_all(folder):
    with pytest.raises(jb.DataError, match=r"No file in .* holds trials.*a.png"):
        jb.read(folder({"a.png": "\0\0"}), rt="rt")
    with pytest.raises(jb.DataError, match=r"In s1.csv: .*Did you mean 'rt'"):
        jb.read(folder({"s1.csv": TRIALS}), rt="rts")


@pytest.mark.parametrize("copy", ["trimmed", "blanked", "partial", "narrower", "s0 (1)"])
def test_trials_that_are_in_two_files_are_asked_about(tmp_path, copy):
    generator = np.random.default_rng(0)
    people = [
        pd.DataFrame({"key": generator.choice(["a", "b"], 400), "other": 1}).assign(
            rt=17 * generator.integers(25, 45, 400)  # Frames of a screen, so that times repeat.
        )
        for _ in range(3)
    ]
    for i, person in enumerate(people):
        person.to_csv(tmp_path / f"s{i}.csv", index=False)
    assert len(jb.read(tmp_path, rt="rt")) == 1200
    merged = pd.concat(people, keys=range(3), names=["id"]).reset_index("id")
    {
        "trimmed": merged[merged["rt"] < 740],
        "blanked": merged.assign(rt=merged["rt"].where(merged["rt"] < 740)),
        "partial": people[0][:25],
        "narrower": people[0].drop(columns="other"),
        "s0 (1)": people[0],
    }[copy].to_csv(tmp_path / f"{copy}.csv", index=False)
    with pytest.raises(jb.DataError, match=re.escape(f"file!={copy}.csv")):
        jb.read(tmp_path, rt="rt")


def test_an_archive_of_tables_is_asked_about(folder):
    path = folder({"s1.csv": TRIALS, "more/s2.csv": TRIALS, "more/s3.csv": TRIALS})
    shutil.make_archive(str(path / "batch"), "zip", path / "more")
    with pytest.raises(jb.DataError, match="holds 2 files"):
        jb.read(path, rt="rt")


def test_people_who_answer_alike_are_not_copies(tmp_path):
    generator = np.random.default_rng(0)
    for i in range(20):
        go = np.arange(100) % 5 == 0
        person = {"trial": range(100), "correct": generator.random(100) < 0.99}
        person["rt"] = np.where(go, generator.integers(300, 600, 100), 1000)
        pd.DataFrame(person).to_csv(tmp_path / f"s{i}.csv", index=False)
    assert len(jb.read(tmp_path, rt="rt")) == 2000
    for path in tmp_path.iterdir():
        pd.read_csv(path).drop(columns="rt").to_csv(path, index=False)
    assert len(jb.read(tmp_path, columns="correct")) == 2000


def test_a_table_of_results_without_its_fit_is_the_one_asked_about(folder):
    path = folder({"s1.csv": trials(500), "s2.csv": trials(600), "s3.csv": trials(700)})
    folder({"out/trials.csv": "file,key,rt\ns1.csv,a,0.5\n"})
    where = {"file": {"not": ["s3.csv", "trials.csv"]}}
    with pytest.raises(jb.DataError, match=re.escape(f"where={where}")):
        jb.read(path, rt="rt", columns="file", where={"file": {"not": "s3.csv"}})
    assert len(jb.read(path, rt="rt", columns="file", where=where)) == 4


def test_a_link_that_leads_nowhere_is_asked_about(folder):
    path = folder({"s1.csv": trials(500)})
    (path / "drive").symlink_to(path / "gone")
    with pytest.raises(jb.DataError, match="file!=drive"):
        jb.read(path, rt="rt")

import errno
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from jaxbeh.system import scratch

WRITER = """
import os, sys
from pathlib import Path
from jaxbeh.system import scratch
os.fsync = lambda _: (print("writing", flush=True), sys.stdin.read())
with scratch.folder_in(Path(sys.argv[1])) as hidden:
    (hidden / "trials.csv").write_text("private")
    scratch.write(Path(sys.argv[1]) / "piece.npz", b"half")
"""


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_a_killed_writer_s_leftovers_are_cleared_and_a_live_one_s_are_not(tmp_path):
    mine = {".writing-chapters", ".draft.part"}
    for name in mine:
        (tmp_path / name).mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], **pipes) as writer:
        writer.stdout.readline()
        in_progress = names(tmp_path)
        assert len(in_progress - mine) == 4
        scratch.write(tmp_path / "a", b"")
        assert names(tmp_path) == in_progress | {"a"}
        writer.kill()
    scratch.write(tmp_path / "b", b"")
    assert names(tmp_path) == mine | {"a", "b"}


def test_a_drive_without_locks_can_be_written_to(tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(FileLock, "acquire", refuse)
    with scratch.folder_in(tmp_path) as hidden:
        scratch.write(tmp_path / "a", b"whole")
        assert hidden.exists()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]


def test_a_file_that_is_held_for_a_moment_is_waited_for(tmp_path, monkeypatch):
    refusals = [PermissionError(errno.EACCES, "In use")]

    def replace(source, target, replace=Path.replace):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    scratch.write(tmp_path / "a", b"whole")
    assert (tmp_path / "a").read_bytes() == b"whole"


def test_trial_data_that_an_earlier_version_left_hidden_are_cleared(tmp_path):
    for name in ".writing-k3_x9a0b/trials.csv", ".writing-chapters/one.txt":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("private")
    scratch.write(tmp_path / "a", b"")
    assert names(tmp_path) == {".writing-chapters", "a"}

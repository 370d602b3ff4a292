import re
import threading
import time

import pytest

from jaxbeh.inference import progress


@pytest.fixture(autouse=True)
def piped(monkeypatch):
    for variable in "FORCE_COLOR", "TTY_COMPATIBLE":
        monkeypatch.delenv(variable, raising=False)


def next_lines(capsys):
    for _ in range(1000):
        time.sleep(0.01)
        printed = capsys.readouterr()
        assert not printed.out
        if printed.err.endswith("\n"):
            return printed.err
    raise AssertionError("Nothing was printed.")


def test_long_work_writes_plain_lines_to_a_pipe(capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.05)
    threads = threading.active_count()
    with progress.working("Reading"):
        assert re.match(r"jaxbeh: Reading \(0:00:\d\d so far\)\n", next_lines(capsys))
        with progress.progress("Repeating") as outer, progress.progress("Fitting") as inner:
            outer(0.25)
            inner(0.5)
            next_lines(capsys)
            assert next_lines(capsys).startswith("jaxbeh: Repeating, 25% done (")
    assert threading.active_count() == threads


def test_short_work_is_silent(capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 15)
    with progress.working("Reading"), progress.progress("Fitting") as advance:
        advance(1)
    assert capsys.readouterr() == ("", "")

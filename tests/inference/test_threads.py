import signal
import threading
import time

import pytest

from jaxbeh.inference import threads


@pytest.fixture(autouse=True)
def ctrl_c():
    """A job that a shell starts in the background ignores interrupts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("step", ["start", "join"])
def test_no_thread_outlives_an_interrupt_of_the_pool_itself(step, monkeypatch):
    usual = getattr(threading.Thread, step)
    seen = []

    def interrupted(thread):
        seen.append(thread)
        if step == "start":
            usual(thread)
        if len(seen) == 1:
            signal.raise_signal(signal.SIGINT)
        if step == "join":
            usual(thread)

    before = threading.active_count()
    monkeypatch.setattr(threading.Thread, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        threads.run_all([lambda: time.sleep(0.05)] * 4, workers=2)
    assert threading.active_count() == before
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_program_s_own_handler_of_ctrl_c_is_respected():
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append("interrupt"))
    jobs = [lambda: signal.raise_signal(signal.SIGINT), lambda: time.sleep(0.15), lambda: 3]
    assert threads.run_all(jobs, workers=1) == [None, None, 3]
    assert heard == ["interrupt"]

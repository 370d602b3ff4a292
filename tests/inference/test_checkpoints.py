import errno
import os

import numpy as np
import pytest

from jaxbeh.inference import checkpoints

PIECE = {"a": np.arange(20.0), "b": np.array("text")}


def test_a_piece_that_is_damaged_anywhere_is_done_again_and_replaced(tmp_path):
    runs = []

    def compute():
        runs.append(1)
        return PIECE

    with checkpoints.saving_in(tmp_path, "model"):
        checkpoints.kept(1, compute)
        (path,) = tmp_path.iterdir()
        whole = path.read_bytes()
        for place in range(0, len(whole), 13):
            flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
            for damaged in whole[:place], flipped:
                path.write_bytes(damaged)
                runs.clear()
                np.testing.assert_equal(checkpoints.kept(1, compute), PIECE)
                np.testing.assert_equal(checkpoints.kept(1, compute), PIECE)
                assert len(runs) == 1


def test_a_piece_that_cannot_be_saved_is_still_used(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with checkpoints.saving_in(tmp_path, "model"), pytest.warns(UserWarning, match="No space"):
        assert checkpoints.kept(1, lambda: PIECE) is PIECE
    assert not list(tmp_path.iterdir())

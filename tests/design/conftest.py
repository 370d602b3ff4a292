import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def table():
    """Twelve people: a factor `g`, numbers `x` and `w`, and an outcome `y`. Do not change it."""
    generator = np.random.default_rng(0)
    rows = 360
    frame = pd.DataFrame(
        {
            "person": np.arange(rows) // 30,
            "g": np.tile(["a", "b", "c"], rows // 3),
            "x": generator.choice([0.5, 1.0, 2.0, 4.0], rows),
            "w": generator.choice([-1.0, 0.0, 2.0], rows),
        }
    )
    mean = 0.5 + np.log(frame["x"]) + 0.4 * (frame["g"] != "a") + 0.2 * frame["w"]
    return frame.assign(y=generator.normal(mean, np.exp(-0.7 + 0.2 * frame["w"])))


@pytest.fixture(scope="session")
def people(table):
    """The same, with people who differ."""
    shifts = np.random.default_rng(1).normal(0, 0.5, 12)
    return table.assign(y=table["y"] + shifts[table["person"]])

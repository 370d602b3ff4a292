import os
import subprocess
import sys

PROGRAM = """
import jax, numpy as np
from jaxbeh.cli.process import cache_compilations
cache_compilations()
events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
values = [float(jax.jit(lambda x: x * n)(np.float32(1))) for n in (2, 3, 4)]
print(values, sum(name.endswith("cache_hits") for name in events))
"""


def test_damaged_entries_are_compiled_again_and_replaced(tmp_path):
    def run():
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-W", "error::UserWarning", "-c", PROGRAM]
        return subprocess.check_output(command, env=environment, text=True).strip()

    assert run() == "[2.0, 3.0, 4.0] 0"
    cut, zeroed, _ = tmp_path.glob("*-cache")
    cut.write_bytes(cut.read_bytes()[:100])
    zeroed.write_bytes(zeroed.read_bytes()[:100] + bytes(50) + zeroed.read_bytes()[150:])
    assert run() == "[2.0, 3.0, 4.0] 1"
    assert run() == "[2.0, 3.0, 4.0] 3"

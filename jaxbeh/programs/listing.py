"""A lowered program in full, and what that says about whether it may be kept."""

import hashlib
import math
import re
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.stages import Lowered

_MOST_CONSTANTS = 16  # In one array.
_ARRAY_SHAPE = re.compile(r'dense<[\["][^>]*> : tensor<((?:\d+x)+)')
_MAIN = re.compile(r"func\.func public @main\(.*")
_CUSTOM_CALL = re.compile(r'custom_call"? ?@?"?([\w.]*)')
_JAX_ROUTINES = ("lapack_", "cpu_", "cusolver_", "cublas_", "cu_")


class Listing(NamedTuple):
    text: str  # StableHLO.
    constants: list[np.ndarray]  # The text has only their shapes, as those of extra arguments.
    used: list[int]  # The arguments that the text has. It leaves out any that go unused.
    result_types: str

    @classmethod
    def of(cls, lowered: Lowered, *, without: str) -> Self | None:
        """None if it cannot be listed in full. `without` is a part of its name to leave out."""
        lowering: Any = lowered._lowering
        try:
            used = sorted(lowering.compile_args["kept_var_idx"])
            constants = [np.asarray(constant) for constant in lowering.const_args]
        except (AttributeError, KeyError, TypeError):  # A constant may be a random key.
            return None
        results = [(x.dtype, x.weak_type) for x in jax.tree.leaves(lowered.out_info)]
        listing = cls(lowered.as_text().replace(without, ""), constants, used, repr(results))
        return listing if listing._is_whole() else None

    def digest(self) -> str:
        digest = hashlib.sha256(f"{self.used} {self.result_types} {self.text}".encode())
        for constant in self.constants:
            digest.update(constant.tobytes())
        return digest.hexdigest()

    def _is_whole(self) -> bool:
        """Whether it says all that the program does. With a callback into Python, it does not."""
        main = _MAIN.search(self.text)
        return (
            main is not None
            and main[0].count("%arg") == len(self.used)
            and "dense_resource" not in self.text
            and all(name.startswith(_JAX_ROUTINES) for name in _CUSTOM_CALL.findall(self.text))
        )

    def may_hold_data(self) -> bool:
        """Trials are arguments, but an array that a function closes over is part of the code."""
        shapes = (shape.split("x")[:-1] for shape in _ARRAY_SHAPE.findall(self.text))
        sizes = [math.prod(map(int, shape)) for shape in shapes]
        sizes += [constant.size for constant in self.constants]
        return max(sizes, default=0) > _MOST_CONSTANTS

    def calls_lapack(self) -> bool:
        return any(not name.startswith("cpu_") for name in _CUSTOM_CALL.findall(self.text))

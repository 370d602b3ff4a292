"""A lowered program in full, and what that says about whether it may be kept."""

import hashlib
import math
import re
from typing import NamedTuple, Self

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
    result_types: str

    @classmethod
    def of(cls, lowered: Lowered, *, without: str) -> Self:
        """`without` is a part of its name to leave out."""
        constants = getattr(lowered._lowering, "const_args", ())
        if not all(isinstance(constant.dtype, np.dtype) for constant in constants):
            constants = ()  # NumPy cannot hold a random key, so the listing will not be whole.
        results = jax.tree.leaves(lowered.out_info)
        return cls(
            lowered.as_text().replace(without, ""),
            [np.asarray(constant) for constant in constants],
            repr([(result.dtype, result.weak_type) for result in results]),
        )

    def digest(self) -> str:
        digest = hashlib.sha256((self.text + self.result_types).encode())
        for constant in self.constants:
            digest.update(constant.tobytes())
        return digest.hexdigest()

    def is_whole(self, arguments: int) -> bool:
        """Whether it says all that the program does. With a callback into Python, it does not."""
        main = _MAIN.search(self.text)
        return (
            main is not None
            and main[0].count("%arg") == arguments + len(self.constants)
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

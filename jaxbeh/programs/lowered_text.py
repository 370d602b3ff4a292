"""What the StableHLO text of a program says about whether it may be kept."""

import math
import re
from typing import NamedTuple

_MOST_CONSTANTS = 16  # In one array.
_ARRAY_SHAPE = re.compile(r'dense<[\["][^>]*> : tensor<((?:\d+x)+)')
_MAIN = re.compile(r"func\.func public @main\(.*")
_CUSTOM_CALL = re.compile(r'custom_call"? ?@?"?([\w.]*)')
_LINEAR_ALGEBRA = ("lapack_", "cusolver_", "cublas_", "cu_")


class LoweredText(NamedTuple):
    text: str

    def is_whole(self, arguments: int) -> bool:
        """Whether it says all that the program does.

        It does not if it calls back into Python, or if JAX has made its constants into arguments.
        """
        main = _MAIN.search(self.text)
        calls = _CUSTOM_CALL.findall(self.text)
        return (
            main is not None
            and main[0].count("%arg") == arguments
            and "dense_resource" not in self.text
            and all(name.startswith(_LINEAR_ALGEBRA) for name in calls)
        )

    def may_hold_data(self) -> bool:
        """Trials are arguments, but an array that a function closes over is part of the code."""
        shapes = (shape.split("x")[:-1] for shape in _ARRAY_SHAPE.findall(self.text))
        return any(math.prod(map(int, shape)) > _MOST_CONSTANTS for shape in shapes)

    def calls_lapack(self) -> bool:
        return bool(_CUSTOM_CALL.search(self.text))

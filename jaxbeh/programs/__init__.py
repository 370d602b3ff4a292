"""Compiled programs: kept on disk between processes, and in bounded memory within one."""

from jaxbeh.programs.calling import jit

__all__ = ["jit"]

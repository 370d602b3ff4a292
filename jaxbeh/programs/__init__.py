"""Compiled programs: kept on disk between processes, and in bounded memory within one."""

from jaxbeh.programs.calling import jit, with_first

__all__ = ["jit", "with_first"]

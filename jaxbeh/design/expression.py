"""Arithmetic on a fit's quantities, such as `A + k`. It is parsed, and never run as code."""

import ast
import operator
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbeh.errors import ModelError, quote, suggest

# A number; or an operand's place, or an operator's or a function's name, and then its arguments.
Tree = float | tuple[Any, ...]

_MOST_CHARACTERS = 300  # With each name counted as a few.
_QUOTED = r"""(?<![^\[,= ])(?:'[^']*'|"[^"]*")"""  # A label may hold commas and brackets.
_LEVEL = re.compile(rf"(?:{_QUOTED}|[^,])+")
_FUNCTIONS = ("log", "exp", "sqrt", "abs")
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Pow: "pow",
    ast.USub: "neg",
    ast.UAdd: "pos",
}


class Operand(NamedTuple):
    """A name, with any `levels` that follow it in brackets, as in `v[match=True, easy]`."""

    name: str
    levels: tuple[str, ...] = ()


class Expression(NamedTuple):
    operands: tuple[Operand, ...]
    tree: Tree

    @property
    def is_one_name(self) -> bool:
        return self.tree == (0,)


def evaluate(tree: Tree, operands: Sequence[Any], arrays: Any = np) -> Any:
    """`arrays` is NumPy or jax.numpy. Complex operands give slopes, by the complex-step method."""
    if not isinstance(tree, tuple):
        return np.float64(tree)
    head, *branches = tree
    if isinstance(head, int):
        return operands[head]
    arguments = [evaluate(branch, operands, arrays) for branch in branches]
    if head == "abs":
        return arguments[0] * arrays.sign(arrays.real(arguments[0]))
    return getattr(arrays if head in _FUNCTIONS else operator, head)(*arguments)


def has_pole(tree: Tree, are_positive: Sequence[bool]) -> bool:
    """Whether it divides by something that can change sign."""
    if not isinstance(tree, tuple):
        return False
    head, *branches = tree
    divisors = branches[1:] if head == "truediv" else branches[:1] if head == "pow" else []
    if not all(_keeps_sign(divisor, are_positive) for divisor in divisors):
        return head == "truediv" or not _keeps_sign(branches[1], are_positive)
    return any(has_pole(branch, are_positive) for branch in branches)


def _keeps_sign(tree: Tree, are_positive: Sequence[bool]) -> bool:
    if not isinstance(tree, tuple):
        return True
    head, *branches = tree
    if isinstance(head, int):
        return are_positive[head]
    if head in ("exp", "sqrt", "abs"):
        return True
    return head not in ("sub", "neg", "log") and all(_keeps_sign(x, are_positive) for x in branches)


def parse(text: str, known: Collection[str]) -> Expression:
    """The `known` names may hold any symbols, so they are found first, longest before shorter."""
    if text not in known:
        text = re.sub(r"\s*\|\s*(?![^\[]*\])", " | ", text)
    if text in known:
        return Expression((Operand(text),), (0,))
    operands: list[Operand] = []

    def placeholder(found: re.Match[str]) -> str:
        name = found["known"] or found["quoted"] or found[0]
        if name in _FUNCTIONS and name not in known:
            return name
        if name not in known:
            raise ModelError(f"The fit has no {quote(name)}. {suggest(name, known)}")
        levels = (level.strip() for level in _LEVEL.findall(found["levels"] or ""))
        operand = Operand(name, tuple(filter(None, levels)))
        if operand not in operands:
            operands.append(operand)
        return f" _{operands.index(operand)} "

    alternatives = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    named = rf"(?:(?P<known>{alternatives})(?!\w)|`(?P<quoted>[^`]+)`)"
    named += rf"(?:\[(?P<levels>(?:{_QUOTED}|[^\]])*+)\])?"
    unknown = r"[^\W\d]\w*(?:\[[^\]]*\])?"
    plain = re.sub(rf"(?<![\w.])(?:{named}|{unknown})", placeholder, text)
    if len(plain) > _MOST_CHARACTERS:
        raise ModelError(f"The quantity {quote(text)} is too long. Split it into several.")
    try:
        tree = _tree(ast.parse(plain.replace("^", "**").strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        raise ModelError(
            f"Cannot read the quantity {quote(text)}. It may have the names of parameters, "
            "numbers, brackets, + - * / and **, and the functions log, exp, sqrt and abs."
        ) from None
    if not operands:
        raise ModelError(f"{quote(text)} names no parameter. {suggest(text, known)}")
    return Expression(tuple(operands), tree)


def _tree(node: ast.expr) -> Tree:
    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name) if name.startswith("_"):
            return (int(name[1:]),)
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], _tree(operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], _tree(left), _tree(right)
        case ast.Call(ast.Name(id=name), [argument], []) if name in _FUNCTIONS:
            return name, _tree(argument)
    raise SyntaxError

"""Text in a plot: how much room it takes, and where its lines break. Lengths are in inches."""

import re
from functools import cache

import numpy as np
from matplotlib import font_manager, ft2font

_POINTS = 72
_LINE_SPACING = 1.3
_SLACK = 1.08  # Letters are snapped to pixels, which can widen them.
_MISSING_LETTER = 1.2  # Of the font's size. Another font will supply it.
_MOST_LETTERS = 400
_LONG_DECIMAL = re.compile(r"(?<![\d.])\d+\.\d{5,}(?!\.?\d)")
# From the best place for a break to the worst: after a comma, a space, a joining mark, any letter.
_BREAKS = [re.compile(x) for x in (r"(?<=[,;] )", r"(?<= )", r"(?<=[_/=:\[-])(?!\d)", r"(?<=.)")]


def tidied(label: object) -> str:
    """On one line, with `0.30000000000000004` as `0.3`."""
    text = _LONG_DECIMAL.sub(_rounded, " ".join(str(label).split()))
    half = _MOST_LETTERS // 2
    return text if len(text) <= _MOST_LETTERS else f"{text[:half]}…{text[-half:]}"


def _rounded(match: re.Match[str]) -> str:
    value = float(match[0])
    return np.format_float_positional(value, 4, fractional=value >= 1, trim="-")


def wrapped(label: object, room: float, size: float) -> str:
    """Tidied, and in lines no longer than `room`."""
    return "\n".join(line.strip() for line in _lines(tidied(label), room, size, 0))


def _lines(text: str, room: float, size: float, kind_of_break: int) -> list[str]:
    if kind_of_break == len(_BREAKS) or width(text.rstrip(), size) <= room:
        return [text]
    lines = [""]
    for part in _BREAKS[kind_of_break].split(text):
        if width((lines[-1] + part).rstrip(), size) <= room:
            lines[-1] += part
        else:
            lines += _lines(part, room, size, kind_of_break + 1)
    return [line for line in lines if line.strip()]


def escaped(text: str) -> str:
    """So that matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")


def width(text: str, size: float) -> float:
    """From the letters' own widths, which is far quicker than asking a renderer."""
    longest = max(sum(map(_advance, line)) for line in text.split("\n"))
    return _SLACK * longest * size / _POINTS


def height(text: str, size: float) -> float:
    return (text.count("\n") + 1) * _LINE_SPACING * size / _POINTS if text else 0.0


@cache
def _advance(letter: str) -> float:
    font = _font()
    if not font.get_char_index(ord(letter)):
        return _MISSING_LETTER
    return font.load_char(ord(letter)).linearHoriAdvance / 2**16 / _POINTS


@cache
def _font() -> ft2font.FT2Font:
    """matplotlib's own, which is wider than most that a user or a browser would put for it."""
    font = ft2font.FT2Font(font_manager.findfont("DejaVu Sans"))
    font.set_size(_POINTS, _POINTS)
    return font

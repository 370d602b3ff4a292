"""Printing text that holds the user's labels."""

import errno
import re
import shutil
import textwrap
from collections.abc import Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_ARGUMENT = re.compile(
    r"(?<![\w-])(rt_unit|negative_rt|encoding|decimal|method|rt|variance|family|by|subject"
    r"|accumulator|priors|leave_out)='([\w.,-]+)'"
)
_FLAGS = {
    "pool=True": "--pool",
    "truncation=None": "--truncation none",
    "evidence=True": "--evidence",
}


def as_flags(message: str) -> str:
    """With the library's `method='nuts'` as `--method nuts`."""
    for argument, flag in _FLAGS.items():
        message = message.replace(argument, flag)
    return _ARGUMENT.sub(lambda found: f"--{found[1].replace('_', '-')} {found[2]}", message)


def show(text: str) -> None:
    """A control character in a label is shown, not obeyed."""
    try:
        print(_CONTROL.sub(lambda found: repr(found[0])[1:-1], text), flush=True)
    except OSError as error:
        # A reader that has left, as `head` does, is no reason to stop work. Windows says EINVAL.
        if error.errno not in (errno.EPIPE, errno.EINVAL):
            raise


def show_notes(title: str, notes: Sequence[str]) -> None:
    width = min(shutil.get_terminal_size((100, 0)).columns, 100)
    wrapper = textwrap.TextWrapper(width, "- ", "  ", break_on_hyphens=False)
    # Flags stay on one line, so that they can be copied.
    lines = [
        wrapper.fill(as_flags(said) + ":" * bool(flags)) + f"\n    --{flags}" * bool(flags)
        for said, _, flags in (note.partition(": --") for note in notes)
    ]
    if lines:
        show("\n".join([title, *lines]))

"""`~` for the home folder, in paths that come in and in paths that are shown."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """No shell expands a quoted `~`, and cmd never does. A name such as `~draft` is left alone."""
    path = Path(path)
    return path.expanduser() if path.parts[:1] == ("~",) else path


def without_home(text: str) -> str:
    """A report is made to be shared, and the home folder's name is often the user's own."""
    try:
        homes = Path.home(), Path.home().resolve()
    except RuntimeError:  # In a container, a user may have none.
        return text
    for home in homes:
        if Path(text).is_relative_to(home) and home != home.parent:
            return ("~" / Path(text).relative_to(home)).as_posix()
    return text

"""Notes about single groups, and their merging into notes about a fit."""

from collections.abc import Sequence

import numpy as np

from jaxbeh.data.groups import Groups

WHERE = "\0"  # Stands in a note for the groups that it is about.


def merged(groups: Groups, notes: Sequence[Sequence[str]]) -> list[str]:
    """From each group's notes."""
    which: dict[str, np.ndarray] = {}
    for group, own in enumerate(notes):
        for note in own:
            which.setdefault(note, np.zeros(len(groups), dtype=bool))[group] = True
    return [note.replace(WHERE, groups.phrase(mask)) for note, mask in which.items()]

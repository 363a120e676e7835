"""`--boost` and `--boost-file`, which several commands take."""

import re
from collections.abc import Sequence

from beamstar.cli import output
from beamstar.io.formats import FileOptions
from beamstar.io.lists import read_weighted_list

_MOST_WEIGHT = 100
"""In a file. A greater number is a count or a year, and as a weight would drown all other words."""


def read_boosts(
    phrases: Sequence[str], path: str | None, options: FileOptions
) -> dict[str, float | None]:
    """Each phrase, and its weight if the file gives it one."""
    listed = {} if path is None else read_weighted_list(path, _MOST_WEIGHT, options)
    if path is not None and not listed:
        output.note(f"{path} lists no phrase to boost")
    boosts = dict.fromkeys(phrases) | listed
    if joined := next(
        (phrase for phrase in boosts if re.search(r"\D[,;\t]|[^\d\s][:=]\s*[\d.]+$", phrase)), None
    ):
        output.note(
            f"note: {joined!r:.60} is boosted as one phrase; give each its own --boost, or its own "
            f"line of --boost-file, where a comma and a weight up to {_MOST_WEIGHT} may follow it"
        )
    return boosts

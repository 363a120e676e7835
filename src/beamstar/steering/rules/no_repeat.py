"""`no_repeat`: no n-gram of tokens comes twice."""

from beamstar._support.options import check_whole
from beamstar.search.loops import repeating
from beamstar.search.table import Table
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller


def build(size: int, speller: Speller) -> list[Rule]:
    return [NoRepeat(size)] if size is not False and check_whole("no_repeat", size, 0) else []


class NoRepeat(Rule):
    """The state is the tokens so far."""

    def __init__(self, size: int) -> None:
        self.size, self.description = size, f"repeats no {size}-gram"

    def restrict(self, state: tuple[int, ...], table: Table, row: int) -> None:
        table.ban(row, repeating(state, self.size))

"""`function`: a user's function gives the tokens that may come next."""

from collections.abc import Callable
from typing import TypeAlias

from beamstar._support.options import check_callable
from beamstar.search.scorer import Input
from beamstar.search.table import Table, Tokens
from beamstar.steering.rules.base import Rule, checked_tokens
from beamstar.steering.speller import Speller

AllowedTokens: TypeAlias = Callable[[Input, tuple[int, ...]], Tokens | None]
_InputAndTokens: TypeAlias = tuple[Input, tuple[int, ...]]


def build(function: AllowedTokens, speller: Speller) -> list[Rule]:
    check_callable("function", function)
    return [UserFunction(function)]


class UserFunction(Rule):
    """The state is the function's arguments."""

    description = "your function allows"

    def __init__(self, function: AllowedTokens) -> None:
        self.function = function

    def start(self, input: Input) -> _InputAndTokens:
        return input, ()

    def advance(self, state: _InputAndTokens, token: int) -> _InputAndTokens:
        return state[0], (*state[1], token)

    def restrict(self, state: _InputAndTokens, table: Table, row: int) -> None:
        if (allowed := self.function(*state)) is not None:
            table.allow(row, checked_tokens(allowed, table.width, "the function"))

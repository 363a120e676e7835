"""`stop_at`: the output ends once it holds a stop string."""

from collections.abc import Iterable, Sequence

from beamstar.errors import BeamstarError
from beamstar.search.scorer import Input
from beamstar.steering.rules.base import Rule, listed
from beamstar.steering.speller import Speller, phrase_list


def build(strings: str | Iterable[str], speller: Speller) -> list[Rule]:
    speller.check_can_end("stop_at")
    strings = phrase_list(strings)
    if not all(isinstance(string, str) and string for string in strings):
        raise BeamstarError("a stop string must be text, and not empty")
    return [StopStrings(strings, speller)] if strings else []


class StopStrings(Rule):
    """The state is the end of the text, or None once it holds a stop string."""

    def __init__(self, strings: Sequence[str], speller: Speller) -> None:
        self.pieces = speller.tokenizer.pieces
        self.strings = [string.encode() for string in strings]
        self.longest = max(map(len, self.strings))
        self.description = f"stops at {listed(strings, 'or')}"

    def start(self, input: Input) -> bytes:
        return b""

    def advance(self, state: bytes | None, token: int) -> bytes | None:
        if state is None:
            return None
        text = state + self.pieces[token]
        return None if any(string in text for string in self.strings) else text[-self.longest :]

    def stops(self, state: bytes | None) -> bool:
        return state is None

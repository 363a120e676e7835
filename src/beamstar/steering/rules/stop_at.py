"""`stop_at`: the output ends once it holds a stop string."""

import re
from collections.abc import Iterable, Sequence

from beamstar.errors import BeamstarError
from beamstar.search.scorer import Input
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller, listed, phrase_list


def build(strings: str | Iterable[str], speller: Speller) -> list[Rule]:
    speller.check_can_end("stop_at")
    strings = phrase_list(strings)
    if not all(isinstance(string, str) and string for string in strings):
        raise BeamstarError("a stop string must be text, and not empty")
    return [StopStrings(strings, speller)] if strings else []


def _mark(token: int) -> bytes:
    """What stands for a special token in the text: its id, in bytes that no UTF-8 holds."""
    return b"\xf7" + bytes(0xF8 + int(digit) for digit in f"{token:o}") + b"\xf6"


class StopStrings(Rule):
    """The state is the end of the text, or None once it holds a stop string."""

    def __init__(self, strings: Sequence[str], speller: Speller) -> None:
        self.pieces, self.strings = speller.tokenizer.pieces, []
        self.marks: dict[int, bytes] = {}  # for the special tokens that the strings name
        special = speller.tokenizer.special_tokens
        for string in strings:
            names = sorted((name for name in special if name in string), key=len, reverse=True)
            self.marks |= {special[name]: _mark(special[name]) for name in names}
            parts = re.split(f"({'|'.join(map(re.escape, names))})", string) if names else [string]
            self.strings.append(
                b"".join(self.marks[special[p]] if p in names else p.encode() for p in parts)
            )
        self.longest = max(map(len, self.strings))
        self.description = f"stops at {listed(strings, 'or')}"

    def start(self, input: Input) -> bytes:
        return b""

    def advance(self, state: bytes | None, token: int) -> bytes | None:
        if state is None:
            return None
        text = state + (self.marks.get(token) or self.pieces[token])
        return None if any(string in text for string in self.strings) else text[-self.longest :]

    def stops(self, state: bytes | None) -> bool:
        return state is None

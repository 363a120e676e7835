"""Timing a text that is already decoded, by letting Whisper put its timestamps into it.

The search runs without timestamps, where Whisper makes the fewest errors, and where boosts and
language models see only words. Then the model reads that text again, under the prompt that asks
for timestamps. Where it would sooner write one than the next word, a segment ends:

    <|0.00|> He came home. <|1.80|><|2.40|> It was late. <|3.60|>

One model call scores a whole segment, so this costs far less than the search.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.prefix_tree import PrefixNode
from beamstar.speech.whisper.scorer import WhisperScorer

TICKS_A_SECOND = 50
_LOOK_AHEAD = 32  # Tokens, and so the most in a segment: about ten seconds of speech.
_SURE = np.log(0.3)  # From here on, the model means its timestamp.
_LEAST_TOKENS = 4  # In a segment that is ended only because it is too long.


class TimedTokens(NamedTuple):
    start: float
    end: float
    tokens: Sequence[int]
    is_end_sure: bool


def time_tokens(
    model: WhisperScorer, prompt: PrefixNode, tokens: Sequence[int], seconds: float
) -> list[TimedTokens]:
    """The segments of a window's text. `prompt` asks for timestamps."""
    first_id, last_tick = model.first_timestamp_id, int(seconds * TICKS_A_SECOND)
    tick_ids = np.arange(first_id, min(first_id + last_tick + TICKS_A_SECOND, model.vocab_size))
    segments: list[TimedTokens] = []
    prefix, tick = prompt, 0
    while tokens:
        ticks = model.raw_table([prefix]).pick(0, tick_ids)
        start = _likeliest(ticks, tick, last_tick - 1)
        prefixes = model.advance([prefix], [first_id + start])
        for token in tokens[:_LOOK_AHEAD]:
            prefixes += model.advance(prefixes[-1:], [token])
        ends = _possible_ends(model, tokens)
        table = model.raw_table([prefixes[end] for end in ends])
        rows = [table.pick(row, tick_ids) for row in range(len(ends))]
        masses = np.array([np.logaddexp.reduce(row[start + 1 :]) for row in rows])
        chosen = _choose_end(ends, masses, len(tokens))
        tick, count = _likeliest(rows[chosen], start + 1, last_tick), ends[chosen]
        times = start / TICKS_A_SECOND, tick / TICKS_A_SECOND
        segments.append(TimedTokens(*times, tokens[:count], masses[chosen] >= _SURE))
        (prefix,), tokens = model.advance([prefixes[count]], [first_id + tick]), tokens[count:]
    return segments


def _possible_ends(model: WhisperScorer, tokens: Sequence[int]) -> list[int]:
    """The numbers of tokens after which a segment may end: between words, or else characters."""
    pieces, counts = model.text_tokenizer.pieces, range(1, min(len(tokens), _LOOK_AHEAD) + 1)
    firsts = {n: pieces[tokens[n]][:1] if n < len(tokens) else b" " for n in counts}
    between_words = [n for n in counts if firsts[n] == b" "]
    return (
        between_words or [n for n in counts if not b"\x80" <= firsts[n] < b"\xc0"] or [counts[-1]]
    )


def _choose_end(ends: list[int], masses: NDArray[np.float64], total: int) -> int:
    """The first place where a timestamp is likely; else the text's end, or the likeliest place."""
    if (masses >= _SURE).any():
        return int((masses >= _SURE).argmax())
    if ends[-1] == total:
        return len(ends) - 1
    return int(np.where(np.array(ends) >= _LEAST_TOKENS, masses, masses - 1e3).argmax())


def _likeliest(log_probs: NDArray[np.float64], least: int, most: int) -> int:
    least = min(least, len(log_probs) - 1)
    return max(least, min(least + int(log_probs[least:].argmax()), most))

"""Finding repetition in a sequence of tokens."""

from collections.abc import Sequence

_LONGEST_PERIOD = 48
_LEAST_REPEATED = 8  # News text rarely repeats so many: "New York, New York" repeats 2.
LOOP_WINDOW = 2 * _LONGEST_PERIOD
"""`ends_in_loop` reads only this many of the last tokens."""


def ends_in_loop(tokens: Sequence[int]) -> bool:
    """Whether the tokens end with a run that comes twice or more in a row.

    The run has up to 48 tokens, and its copies together have at least 8.
    """
    tail = tokens[-LOOP_WINDOW:][::-1]
    for period in range(1, len(tail) // 2 + 1):
        if tail[period] == tail[0]:
            repeated = max(period, _LEAST_REPEATED)
            if tail[period : period + repeated] == tail[:repeated]:
                return True
    return False


def repeating(tokens: Sequence[int], size: int) -> list[int]:
    """The next tokens that would complete a second copy of some n-gram of `size` tokens."""
    if size == 1 or not tokens:
        return list(tokens)
    last, context = tokens[-1], tokens[1 - size :]
    return [
        tokens[end]
        for end in range(size - 1, len(tokens))
        if tokens[end - 1] == last and tokens[end + 1 - size : end] == context
    ]

"""The no-repeat rule, which constraints and models' own settings share."""

from collections.abc import Sequence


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

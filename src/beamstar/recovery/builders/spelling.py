"""Turn a path of symbols back into the user's tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from beamstar.recovery.bag.lexicon import BagToken, has_end_mark
from beamstar.recovery.graph.automaton import Booleans, Integers, walk
from beamstar.recovery.graph.space import Space
from beamstar.recovery.result import OutputToken, SpelledDocument


class TokenGroup(NamedTuple):
    """Tokens that are one word to the model."""

    required: list[str]  # sorted, with a copy for each use
    extras: list[str]  # may fill spare places


class PathSpeller(NamedTuple):
    """Spells the paths of one bag of single words."""

    groups: Sequence[TokenGroup]  # by label
    skipped: Sequence[BagToken]  # punctuation that the model does not score
    inserts: bool  # whether extras are words that the index lacks

    def documents(
        self, space: Space, breaks: Booleans, path: Integers
    ) -> Iterator[SpelledDocument]:
        """Each way to spell `path`. The first gives capitals to the starts of sentences."""
        ends = breaks[path].tolist()
        positions = defaultdict(list)
        labels = space.label[path].tolist()
        for position in sorted(
            range(len(path)), key=lambda position: position > 0 and not ends[position - 1]
        ):
            positions[labels[position]].append(position)
        choices = [(self.groups[label], positions[label]) for label in positions]
        for spelled in _spellings(choices):
            tokens = [
                OutputToken(
                    spelled[position][0], ends[position], self.inserts and spelled[position][1]
                )
                for position in range(len(path))
            ]
            yield SpelledDocument(punctuate(tokens, self.skipped, space, path))


def punctuate(
    tokens: list[OutputToken], skipped: Sequence[BagToken], space: Space, path: Integers
) -> list[OutputToken]:
    """Add the marks that the model cannot place: end marks at the ends of sentences, last first,
    and the others before the least expected words.
    """
    if not skipped:
        return tokens
    after = defaultdict(list)
    last = len(tokens) - 1
    weights = np.empty(len(path))
    walk(space.automaton, path, weights, np.empty_like(path))
    inner = [position for position in range(last) if not tokens[position].ends_sentence]
    gaps = sorted(inner, key=lambda position: weights[position + 1]) or [last]
    for number, entry in enumerate(entry for entry in skipped if not entry.is_final):
        after[gaps[number % len(gaps)]].append(entry.text)
    ends = [last, *(position for position in range(last) if tokens[position].ends_sentence)]
    bare = (position for position in ends if tokens and not has_end_mark(tokens[position].text))
    for entry in skipped:
        if entry.is_final:
            after[next(bare, last)].append(entry.text)
    marked = [OutputToken(text) for text in after[-1]]
    for position, token in enumerate(tokens):
        run = [token._replace(ends_sentence=False), *map(OutputToken, after[position])]
        marked += [*run[:-1], run[-1]._replace(ends_sentence=token.ends_sentence)]
    return marked


def _spellings(
    choices: list[tuple[TokenGroup, list[int]]],
) -> Iterator[dict[int, tuple[str, bool]]]:
    """Each way to deal the groups' tokens to their places, counted like an odometer."""
    iterators = [_arrangements(group, len(positions)) for group, positions in choices]
    current = [next(wheel) for wheel in iterators]
    while True:
        yield {
            position: token
            for (_, positions), arrangement in zip(choices, current, strict=True)
            for position, token in zip(positions, arrangement, strict=True)
        }
        for advanced, (group, positions) in enumerate(choices):
            if arrangement := next(iterators[advanced], None):
                current[advanced] = arrangement
                break
            iterators[advanced] = _arrangements(group, len(positions))
            current[advanced] = next(iterators[advanced])
        else:
            return


def _arrangements(group: TokenGroup, size: int) -> Iterator[list[tuple[str, bool]]]:
    """The distinct sequences of `size` tokens of a group, each with whether it is an extra."""
    for extras in combinations_with_replacement(group.extras, size - len(group.required)):
        texts = sorted([*group.required, *extras], key=lambda text: (not text[0].isupper(), text))
        distinct = list(dict.fromkeys(texts))
        for ranks in _permutations([distinct.index(text) for text in texts]):
            unclaimed = list(extras)
            arrangement = []
            for rank in reversed(ranks):
                is_extra = distinct[rank] in unclaimed
                if is_extra:
                    unclaimed.remove(distinct[rank])
                arrangement.append((distinct[rank], is_extra))
            yield arrangement[::-1]


def _permutations(ranks: list[int]) -> Iterator[list[int]]:
    """The distinct orders of the sorted `ranks`, by Narayana's method."""
    while True:
        yield ranks
        rise = next((i for i in range(len(ranks) - 2, -1, -1) if ranks[i] < ranks[i + 1]), None)
        if rise is None:
            return
        swap = next(i for i in range(len(ranks) - 1, rise, -1) if ranks[i] > ranks[rise])
        ranks[rise], ranks[swap] = ranks[swap], ranks[rise]
        ranks[rise + 1 :] = ranks[:rise:-1]

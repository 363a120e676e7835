"""Turn a path of symbols back into the user's tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from beamstar.recovery.bag.lexicon import Entry, has_end_mark
from beamstar.recovery.graph.automaton import Flags, Integers, walk
from beamstar.recovery.graph.space import Space
from beamstar.recovery.problem import Draft, Token


class Group(NamedTuple):
    """Tokens that are one word to the model."""

    required: list[str]  # sorted, with a copy for each use
    extras: list[str]  # may fill spare places


class PathSpeller(NamedTuple):
    """Spells the paths of one bag of single words."""

    groups: Sequence[Group]  # by label
    skipped: Sequence[Entry]  # punctuation that the model does not score
    inserts: bool  # whether extras are words that the index lacks

    def drafts(self, space: Space, breaks: Flags, path: Integers) -> Iterator[Draft]:
        """Each way to spell `path`. The first gives capitals to the starts of sentences."""
        ends = breaks[path].tolist()
        places = defaultdict(list)
        labels = space.label[path].tolist()
        for place in sorted(range(len(path)), key=lambda place: place > 0 and not ends[place - 1]):
            places[labels[place]].append(place)
        choices = [(self.groups[label], places[label]) for label in places]
        for spelled in _spellings(choices):
            tokens = [
                Token(spelled[place][0], ends[place], self.inserts and spelled[place][1])
                for place in range(len(path))
            ]
            yield Draft(punctuate(tokens, self.skipped, space, path))


def punctuate(
    tokens: list[Token], skipped: Sequence[Entry], space: Space, path: Integers
) -> list[Token]:
    """Add the marks that the model cannot place: end marks at the ends of sentences, last first,
    and the others before the least expected words.
    """
    if not skipped:
        return tokens
    after = defaultdict(list)
    last = len(tokens) - 1
    weights = np.empty(len(path))
    walk(space.automaton, path, weights, np.empty_like(path))
    inner = [place for place in range(last) if not tokens[place].ends_sentence]
    gaps = sorted(inner, key=lambda place: weights[place + 1]) or [last]
    for number, entry in enumerate(entry for entry in skipped if not entry.is_final):
        after[gaps[number % len(gaps)]].append(entry.text)
    ends = [last, *(place for place in range(last) if tokens[place].ends_sentence)]
    bare = (place for place in ends if tokens and not has_end_mark(tokens[place].text))
    for entry in skipped:
        if entry.is_final:
            after[next(bare, last)].append(entry.text)
    marked = [Token(text) for text in after[-1]]
    for place, token in enumerate(tokens):
        run = [token._replace(ends_sentence=False), *map(Token, after[place])]
        marked += [*run[:-1], run[-1]._replace(ends_sentence=token.ends_sentence)]
    return marked


def _spellings(choices: list[tuple[Group, list[int]]]) -> Iterator[dict[int, tuple[str, bool]]]:
    """Each way to deal the groups' tokens to their places, counted like an odometer."""
    wheels = [_deals(group, len(places)) for group, places in choices]
    showing = [next(wheel) for wheel in wheels]
    while True:
        yield {
            place: token
            for (_, places), deal in zip(choices, showing, strict=True)
            for place, token in zip(places, deal, strict=True)
        }
        for turned, (group, places) in enumerate(choices):
            if deal := next(wheels[turned], None):
                showing[turned] = deal
                break
            wheels[turned] = _deals(group, len(places))
            showing[turned] = next(wheels[turned])
        else:
            return


def _deals(group: Group, size: int) -> Iterator[list[tuple[str, bool]]]:
    """The distinct sequences of `size` tokens of a group, each with whether it is an extra."""
    for extras in combinations_with_replacement(group.extras, size - len(group.required)):
        texts = sorted([*group.required, *extras], key=lambda text: (not text[0].isupper(), text))
        distinct = list(dict.fromkeys(texts))
        for ranks in _permutations([distinct.index(text) for text in texts]):
            unclaimed = list(extras)
            deal = []
            for rank in reversed(ranks):
                is_extra = distinct[rank] in unclaimed
                if is_extra:
                    unclaimed.remove(distinct[rank])
                deal.append((distinct[rank], is_extra))
            yield deal[::-1]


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

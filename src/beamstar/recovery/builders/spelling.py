"""Turn a path of symbols back into the user's tokens."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.lexicon import BagToken, has_end_mark
from beamstar.recovery.builders.loose_marks import pause_odds, place_marks
from beamstar.recovery.graph.automaton import Booleans, Integers
from beamstar.recovery.graph.space import Space
from beamstar.recovery.result import OutputToken, SpelledDocument


class TokenGroup(NamedTuple):
    """Tokens that are one word to the model."""

    required: list[str]  # sorted, with a copy for each use
    extras: list[str]  # may fill spare places
    is_arbitrary: bool = False  # whether they are different words, which the model does not know


class LooseMarks(NamedTuple):
    """Punctuation that the model does not score, and that no word carries."""

    free: list[BagToken]  # Marks that are known to stand together are one, with spaces between.
    opening: list[str]  # known to start the document
    closing: list[str]


class PathSpeller(NamedTuple):
    """Spells the paths of one bag of single words."""

    lm: NgramModel
    space: Space
    word: Integers  # [symbols] the model's id
    breaks: Booleans  # [symbols]
    written: Sequence[str]  # [symbols] how the model reads it, if not as it was typed
    groups: Sequence[TokenGroup]  # by label
    known: dict[int, tuple[OutputToken, ...]]  # the tokens of each symbol of a known run
    marks: LooseMarks
    inserts: bool  # whether extras are words that the index lacks

    def __call__(
        self, path: Integers, pauses: Mapping[int, str] | None = None
    ) -> Iterator[SpelledDocument]:
        """Each way to spell `path`. The first gives capitals to the starts of sentences.

        Loose marks go first to the `pauses`: the marks that a neural model put after positions.
        """
        symbols, ends = path.tolist(), self.breaks[path].tolist()
        labels, positions = self.space.label[path].tolist(), defaultdict(list)
        for position in sorted(range(len(path)), key=lambda at: at > 0 and not ends[at - 1]):
            if symbols[position] not in self.known:
                positions[labels[position]].append(position)
        for spelled in _spellings([(self.groups[label], positions[label]) for label in positions]):
            words = []
            for position, symbol in enumerate(symbols):
                if position in spelled:
                    text, is_extra = spelled[position]
                    token = OutputToken(
                        text,
                        ends[position],
                        self.inserts and is_extra,
                        is_arbitrary=self.groups[labels[position]].is_arbitrary,
                        written=self.written[symbol],
                        position=position,
                    )
                    words.append([token])
                else:
                    words.append(self._known_word(symbol, position))
            yield SpelledDocument(self._punctuate(words, path, pauses or {}))

    def _known_word(self, symbol: int, position: int) -> list[OutputToken]:
        """The word of a known run, between the marks that the run has beside it."""
        tokens = [
            token._replace(position=position, written=self.written[symbol])
            if token.is_scored
            else token
            for token in self.known[symbol]
        ]
        return [*tokens[:-1], tokens[-1]._replace(ends_sentence=bool(self.breaks[symbol]))]

    def _punctuate(
        self, words: list[list[OutputToken]], path: Integers, pauses: Mapping[int, str]
    ) -> list[OutputToken]:
        """Add the loose marks: end marks at the ends of sentences, last first, and the others by
        `place_marks`. None goes inside a known run.
        """
        if not any(self.marks):
            return [token for word in words for token in word]
        last, after = len(words) - 1, defaultdict[int, list[str]](list)
        gaps = [at for at, word in enumerate(words) if not word[-1].joins_next]
        odds = pause_odds(self.lm, self.word[path])
        inner = [at for at in gaps[:-1] if not words[at][-1].ends_sentence]
        inner.sort(key=lambda at: (at not in pauses, -odds[at]))
        edges = ((-1, path[:1], self.marks.opening), (last, path[-1:], self.marks.closing))
        free = {*gaps[:-1], *(at for at, end, own in edges if not (own or self.known.keys() & end))}
        marks = [mark.text for mark in self.marks.free if not mark.is_final]
        texts = [word[0].text for word in words]
        for at, text in place_marks(marks, texts, inner or gaps[:-1] or [last], free, pauses):
            after[at] += text.split()
        ends = [at for at in range(last) if words[at][-1].ends_sentence]
        ends = [gaps[bisect_left(gaps, at)] for at in ends if not has_end_mark(words[at][-1].text)]
        if words and not any(map(has_end_mark, [words[last][-1].text, *self.marks.closing])):
            ends.insert(0, last)
        bare = iter(ends)
        for mark in self.marks.free:
            if mark.is_final:
                after[next(bare, last)] += mark.text.split()
        after[last] += self.marks.closing
        tokens = [OutputToken(text) for text in [*self.marks.opening, *after[-1]]]
        for position, word in enumerate(words):
            run = [
                *word[:-1],
                word[-1]._replace(ends_sentence=False),
                *map(OutputToken, after[position]),
            ]
            tokens += [*run[:-1], run[-1]._replace(ends_sentence=word[-1].ends_sentence)]
        return tokens


def _spellings(
    choices: list[tuple[TokenGroup, list[int]]],
) -> Iterator[dict[int, tuple[str, bool]]]:
    """Each way to deal the groups' tokens to their places, counted like an odometer."""
    iterators = [_arrangements(group, len(positions)) for group, positions in choices]
    current = [next(each) for each in iterators]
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
    if size == len(group.required) == 1:  # The usual case, for speed.
        yield [(group.required[0], False)]
        return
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

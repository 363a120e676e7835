"""The examples as word ids, with an inverted index that finds those nearest to a bag."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.ngram.trie import END, START, UNKNOWN
from beamstar.recovery.adaptation.counting import Neighbours, Texts
from beamstar.recovery.adaptation.features import NgramFeatures, ngram_features
from beamstar.recovery.adaptation.shapes import SHAPE, Shape, shape_of
from beamstar.recovery.adaptation.slots import BagWords
from beamstar.recovery.adaptation.tokens import ExampleToken
from beamstar.recovery.bag.lexicon import look_up
from beamstar.recovery.bag.readings import Readings
from beamstar.recovery.bag.stop_words import load_stop_words
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers, Records

FIRST_WORD = END + 1
"""The examples' words and a bag's are both numbered from here."""

_MARKERS = [""] * FIRST_WORD
_NEIGHBOURS, _NEIGHBOUR_TOKENS = 128, 100_000  # The most that one bag reads.


class ExampleIndex:
    """Distinct examples in sorted order, so that neither their order nor a repeat matters."""

    def __init__(self, lm: NgramModel, examples: Iterable[tuple[ExampleToken, ...]]) -> None:
        self.lm = lm
        distinct = {tuple([t.word for t in each if t.is_scored]): each for each in sorted(examples)}
        self.examples = sorted(distinct.keys() - {()})
        """The words of each."""
        self.tokens = [distinct[words] for words in self.examples]
        """The same, with their marks."""
        words = sorted(set[str]().union(*self.examples))
        self._id_of = {word: id for id, word in enumerate(words, FIRST_WORD)}
        self._base_id_of = lru_cache(2**16)(self._base_id)
        self._shape_of = lru_cache(2**16)(self._shape)
        self._shapes = self._shapes_of(words)
        self._texts = self._lay_out(map(self._id_of.__getitem__, each) for each in self.examples)
        one_letter = load_stop_words("one-letter").words
        self._hidden = sorted(set(map(self._base_id, one_letter)) - {UNKNOWN})
        """The words that the tokenizer may have dropped, as ids of the base model."""
        if not self._id_of.keys().isdisjoint(one_letter):
            self._hidden = []

        size, self._lengths = len(self.examples), np.diff(self._texts.starts)
        cells = np.unique(self._texts.ids * size + np.repeat(np.arange(size), self._lengths))
        ids, self._postings = np.divmod(cells, max(size, 1))
        self._first_posting = np.searchsorted(ids, np.arange(len(self._shapes) + 1))
        self._idf = np.log(1 + size / np.diff(self._first_posting).clip(1))
        self._idf[:FIRST_WORD], self._unseen_idf = 0.0, np.log(1 + size)
        self._sizes = np.bincount(self._postings, self._idf[ids], size)

    def _base_id(self, word: str) -> int:
        if word.isalnum() and (id := self.lm.text_tokenizer.lookup[word]) > UNKNOWN:
            return id  # The usual case, for speed.
        if not word.isalpha():
            return max(look_up(self.lm, [word])[0].word, UNKNOWN) if word else UNKNOWN
        return Readings(self.lm, [word]).of(look_up(self.lm, [word])[0])[0].word

    def _shape(self, word: str) -> Shape:
        id = UNKNOWN if any(map(str.isdigit, word)) else self._base_id_of(word)
        return shape_of(word, float(self.lm.trie.log_prob[id]) if id else None)

    def _shapes_of(self, words: Sequence[str]) -> Records:
        return np.array(list(map(self._shape_of, [*_MARKERS, *words])), SHAPE)

    def _lay_out(self, texts: Iterable[Iterable[int]]) -> Texts:
        ids, starts = list[int](), [0]
        for text in texts:
            ids += [START, *text, END]
            starts.append(len(ids))
        return Texts(np.array(ids, np.int64), np.array(starts), self._shapes)

    @cached_property
    def _sentences(self) -> Texts:
        """The examples with the markers between their sentences."""

        def ids(tokens: Sequence[ExampleToken]) -> list[int]:
            found, has_ended = list[int](), False
            for token in tokens:
                if token.is_scored:
                    found += [END, START] * has_ended + [self._id_of[token.word]]
                has_ended = bool(found) and (token.ends_sentence or has_ended > token.is_scored)
            return found

        return self._lay_out(map(ids, self.tokens))

    def bag_words(
        self, words: Sequence[str], entries: Iterable[int], copies: Sequence[int]
    ) -> BagWords:
        """Distinct `words`, each of which may stand for one of the `entries`."""
        return BagWords(
            id=np.array([NONE, START, END, *(self._id_of.get(word, NONE) for word in words)]),
            base_id=np.array([UNKNOWN, START, END, *map(self._base_id_of, words)]),
            shape=self._shapes_of(words),
            entry=np.array([len(copies)] * FIRST_WORD + list(entries)),
            copies=np.array([*copies, 0]),
        )

    def nearest(self, bag: BagWords, left_out: int = NONE) -> Neighbours:
        """The examples that overlap `bag` most, where a word weighs more the fewer have it.

        Each shares a word with it. Stop words that its index dropped count on neither side.
        """
        is_known, is_held = bag.id >= FIRST_WORD, bag.copies[bag.entry] > 0
        by_entry = np.full(len(bag.copies), self._unseen_idf)
        np.minimum.at(by_entry, bag.entry[is_known], self._idf[bag.id[is_known]])
        sizes = self._sizes + by_entry[bag.copies > 0].sum()
        if len(dropped := bag.id[is_known & ~is_held]):
            sizes -= self._weight_in_each(dropped)
        overlap = np.minimum(2 * self._weight_in_each(bag.id[is_known & is_held]) / sizes, 1.0)
        if left_out != NONE:
            overlap[left_out] = 0.0
        found = np.flatnonzero(overlap > 0)
        if len(found) > _NEIGHBOURS:
            least = np.partition(overlap[found], -_NEIGHBOURS)[-_NEIGHBOURS]
            found = found[overlap[found] >= least]
        found = found[np.argsort(-overlap[found], kind="stable")[:_NEIGHBOURS]]
        found = found[: 1 + np.searchsorted(self._lengths[found].cumsum(), _NEIGHBOUR_TOKENS)]
        return Neighbours(found, overlap[found])

    def _weight_in_each(self, ids: Integers) -> Float64s:
        first, stop = self._first_posting[ids], self._first_posting[ids + 1]
        spans = map(slice, first.tolist(), stop.tolist())
        postings = np.concatenate([self._postings[:0], *map(self._postings.__getitem__, spans)])
        weights = np.repeat(self._idf[ids], stop - first)
        return np.asarray(np.bincount(postings, weights, len(self.examples)), np.float64)

    def features(
        self, bag: BagWords, near: Neighbours, *, by_sentence: bool = False
    ) -> NgramFeatures:
        """The n-grams of `bag`. With `by_sentence`, none crosses an example's end mark."""
        hidden = self._hidden if set(self._hidden).isdisjoint(bag.base_id.tolist()) else []
        texts = self._sentences if by_sentence else self._texts
        return ngram_features(self.lm.trie, bag, texts, near, np.array(hidden, np.int64))

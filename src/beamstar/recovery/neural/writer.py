"""A neural model as a model of a bag's words: it writes them out, and scores what it wrote.

Each sentence is read on its own. A model that sees the earlier sentences pays little for repeating
them, and the search then builds loops.

Given the words `he said no`, the writer takes a word at a time, and picks the separator and form
that are likeliest together with the word after: `He`, ` said`, `, "No`. The row that follows each
word also estimates every other word of the bag there, which the surrogate model learns from.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import NONE, Integers
from beamstar.recovery.neural.forms import CLOSING_MARKS, INITIAL, SEPARATORS, Orthography
from beamstar.recovery.neural.rows import RowCache, SubwordIds
from beamstar.recovery.neural.surrogate import Surrogate
from beamstar.recovery.neural.word_probabilities import Places, WordProbabilities
from beamstar.recovery.sampling.context_model import EMPTY, SENTENCE_START, ScoreRows
from beamstar.search.scorer import Scorer
from beamstar.search.tokenizer import START

Sentence: TypeAlias = tuple[int, ...]
"""Words, by their places in the bag's list of words."""

_NEUTRAL = "..."  # a context that favours no word
_SENTENCES_AT_ONCE = 64


class WrittenPrefix(NamedTuple):
    """A sentence, as far as it has been written."""

    subwords: SubwordIds
    choices: tuple[tuple[int, int], ...]  # the separator and the form of each word
    words: Sentence
    log_prob: float
    unclosed: int  # the mark that is still to close, as an index of `CLOSING_MARKS`
    row: ScoreRows  # the model's, after `subwords`
    form_share: float  # how likely the last word's form was, among its forms
    contexts: tuple[int, ...]  # in the surrogate


class WrittenSentence(NamedTuple):
    """A whole sentence. `log_prob` counts every mark that could end it."""

    subwords: SubwordIds
    choices: tuple[tuple[int, int], ...]
    unclosed: int
    end_mark: str
    log_prob: float


class _Writing(NamedTuple):
    """A way to write the next word."""

    separator: int
    form: int
    subwords: SubwordIds
    estimate: float  # of their probability
    form_share: float


class Writer:
    """Writes and scores sentences of one bag. What a sentence gets never depends on the others."""

    def __init__(self, words: Sequence[str], scorer: Scorer, rows: int, *, rough: bool) -> None:
        """`rows` is about how many the model will give. `rough` is as for `RowCache`."""
        tokenizer = scorer.text_tokenizer
        self._scorer, self._spelling = scorer, Orthography(words, tokenizer, scorer.end_ids)
        self.cache = RowCache(scorer, self._spelling.tokens(), rough=rough)
        neutral = () if tokenizer.has_whole_words else self._spelling.spell(_NEUTRAL, START)
        self.probs = WordProbabilities(self._spelling, self.cache, neutral)
        self.written: dict[Sentence, WrittenSentence] = {}
        self.unfinished: dict[Sentence, WrittenPrefix] = {}
        [row] = self.cache.rows([()])
        self.start = WrittenPrefix((), (), (), 0.0, 0, row, 1.0, (EMPTY, SENTENCE_START))
        opening = self.probs.of_words(_places([self.start]))
        self.surrogate = Surrogate(self.probs.bigrams, opening, rows)

    def write(self, sentences: Iterable[Sentence], halt: Halt, least: int = 1) -> None:
        """Add whole sentences to `written`, a word of each in each call of the model.

        A call costs about as much for one row as for ten. So once fewer than `least` sentences
        are under way, they are left to go on beside the next ones.
        """
        new = set(sentences) - self.written.keys() - self.unfinished.keys()
        self.unfinished |= dict.fromkeys(sorted(new, key=lambda s: (-len(s), s)), self.start)
        end = len(self._spelling.words)
        while len(self.unfinished) >= least and not halt[0]:
            active = dict(islice(self.unfinished.items(), _SENTENCES_AT_ONCE))
            upcoming = [(*words, end)[len(prefix.choices) :] for words, prefix in active.items()]
            extended = self.extend(
                list(active.values()), [u[0] for u in upcoming], [u[1] for u in upcoming]
            )
            for sentence, prefix in zip(active, extended, strict=True):
                self.unfinished[sentence] = prefix
                if len(prefix.choices) == len(sentence):
                    self.written[sentence] = self._finish(self.unfinished.pop(sentence))

    def extend(
        self, prefixes: Sequence[WrittenPrefix], words: Sequence[int], following: Sequence[int]
    ) -> list[WrittenPrefix]:
        """Each prefix with its word after it, written to suit the `following` word or NONE."""
        if not prefixes:
            return []
        writings, shares = self._choose(prefixes, np.array(words), np.array(following))
        later, rows = self.cache.read(
            [p.subwords for p in prefixes], [w.subwords for w in writings]
        )
        extended = list(map(self._take, prefixes, words, writings, later.tolist(), rows))
        new = {p.subwords: n for n, p in enumerate(extended) if p.subwords not in self.surrogate}
        if numbers := list(new.values()):
            self._observe([extended[n] for n in numbers], shares[numbers])
        for n in numbers:
            if len(writings[n].subwords) > 1:  # Its later subwords were a guess until now.
                before, share = prefixes[n], prefixes[n].form_share
                prob = math.exp(extended[n].log_prob - before.log_prob)
                error = prob - writings[n].estimate
                self.surrogate.correct(before.subwords, words[n], share * error, share * prob)
        return extended

    def next_words(self, prefix: WrittenPrefix) -> ScoreRows:
        """[words + 1] An estimate of each word's log-probability after `prefix`, and the end's."""
        return self.surrogate.row(prefix.subwords)

    def exact_log_probs(self, sentences: Sequence[WrittenSentence]) -> list[float]:
        """What the model itself, and not its draft, gives the sentences as they were written."""
        cache = RowCache(self._scorer, list(self.cache.column), rough=False)
        [first], log_probs = cache.rows([()]), []
        for start in range(0, len(sentences), _SENTENCES_AT_ONCE):
            batch = sentences[start : start + _SENTENCES_AT_ONCE]
            later, rows = cache.read([()] * len(batch), [sentence.subwords for sentence in batch])
            for sentence, rest, row in zip(batch, later, rows, strict=True):
                last = self._spelling.forms[sentence.choices[-1][1]].word
                end = self._ending(row, last, sentence.unclosed)
                log_probs.append(float(first[cache.column[sentence.subwords[0]]] + rest + end))
        return log_probs

    def pieces(self, sentence: WrittenSentence) -> list[tuple[str, str]]:
        """What stands before each word, spaces included, and the word as it was written."""
        pieces = []
        for separator, number in sentence.choices:
            form, between = self._spelling.forms[number], SEPARATORS[separator]
            pieces.append(
                (between.text + ("" if between.joins or form.attaches else " "), form.text)
            )
        return pieces

    def _choose(
        self, prefixes: Sequence[WrittenPrefix], words: Integers, following: Integers
    ) -> tuple[list[_Writing], ScoreRows]:
        """How to write each word, and the shares of its forms."""
        forms, probs = (
            self.probs.forms_of[words],
            self.probs.of_writings(_places(prefixes), words),
        )
        # Initials share one case: "U.S." and "p.m.", but not "p.M."
        before = [prefix.choices[-1][1] if prefix.choices else 0 for prefix in prefixes]
        agrees = self._spelling.is_capital[forms] == self._spelling.is_capital[before][:, None]
        probs[:, INITIAL] = (
            probs[:, INITIAL].sum(axis=1, keepdims=True) * agrees * (probs[:, INITIAL] > 0)
        )
        ahead = np.where(
            following[:, None] == NONE,
            self.probs.affinity[forms],
            self.probs.form_bigrams[forms, following[:, None]],
        )
        best = (probs * ahead[:, None]).reshape(len(words), -1).argmax(axis=1)
        place, (separators, offsets) = np.arange(len(words)), np.divmod(best, forms.shape[1])
        shares, writings = self.probs.shares(probs.sum(axis=1), words), []
        for separator, number, estimate, share in zip(
            separators.tolist(),
            forms[place, offsets].tolist(),
            probs[place, separators, offsets].tolist(),
            shares[place, offsets].tolist(),
            strict=True,
        ):
            form = self._spelling.forms[number]
            spelled = form.joined if SEPARATORS[separator].joins else form.spaced
            subwords = self._spelling.marks[separator] + spelled
            writings.append(_Writing(separator, number, subwords, estimate, share))
        return writings, shares

    def _take(
        self, prefix: WrittenPrefix, word: int, writing: _Writing, later: float, row: ScoreRows
    ) -> WrittenPrefix:
        log_prob = float(prefix.row[self.cache.column[writing.subwords[0]]]) + later
        separator = SEPARATORS[writing.separator]
        changes = separator.opens or separator.closes
        return WrittenPrefix(
            subwords=prefix.subwords + writing.subwords,
            choices=(*prefix.choices, (writing.separator, writing.form)),
            words=(*prefix.words, word),
            log_prob=prefix.log_prob + log_prob,
            unclosed=CLOSING_MARKS.index(separator.opens) if changes else prefix.unclosed,
            row=row,
            form_share=writing.form_share,
            contexts=self.surrogate.contexts.extend(prefix.contexts, word),
        )

    def _observe(self, prefixes: Sequence[WrittenPrefix], shares: ScoreRows) -> None:
        """Show the surrogate what follows each prefix, or another form of its last word."""
        places = _places(prefixes)
        forms = self.probs.forms_of[places.last]
        is_written = forms == np.array([[prefix.choices[-1][1]] for prefix in prefixes])
        probs = np.einsum("bf,bfw->bw", shares * ~is_written, self.probs.form_bigrams[forms])
        probs += (shares * is_written).sum(axis=1, keepdims=True) * self.probs.of_words(places)
        self.surrogate.observe(
            [p.subwords for p in prefixes],
            [p.words for p in prefixes],
            [p.contexts for p in prefixes],
            probs,
        )

    def _finish(self, prefix: WrittenPrefix) -> WrittenSentence:
        ending = prefix.row, prefix.words[-1], prefix.unclosed
        log_prob, mark = prefix.log_prob + self._ending(*ending), self.probs.end_mark(*ending)
        return WrittenSentence(prefix.subwords, prefix.choices, prefix.unclosed, mark, log_prob)

    def _ending(self, row: ScoreRows, last: int, unclosed: int) -> float:
        place = Places(row[None], np.array([last]), np.array([unclosed]))
        return math.log(self.probs.of_end(place)[0])


def _places(prefixes: Sequence[WrittenPrefix]) -> Places:
    return Places(
        np.array([prefix.row for prefix in prefixes]),
        np.array([prefix.words[-1] if prefix.words else NONE for prefix in prefixes]),
        np.array([prefix.unclosed for prefix in prefixes]),
    )

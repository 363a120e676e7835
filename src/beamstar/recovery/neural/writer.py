"""A neural model as a model of a bag's words: it writes them out, and scores what it wrote.

Each sentence is read on its own. A model that sees the earlier sentences pays little for repeating
them, and the search then builds loops.

Given the words `he said no`, the writer takes a word at a time, and picks the separator and form
that are likeliest together with the word after: `He`, ` said`, `, "No`. The row that follows each
word also estimates every other word of the bag there, which the surrogate model learns from.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import NONE, Float64s
from beamstar.recovery.neural.forms import SEPARATORS, Orthography
from beamstar.recovery.neural.rows import RowCache, SubwordIds
from beamstar.recovery.neural.surrogate import Surrogate
from beamstar.recovery.neural.word_chances import LEAST_CHANCE, WordChances, mix
from beamstar.recovery.sampling.context_model import EMPTY, SENTENCE_START, ScoreRows
from beamstar.search.scorer import Scorer, tokenizer_of
from beamstar.search.tokenizer import START

Sentence: TypeAlias = tuple[int, ...]
"""Words, by their places in the bag's list of words."""

_NEUTRAL = "..."  # a context that favours no word
_SENTENCES_AT_ONCE = 96


class WrittenPrefix(NamedTuple):
    """A sentence, as far as it has been written."""

    subwords: SubwordIds
    choices: tuple[tuple[int, int], ...]  # the separator and the form of each word
    last: int  # the last word, or NONE
    log_prob: float
    unclosed: str  # the quotation mark or bracket that is still to close
    row: ScoreRows  # the model's, after `subwords`
    form_shares: Float64s  # how likely each form of the last word was
    contexts: tuple[int, ...]  # in the surrogate


class WrittenSentence(NamedTuple):
    """A whole sentence. `log_prob` counts every mark that could end it."""

    subwords: SubwordIds
    choices: tuple[tuple[int, int], ...]
    unclosed: str
    end_mark: str
    log_prob: float


class _Writing(NamedTuple):
    """A way to write the next word."""

    separator: int
    form: int
    subwords: SubwordIds
    estimate: float  # of their probability
    form_shares: Float64s


class Writer:
    """Writes and scores sentences of one bag. What a sentence gets never depends on the others."""

    def __init__(self, words: Sequence[str], scorer: Scorer, rows: int, *, rough: bool) -> None:
        """Expect about so many `rows`. They are `rough` as for `RowCache`."""
        tokenizer = tokenizer_of(scorer)
        self._scorer, self._spelling = scorer, Orthography(words, tokenizer, scorer.end_ids)
        self.cache = RowCache(scorer, self._spelling.tokens(), rough=rough)
        neutral = () if tokenizer.has_whole_words else self._spelling.spell(_NEUTRAL, START)
        self.chances = WordChances(self._spelling, self.cache, neutral)
        self.surrogate = Surrogate(len(words), rows + len(words))
        for word, chances in enumerate(self.chances.bigrams):
            self.surrogate.observe(word, self.surrogate.contexts.extend((EMPTY,), word), chances)
        self._sentences: dict[Sentence, WrittenSentence] = {}
        [row] = self.cache.rows([()])
        self.start = WrittenPrefix((), (), NONE, 0.0, "", row, np.ones(1), (EMPTY, SENTENCE_START))
        self._observe(self.start)

    def write(self, sentences: Sequence[Sentence], halt: Halt) -> list[WrittenSentence] | None:
        """Write and score whole sentences, a word of each in each call. None if halted first."""
        waiting = sorted(set(sentences) - self._sentences.keys(), key=lambda s: (len(s), s))
        active: dict[Sentence, WrittenPrefix] = {}
        end = len(self._spelling.words)
        while waiting or active:
            if halt[0]:
                return None
            while waiting and len(active) < _SENTENCES_AT_ONCE:
                active[waiting.pop()] = self.start
            upcoming = [(*words, end)[len(prefix.choices) :] for words, prefix in active.items()]
            extended = self.extend(
                list(active.values()), [u[0] for u in upcoming], [u[1] for u in upcoming]
            )
            for sentence, prefix in zip(list(active), extended, strict=True):
                active[sentence] = prefix
                if len(prefix.choices) == len(sentence):
                    self._sentences[sentence] = self._finish(active.pop(sentence))
        return [self._sentences[sentence] for sentence in sentences]

    def extend(
        self,
        prefixes: Sequence[WrittenPrefix],
        words: Sequence[int],
        following: Sequence[int | None],
    ) -> list[WrittenPrefix]:
        """Each prefix with its word after it, written to suit the `following` word if known."""
        writings = list(map(self._choose, prefixes, words, following))
        later, rows = self.cache.read(
            [p.subwords for p in prefixes], [w.subwords for w in writings]
        )
        return list(map(self._take, prefixes, words, writings, later.tolist(), rows))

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
                end = np.log(self.chances.of_end(row, last, sentence.unclosed))
                log_probs.append(float(first[cache.column[sentence.subwords[0]]] + rest + end))
        return log_probs

    def pieces(self, sentence: WrittenSentence) -> list[tuple[str, str]]:
        """What stands before each word, spaces included, and the word as it was written."""
        pieces = []
        for separator, number in sentence.choices:
            form, between = self._spelling.forms[number], SEPARATORS[separator]
            pieces.append((between.text + ("" if between.joins or form.clings else " "), form.text))
        return pieces

    def _choose(self, prefix: WrittenPrefix, word: int, following: int | None) -> _Writing:
        forms = self.chances.forms_of[word]
        chances = self.chances.of_writings(prefix.row, prefix.last, prefix.unclosed, word)
        if following is None:
            ahead = self.chances.affinity[forms]
        else:
            ahead = self.chances.form_bigrams[forms, following]
        separator, offset = divmod(int((chances * ahead).argmax()), len(ahead))
        form, shares = (
            self._spelling.forms[forms.start + offset],
            chances.sum(axis=0) + LEAST_CHANCE,
        )
        spelled = form.joined if SEPARATORS[separator].joins else form.spaced
        subwords = self._spelling.marks[separator] + spelled
        estimate = float(chances[separator, offset])
        return _Writing(separator, forms.start + offset, subwords, estimate, shares / shares.sum())

    def _take(
        self, prefix: WrittenPrefix, word: int, writing: _Writing, later: float, row: ScoreRows
    ) -> WrittenPrefix:
        log_prob = float(prefix.row[self.cache.column[writing.subwords[0]]]) + later
        separator = SEPARATORS[writing.separator]
        extended = WrittenPrefix(
            subwords=prefix.subwords + writing.subwords,
            choices=(*prefix.choices, (writing.separator, writing.form)),
            last=word,
            log_prob=prefix.log_prob + log_prob,
            unclosed=separator.opens or ("" if separator.closes else prefix.unclosed),
            row=row,
            form_shares=writing.form_shares,
            contexts=self.surrogate.contexts.extend(prefix.contexts, word),
        )
        if extended.subwords not in self.surrogate:
            self._observe(extended)
            if len(writing.subwords) > 1:  # Its later subwords were a guess until now.
                share, chance = prefix.form_shares[self._form_offset(prefix)], np.exp(log_prob)
                error = chance - writing.estimate
                self.surrogate.correct(prefix.subwords, word, share * error, share * chance)
        return extended

    def _form_offset(self, prefix: WrittenPrefix) -> int:
        """Which of its word's forms the last one is."""
        return (
            prefix.choices[-1][1] - self.chances.forms_of[prefix.last].start
            if prefix.choices
            else 0
        )

    def _observe(self, prefix: WrittenPrefix) -> None:
        """Show the surrogate what follows `prefix`. The other forms of its last word count too."""
        chances = self.chances.of_words(prefix.row, prefix.last, prefix.unclosed)
        if len(prefix.form_shares) > 1:
            by_form = self.chances.form_bigrams[self.chances.forms_of[prefix.last]].copy()
            by_form[self._form_offset(prefix)] = chances
            chances = mix(prefix.form_shares, by_form)
        self.surrogate.observe(prefix.subwords, prefix.contexts, chances)

    def _finish(self, prefix: WrittenPrefix) -> WrittenSentence:
        ending = prefix.row, prefix.last, prefix.unclosed
        log_prob = prefix.log_prob + float(np.log(self.chances.of_end(*ending)))
        mark = self.chances.end_mark(*ending)
        return WrittenSentence(prefix.subwords, prefix.choices, prefix.unclosed, mark, log_prob)

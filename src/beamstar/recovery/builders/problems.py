"""From a bag to its problems: one for each way in which its known text can overlap."""

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.recovery.adaptation.adapted import Adapted
from beamstar.recovery.bag.index import Bag, WordPair, check_size, pair_counts, read_words
from beamstar.recovery.bag.known_text import (
    KnownPiece,
    chunk_pieces,
    known_pieces,
    marked_start,
    may_be_a_name,
)
from beamstar.recovery.bag.layouts import Layout, Supply, find_layouts, run_of
from beamstar.recovery.bag.length import load_estimator
from beamstar.recovery.bag.lexicon import BagToken, look_up, split_line
from beamstar.recovery.bag.stop_words import StopWords
from beamstar.recovery.builders.known_pairs import pair_layouts
from beamstar.recovery.builders.pair_problem import pair_problem
from beamstar.recovery.builders.word_problem import word_problem
from beamstar.recovery.graph.automaton import NONE
from beamstar.recovery.options import MAX_WORDS, RecoveryOptions
from beamstar.recovery.problem import RecoveryProblem, is_document

if TYPE_CHECKING:
    from beamstar.recovery.adaptation.examples import Examples

# Each layout is searched in full, so a long bag gets few.
_LAYOUT_WORDS, _LEAST_LAYOUTS = 800, 2


class Problems(NamedTuple):
    """The documents that have an index and hold the known text are the paths of these."""

    lm: NgramModel  # that scores them: the user's, or with examples its adaptation to this bag
    layouts: list[RecoveryProblem]
    is_complete: bool  # False if there were more layouts
    notes: list[str]
    unmarked: "Problems | None" = None
    """Where a capital was taken to mark the start but may be a name's, the problems without it."""


class ProblemBuilder:
    """What every bag of a run shares: the model, the examples, stop words and length estimator."""

    def __init__(
        self,
        lm: NgramModel,
        stop_words: StopWords,
        options: RecoveryOptions,
        examples: "Examples | None" = None,
    ) -> None:
        self._lm, self._estimator = lm, load_estimator(options.estimator)
        self._examples = examples
        self.fillers = [
            token.text
            for token in look_up(lm, stop_words.words)
            if token.word > 0 or not stop_words.built_in or token.text in stop_words.own
        ]
        self._ratio = self._estimator.ratio(lm, stop_words) if self.fillers else 1.0

    def __call__(
        self, bag: Bag, options: RecoveryOptions, lm: NgramModel | None = None
    ) -> Problems:
        """The problems of `bag`. `lm` is a model that is already adapted, to score them with."""
        if options.kind != "bigrams":
            return self._of_words(bag, options, lm)
        pairs = pair_counts(bag)
        return self._of_pairs(pairs, options, lm) if pairs else self._of_words("", options, lm)

    def _adapt(
        self, counts: Counter[str], options: RecoveryOptions, lm: NgramModel | None
    ) -> Adapted:
        if lm is not None or self._examples is None:
            return Adapted(lm or self._lm)
        scale = 1.0
        if options.neural is not None and options.ngram_weight:
            # The bonuses were fitted against one general model, and now stand against two.
            scale = (1 + options.ngram_weight) / options.ngram_weight
        return self._examples.adapt(counts, self.fillers, scale=scale)

    def _length(self, entries: list[BagToken], options: RecoveryOptions, adapted: Adapted) -> int:
        """The document's number of tokens: known, given or estimated."""
        size = len(entries)
        if not size:
            return 0
        if options.length is not None:
            if options.length < size:
                raise BeamstarError(
                    f"a length of {options.length} cannot hold the bag's {size} tokens"
                )
            return options.length
        words = [entry.word for entry in entries if entry.word != NONE]
        estimate = round(len(words) * self._ratio)
        is_presence = options.kind == "indicator"
        if is_presence and len(words) > 1:
            estimate = self._estimator.from_presence(self._lm, words)
        if options.estimator is None and (is_presence or self.fillers):
            estimate = adapted.length(len(words), estimate, self.fillers, presence=is_presence)
        return min(size + max(0, estimate - len(words)), MAX_WORDS)

    def _of_pairs(
        self, pairs: Counter[WordPair], options: RecoveryOptions, given: NgramModel | None
    ) -> Problems:
        words = Counter(word for pair in pairs.elements() for word in pair)
        pieces = known_pieces(self._lm, options, words, ())
        layouts, is_complete = pair_layouts(pairs, pieces, _most_layouts(pairs.total()))
        # A word stands in two pairs, except at the ends of the text.
        counts = Counter({word: (uses + 1) // 2 for word, uses in words.items()})
        adapted = self._adapt(counts, options, given)
        problems = [pair_problem(adapted.lm, pairs, options, known) for known in layouts]
        return Problems(adapted.lm, problems, is_complete, [*problems[0].notes, *adapted.notes])

    def _of_words(self, bag: Bag, options: RecoveryOptions, given: NgramModel | None) -> Problems:
        lm, is_presence = self._lm, options.kind == "indicator"
        counts, chunks, notes = read_words(
            bag, lambda line: split_line(lm, line), options.chunks, presence=is_presence
        )
        entries, adapted = _entries(lm, counts), self._adapt(counts, options, given)
        length = self._length(entries, options, adapted)
        if adapted.lm is not lm:
            entries = _entries(adapted.lm, counts)
        pieces = known_pieces(lm, options, counts, self.fillers)

        def build(first: tuple[str, ...] = ()) -> Problems:
            layouts: list[Layout] = [()]
            is_complete, size = True, length
            if known := pieces + chunk_pieces(chunks, first):
                layouts, is_complete, size = self._layouts(known, counts, length, options)
            problems = [
                word_problem(adapted.lm, entries, self.fillers, size, options, runs)
                for runs in layouts
            ]
            if any(entry.word == NONE for entry in entries):
                problems = list(map(adapted.with_marks, problems))
            marked = [f"{' '.join(first)!r:.60} was put first, for its capital"] if first else []
            return Problems(adapted.lm, problems, is_complete, [*notes, *adapted.notes, *marked])

        unmarked, first = build(), marked_start(lm, chunks)
        ends = sum(entry.is_final for entry in entries) if first else 0
        if not first or options.starts_with or is_document(lm, options, length, ends):
            return unmarked
        has_rival = may_be_a_name(first) and sum(chunk[0][0].isupper() for chunk in chunks) > 1
        try:
            return build(first)._replace(unmarked=unmarked if has_rival else None)
        except BeamstarError:  # The known text rules that start out.
            return unmarked

    def _layouts(
        self, pieces: list[KnownPiece], counts: Counter[str], length: int, options: RecoveryOptions
    ) -> tuple[list[Layout], bool, int]:
        """The layouts, whether they are all, and the length: an estimate grows to fit them."""
        fillers = set(counts if options.kind == "indicator" else self.fillers)
        supply, runs = Supply(counts, length - counts.total(), fillers), list(map(run_of, pieces))
        if options.length is None and fillers:
            supply = supply._replace(spare=max(supply.spare, supply.spare_for(runs)))
            length = counts.total() + supply.spare
            check_size(length)

        def is_possible(layout: Layout) -> bool:
            """A run that is both the start and the ending must be the whole document."""
            sizes = [len(run.items) for run in layout if run.starts and run.ends]
            return not sizes or (sizes == [length] and len(layout) == 1)

        pairs = list(zip(pieces, runs, strict=True))
        return *find_layouts(pairs, supply, _most_layouts(length), is_possible), length


def _entries(lm: NgramModel, counts: Counter[str]) -> list[BagToken]:
    return [token for token in look_up(lm, sorted(counts)) for _ in range(counts[token.text])]


def _most_layouts(length: int) -> int:
    return max(_LEAST_LAYOUTS, _LAYOUT_WORDS // max(1, length))

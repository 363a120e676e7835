"""One running CTC search: the memory that its kernels work in, and the texts that they leave."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.byte_trie import ROOT
from beamstar.errors import BeamstarError
from beamstar.speech.ctc.kernels.frames import advance, finish
from beamstar.speech.ctc.kernels.records import (
    COUNTERS,
    ENTRY,
    MOST_ENTRIES,
    NONE,
    PREFIX,
    WORD_END,
    BeamMemory,
    CtcRules,
    CtcTables,
)
from beamstar.speech.ctc.kernels.trail import compact, read_trail

_FIRST_CANDIDATES = 512
_FIRST_ENTRIES = 8192
_MAX_CANDIDATES = 2**23  # About 2 GB with their trail.
_FRAMES_A_CALL = 4096  # Between calls, Ctrl-C gets through.


class WordFrames(NamedTuple):
    """A word, and when it was said."""

    word: str
    """As the labels spell it."""
    start: int
    """Its first frame."""
    stop: int
    """The frame after its last."""


class Ending(NamedTuple):
    """A whole text in the last beam."""

    score: float
    log_prob: float  # Of the paths that the search kept.
    trail: int
    history: int


class Spelled(NamedTuple):
    labels: list[int]
    words: list[str]
    times: NDArray[np.int32]  # [words, 2]
    label_starts: NDArray[np.int32]  # [labels] The first frame of each.

    @property
    def text(self) -> str:
        return " ".join(self.words)

    @property
    def timed_words(self) -> tuple[WordFrames, ...]:
        return tuple(map(WordFrames, self.words, *self.times.T.tolist()))


class PrefixBeam:
    """Takes frames in any number of chunks. Its memory grows only with the text."""

    def __init__(
        self, rules: CtcRules, tables: CtcTables, pieces: list[str], context: NDArray[np.integer]
    ) -> None:
        self._rules, self._tables, self._pieces = rules, tables, pieces
        self._memory = memory = _allocate(_FIRST_CANDIDATES, _FIRST_ENTRIES, len(context))
        hotword = min(1, len(tables.hotwords.earned) - 1)  # The node of the space before a phrase.
        memory.counters[0] = (0, 1, 1, 0, -np.inf)
        memory.prefixes[0] = (0, 0, 0, 1, 1, NONE, 0, 0, NONE, 0, 0, 0, 0, ROOT, hotword, False)
        memory.trail[0] = (NONE, WORD_END, 0, 0, NONE, hotword, 0, 0, 0, False, False, False)
        memory.contexts[0] = context

    @property
    def expanded(self) -> int:
        return int(self._memory.counters["expanded"][0])

    @property
    def lost(self) -> float:
        """The log of a bound on what pruning has cost any text, before its last word ends."""
        return float(self._memory.counters["lost"][0])

    def feed(self, log_probs: NDArray[np.float64]) -> None:
        while len(log_probs):
            chunk = log_probs[:_FRAMES_A_CALL]
            done, needed = advance(self._rules, self._tables, self._memory, chunk)
            log_probs = log_probs[done:]
            if needed:
                self._make_room(needed)

    def endings(self) -> list[Ending]:
        """Every text in the beam, best first. They hold until the next `feed`."""
        _, prefixes, entries, _, _ = self._memory.counters.item()
        if entries + prefixes >= len(self._memory.trail):
            self._make_room(prefixes)
        count = finish(self._rules, self._tables, self._memory)
        found = self._memory.candidates[:count]
        columns = (found[name].tolist() for name in ("rank", "mass", "trail", "history"))
        return sorted(map(Ending, *columns), key=lambda ending: -ending.score)

    def spell(self, ending: Ending) -> Spelled:
        labels, times = np.empty((2, ending.trail, 2), np.int32)
        label, word = read_trail(self._memory.trail, ending.trail, labels, times)
        written = labels[label:, 0].tolist()
        words = "".join(map(self._pieces.__getitem__, written)).split()
        return Spelled(written, words, times[word:], labels[label:, 1])

    def context_of(self, ending: Ending) -> tuple[int, ...]:
        """The language model's state after a text's last word."""
        return tuple(self._memory.contexts[ending.history].tolist())

    def _make_room(self, candidates: int) -> None:
        if candidates > _MAX_CANDIDATES:
            raise BeamstarError(
                f"one frame has {candidates:,} candidates, over the limit of {_MAX_CANDIDATES:,}; "
                "lower beam_width, or raise token_min_logp"
            )
        old = self._memory
        compact(old, np.zeros(len(old.trail), np.int32))
        prefixes, entries = (int(old.counters[name][0]) for name in ("prefixes", "entries"))
        wanted = 2 * (entries + MOST_ENTRIES * candidates)
        if candidates <= len(old.candidates) and wanted <= len(old.trail):
            return
        candidates = max(len(old.candidates), 1 << (candidates - 1).bit_length())
        wanted = 3 * entries + 2 * MOST_ENTRIES * candidates
        new = _allocate(candidates, wanted, old.contexts.shape[1])
        new.counters[:], new.prefixes[:prefixes] = old.counters, old.prefixes[:prefixes]
        new.trail[:entries], new.contexts[:entries] = old.trail[:entries], old.contexts[:entries]
        self._memory = new


def _allocate(candidates: int, entries: int, order: int) -> BeamMemory:
    return BeamMemory(
        counters=np.empty(1, COUNTERS),
        prefixes=np.empty(candidates, PREFIX),
        candidates=np.empty(candidates, PREFIX),
        order=np.empty((2, candidates), np.int32),
        slots=np.empty(4 * candidates, np.int32),
        trail=np.empty(entries, ENTRY),
        contexts=np.empty((entries + 1, order), np.int64),  # The last is scratch.
    )

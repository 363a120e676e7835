"""The beam search for the text of Whisper's windows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beamstar.analysis.forced_decoding import forced_log_probs
from beamstar.neural.prefix_tree import PrefixNode
from beamstar.ngram.model import NgramModel
from beamstar.search.beam.search import beam_search
from beamstar.search.options import SearchOptions
from beamstar.search.problem import SearchProblem
from beamstar.search.result import Result
from beamstar.search.scorer import Input, Scorer, State
from beamstar.search.table import Table
from beamstar.speech.fusion import reliability
from beamstar.speech.options import WHISPER_DEFAULTS, TranscribeOptions
from beamstar.speech.whisper.scorer import WhisperScorer
from beamstar.speech.whisper.steering import steered
from beamstar.steering.wrapper import Wrapper

_LONG_REPETITION = 48  # tokens


class TextSearch:
    """The search of transformers' `generate`. Steering that adds no bonus changes nothing."""

    def __init__(
        self, model: WhisperScorer, lm: NgramModel | None, options: TranscribeOptions
    ) -> None:
        scorer, self._model = steered(model, lm, options), model
        self.is_steered = scorer is not model
        pieces = enumerate(model.text_tokenizer.pieces)  # No word model charges one with no text.
        textless = [token for token, piece in pieces if not piece and token not in model.end_ids]
        self._scorer = _TextOnly(scorer, textless)
        self._without_lm = None
        if lm is not None and options.lm_weight != 0 and reliability(lm) < 1:
            self._without_lm = _TextOnly(steered(model, None, options), textless)
        self._width = options.width(WHISPER_DEFAULTS.beam_width)

    def __call__(self, prompts: Sequence[PrefixNode]) -> list[Result]:
        """Each window's finalists. The windows share each pass of the decoder."""
        results = self._search(self._scorer, prompts)
        if self._without_lm is None:
            return results
        pairs = zip(prompts, results, self._search(self._without_lm, prompts), strict=True)
        return [
            found
            if self._is_due_to_lm(prompt, found, plain, self._without_lm)
            else replace(plain, optimal=False, bound=None)
            for prompt, found, plain in pairs
        ]

    def _is_due_to_lm(
        self, prompt: PrefixNode, found: Result, plain: Result, without_lm: Scorer
    ) -> bool:
        """Whether a small model's bonus is the larger part of the difference between two texts.

        Its look-ahead also sends the beam to texts of which it has no opinion.
        """
        if not (found.hypotheses and plain.hypotheses) or found.text == plain.text:
            return True
        new, old = found.hypotheses[0], plain.hypotheses[0]
        unaided = self._log_prob(without_lm, prompt, new.tokens)
        old_bonus = self._log_prob(self._scorer, prompt, old.tokens) - old.log_prob
        by_audio = unaided - old.score * len(new.tokens)  # Texts are ranked by their mean.
        return new.log_prob - unaided - old_bonus > abs(by_audio)

    def _log_prob(self, scorer: Scorer, prompt: PrefixNode, tokens: Sequence[int]) -> float:
        options = SearchOptions(max_length=self._model.context)
        problem = SearchProblem(scorer, prompt, 0, scorer.start([prompt])[0], options)
        return sum(forced_log_probs(problem, tokens))

    def _search(self, scorer: Scorer, prompts: Sequence[PrefixNode]) -> list[Result]:
        return beam_search(
            scorer,
            prompts,
            beam_width=self._width,
            n_best=self._width,
            alpha=1.0,
            stop="transformers",
            max_length=self._model.context,
        )


def ends_in_long_repetition(tokens: Sequence[int]) -> bool:
    """Whether the end is three or more copies of something, over dozens of tokens."""
    for period in range(1, len(tokens) // 3 + 1):
        if tokens[-1] == tokens[-1 - period]:
            size = max(_LONG_REPETITION, 3 * period)
            if size <= len(tokens) and tokens[period - size :] == tokens[-size:-period]:
                return True
    return False


class _TextOnly(Wrapper):
    """Never writes `banned` tokens.

    A long repetition ends at once. It would otherwise fill the context, and its window is split
    either way, so this loses no word. A state is the inner state and the tokens so far.
    """

    def __init__(self, inner: Scorer, banned: Sequence[int]) -> None:
        super().__init__(inner)
        self._banned = np.array(banned, np.int64)

    def start(self, inputs: Sequence[Input]) -> list[State]:
        return [(state, ()) for state in self.inner.start(inputs)]

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        inner = self.inner.advance([state[0] for state in states], tokens)
        return [(i, (*s[1], token)) for i, s, token in zip(inner, states, tokens, strict=True)]

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        table = self.inner.table([state[0] for state in states], room)
        for row, (_, tokens) in enumerate(states):
            table.ban(row, self._banned)
            if len(tokens) >= _LONG_REPETITION and ends_in_long_repetition(tokens):
                table.allow(row, self.end_ids)
        return table

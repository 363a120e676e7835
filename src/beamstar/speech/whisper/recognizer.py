"""One window through Whisper: is it speech, what was said, and when."""

import warnings
from collections.abc import Sequence

import numpy as np

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import MARKERS
from beamstar.search.beam.search import beam_search
from beamstar.search.scorer import Scorer
from beamstar.speech.audio import SAMPLE_RATE
from beamstar.speech.options import WHISPER_DEFAULTS, TranscribeOptions
from beamstar.speech.transcript import Segment
from beamstar.speech.whisper.features import HOP, log_mel
from beamstar.speech.whisper.loops import EndsLoops, loop_start
from beamstar.speech.whisper.scorer import Listening, WhisperScorer
from beamstar.speech.whisper.timestamps import time_tokens
from beamstar.speech.windows import FRAMES_A_SECOND, Heard, Window, frame_at, pauses_in
from beamstar.steering.boost import boost
from beamstar.steering.fuse import Fusion
from beamstar.steering.word_scorer import WordScorer

_WORD_BONUS = 5.0  # About what a usual word costs. On LJ Speech, 2 does as well.
# `generate` ranks texts by their mean score, which cheap junk raises wherever the speech is hard.
# Boosts and language models make junk cheap, so with them texts are ranked by their sum, where a
# token that is no copy earns about what one costs in clear speech. A sum favours stopping before a
# hard word, so a finalist also earns by the logarithm of its length, and if the best has only half
# the usual tokens for its time, the mean chooses after all.
_TOKEN_REWARD, _LOG_LENGTH_REWARD, _FEW_TOKENS_A_SECOND = 0.25, 4.0, 2
# The default weight of a boost falls as this power of a list's length, from that length on.
_LONG_LIST, _LONG_LIST_POWER = 100, 0.18

# A window is silent if Whisper says so, unless it also writes a text of which it is sure. The first
# two are OpenAI's settings; the third is ours, since Whisper can be sure of a word in noise.
_NO_SPEECH, _LEAST_MEAN_LOG_PROB, _SURELY_NO_SPEECH = 0.6, -1.0, 0.85
_NO_SPEECH_IN_A_LOOP = (
    0.3  # It is also sure of a loop, so less will do for a text that is only one.
)
_TOKENS_A_SECOND = 16  # More than anyone says, even in a script that takes several tokens a letter.
_ONE_SEGMENT_SECONDS = 7.0  # Speech that is no longer is timed by its loudness alone.
_LONG_PAUSE, _STRAY_VOICE = FRAMES_A_SECOND, FRAMES_A_SECOND // 2
_FOREIGN_SHARE, _LEAST_WORDS = 0.4, 8  # Of a window's words, so many unknown to a language model.


class WhisperRecognizer:
    def __init__(
        self, model: WhisperScorer, lm: NgramModel | None, options: TranscribeOptions
    ) -> None:
        if not model.text_tokenizer.has_vocabulary:
            raise BeamstarError("transcribing needs a tokenizer: pass tokenizer= to load_model")
        self._model, self._width = model, options.beam_width or WHISPER_DEFAULTS.beam_width
        self.window_seconds = model.feature_shape[1] * HOP / SAMPLE_RATE
        self.language = model.language_code(options.language) if options.language else None
        prompt = (options.prompt or "").strip()
        self._previous = model.text_tokenizer.encode(f" {prompt}") if prompt else []
        self._lm = lm
        scorer: Scorer = model
        weight = WHISPER_DEFAULTS.lm_weight if options.lm_weight is None else options.lm_weight
        if lm is not None and weight:
            starts = lm.word_model.likely_word_starts
            words = WordScorer(lm, model, _rarest(lm), _WORD_BONUS, starts)
            scorer = Fusion([(model, 1), (words, weight)])
        if phrases := options.boost_weights(1):
            share = min(1, _LONG_LIST / len(phrases)) ** _LONG_LIST_POWER
            scorer = boost(scorer, options.boost_weights(share * WHISPER_DEFAULTS.boost_weight))
        self._reward = 0.0 if scorer is model else _TOKEN_REWARD
        pieces = enumerate(model.text_tokenizer.pieces)  # No word model charges one with no text.
        textless = [token for token, piece in pieces if not piece and token not in model.end_ids]
        self._scorer = EndsLoops(scorer, textless, copy_cost=self._reward)

    def hear(self, window: Window, language: str | None) -> tuple[Heard, str | None]:
        """A window's phrases, and its language, which is detected unless it is given."""
        features = log_mel(window.samples, *self._model.feature_shape)
        listening = self._model.listen(features, language or self.language)
        if listening.no_speech > _SURELY_NO_SPEECH:
            return Heard([]), language
        tokens, mean_log_prob = self._search(listening, window.seconds)
        kept = tokens[: loop_start(tokens)]
        text = self._model.text(kept)
        if (
            (listening.no_speech > _NO_SPEECH and mean_log_prob < _LEAST_MEAN_LOG_PROB)
            or (listening.no_speech > _NO_SPEECH_IN_A_LOOP and 3 * len(kept) <= len(tokens))
            or not any(map(str.isalnum, text))
        ):
            return Heard([]), language
        if self._lm is not None:
            _warn_if_foreign(self._lm, text)
        return self._timed(listening, kept, window), listening.language

    def _search(self, listening: Listening, seconds: float) -> tuple[Sequence[int], float]:
        """The best tokens, and their mean score."""
        prompt = self._model.prompt(listening, self._previous)
        (result,) = beam_search(
            self._scorer,
            [prompt],
            beam_width=self._width,
            n_best=self._width if self._reward else 1,
            alpha=0.0 if self._reward else 1.0,
            reward=self._reward,
            stop="transformers",
            max_length=int(_TOKENS_A_SECOND * (seconds + 2)),
        )
        if not result.hypotheses:
            return (), 0.0
        best = max(
            result.hypotheses, key=lambda h: h.score + _LOG_LENGTH_REWARD * np.log(len(h.tokens))
        )
        if len(best.tokens) < _FEW_TOKENS_A_SECOND * seconds:
            best = max(result.hypotheses, key=lambda h: h.log_prob / len(h.tokens))
        tokens = [token for token in best.tokens if token not in self._model.end_ids]
        return tokens, best.log_prob / len(best.tokens)

    def _timed(self, listening: Listening, tokens: Sequence[int], window: Window) -> Heard:
        voiced = np.flatnonzero(window.voiced)
        first, last = (
            voiced[0] / FRAMES_A_SECOND,
            min((voiced[-1] + 1) / FRAMES_A_SECOND, window.seconds),
        )
        if last - first <= _ONE_SEGMENT_SECONDS or not self._model.has_timestamps:
            whole = Segment(float(first), float(last), self._model.text(tokens).strip())
            return Heard([whole], may_skip_speech=True)
        prompt = self._model.prompt(listening, [], timestamps=True)
        timed = time_tokens(self._model, prompt, tokens, window.seconds)
        phrases = [
            _tightened(Segment(each.start, each.end, self._model.text(each.tokens).strip()), window)
            for each in timed
        ]
        return Heard([phrase for phrase in phrases if phrase.text], True, timed[-1].is_end_sure)


def _rarest(lm: NgramModel) -> float:
    """The score for an unknown word: that of a rare one. A small model lacks many common words."""
    return float(lm.trie.log_prob[len(MARKERS) : len(lm.vocabulary)].min(initial=-10))


def _warn_if_foreign(lm: NgramModel, text: str) -> None:
    found = (pair for run in text.split() for pair in lm.word_model.words_in(run))
    unknown = [word is None for spelling, word in found if spelling.isalpha()]
    if len(unknown) >= _LEAST_WORDS and np.mean(unknown) > _FOREIGN_SHARE:
        message = "the language model lacks many of the words that were said, so it may add errors"
        warnings.warn(f"{message}: is it of another language, or small?", BeamstarWarning, 2)


def _tightened(phrase: Segment, window: Window) -> Segment:
    """Whisper often counts a pause as part of the phrase beside it, and may reach just past it."""
    start, stop = frame_at(phrase.start), frame_at(phrase.end)
    for pause in pauses_in(window.voiced, start, stop):
        before, after = pause.start - start, stop - pause.stop
        if len(pause) >= _LONG_PAUSE and after < _STRAY_VOICE <= before:
            stop = pause.start
    if not len(voiced := start + np.flatnonzero(window.voiced[start:stop])):
        return phrase
    first, last = max(start, voiced[0] - 5), min(stop, voiced[-1] + 6)
    return Segment(int(first) / FRAMES_A_SECOND, int(last) / FRAMES_A_SECOND, phrase.text)

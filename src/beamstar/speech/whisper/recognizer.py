"""Windows through Whisper: what is speech, in which language, what was said, and when.

A window is split where its language changes, and where its text fails it. The parts then replace
it, so each moment is still written once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar.errors import BeamstarError
from beamstar.neural.prefix_tree import SharedInput
from beamstar.neural.scorer import chain
from beamstar.ngram.model import NgramModel
from beamstar.search.result import Result
from beamstar.speech.audio import SAMPLE_RATE
from beamstar.speech.options import TranscribeOptions
from beamstar.speech.recognizer import Recognition
from beamstar.speech.segments import ends_sentence
from beamstar.speech.timed_text import Word, text_of
from beamstar.speech.whisper.faults import first_skip, split_at, without_loops
from beamstar.speech.whisper.features import HOP, log_mel
from beamstar.speech.whisper.languages import likeliest_languages
from beamstar.speech.whisper.scorer import WhisperScorer
from beamstar.speech.whisper.search import TextSearch, ends_in_long_repetition
from beamstar.speech.whisper.timing import POSITION_SECONDS, timed
from beamstar.speech.windows import FRAME_SECONDS, Window

_POSITIONS_A_FRAME = FRAME_SECONDS / POSITION_SECONDS
_PADDING = 0.3  # Seconds that a window leaves empty: `identify` needs some padding to attend to.
_MOST_WINDOWS, _BATCH_BYTES = 8, 450_000_000  # The bytes are those of their keys and values.
_CONTEXT_WORDS = 12  # Of the text before a window, to tell whether its first word has a capital.


class _Encoded(NamedTuple):
    """A window that the encoder has read. Its `is_speech` has lost what Whisper denies."""

    window: Window
    source: SharedInput
    log_probs: NDArray[np.float64]  # of each language, for each utterance
    log_odds: float  # that its surest utterance is speech


class _Draft(NamedTuple):
    recognition: Recognition
    source: SharedInput
    is_whole: bool  # False if it loops, or does not fit the model's context
    skip: range | None


class WhisperRecognizer:
    def __init__(
        self, model: WhisperScorer, lm: NgramModel | None, options: TranscribeOptions
    ) -> None:
        if not model.text_tokenizer.has_vocabulary:
            raise BeamstarError("transcribing needs a tokenizer: pass tokenizer= to load_model")
        if options.task == "translate" and not model.language_ids:
            raise BeamstarError("this Whisper model knows only English, so it cannot translate")
        self._model, self._task = model, options.task or model.task
        self._language = (
            model.language_code(options.language) if options.language else model.language
        )
        prompt = (options.prompt or "").strip()
        self._prompt = model.text_tokenizer.encode(f" {prompt}") if prompt else []
        self._search, self._n_best = TextSearch(model, lm, options), options.n_best
        frames = model.feature_shape[1]
        self.window_seconds = frames * HOP / SAMPLE_RATE - _PADDING
        layers, width = (model.info.whole_number(key) or 1 for key in ("decoder_layers", "d_model"))
        self.batch_size = max(1, min(_MOST_WINDOWS, _BATCH_BYTES // (4 * layers * width * frames)))

    def recognize(
        self, windows: Sequence[Window], previous: Recognition | None
    ) -> list[Recognition]:
        inputs: list[tuple[_Encoded, str]] = []
        language = previous.language if previous else None
        found = []
        for window, encoded in zip(windows, self._encode(windows), strict=True):
            if parts := self._by_language(encoded, language):
                again = self._encode([part for part, _ in parts]) if parts[1:] else [encoded]
                inputs += zip(again, (code for _, code in parts), strict=True)
                language = parts[-1][1]
            else:
                found.append(Recognition(window, []))
        for first in self._decode(inputs):
            for draft in self._mended(first):
                found.append(self._continuing(draft, previous))
                previous = found[-1] if found[-1].words else previous
        return sorted(found, key=lambda each: each.window.span)

    def split_by_language(
        self, windows: Sequence[Window], previous: Recognition | None
    ) -> list[tuple[Window, str]]:
        """The speech of some windows, in parts that each have one language."""
        parts: list[tuple[Window, str]] = []
        for window in windows:
            before = parts[-1][1] if parts else previous.language if previous else None
            parts += self._by_language(self._encode([window])[0], before)
        return parts

    def _encode(self, windows: Sequence[Window]) -> list[_Encoded]:
        model, encoded = self._model, []
        sources = model.encode([log_mel(each.samples, *model.feature_shape) for each in windows])
        for window, source in zip(windows, sources, strict=True):
            utterances, is_speech = window.utterances(), window.is_speech.copy()
            frames = np.arange(model.feature_shape[1] // 2) / _POSITIONS_A_FRAME
            masks = ((u.start - 2 <= frames) & (frames < u.stop + 2) for u in utterances)
            parts = [np.flatnonzero(mask | (frames >= len(window))) for mask in masks]
            log_probs, no_speech = model.identify(source, parts)
            # Music can pass the voice detector, so the two models' odds are multiplied.
            log_odds = _logit([window.voice[u].mean() for u in utterances]) - _logit(no_speech)
            for utterance, kept in zip(utterances, log_odds > 0, strict=True):
                is_speech[utterance] &= kept
            # As far as a sound may be no speech, it fits every language.
            log_probs = np.logaddexp(log_probs, -np.logaddexp(0, log_odds)[:, None])[log_odds > 0]
            surest = log_odds.max(initial=-np.inf)
            encoded.append(
                _Encoded(replace(window, is_speech=is_speech), source, log_probs, surest)
            )
        return encoded

    def _by_language(self, encoded: _Encoded, before: str | None) -> list[tuple[Window, str]]:
        window, codes = encoded.window, list(self._model.language_ids)
        if not (utterances := window.utterances()):
            return []
        if self._language or not codes:
            return [(window, self._language or "en")]
        seconds = FRAME_SECONDS * np.array(list(map(len, utterances)))
        known = codes.index(before) if before in codes else None
        path = likeliest_languages(encoded.log_probs, seconds, known)
        changes = [at for at in range(1, len(path)) if path[at] != path[at - 1]]
        cuts = [0, *(window.pauses()[at - 1] for at in changes), len(window)]
        return [
            (window[start:stop], codes[path[at]])
            for (start, stop), at in zip(pairwise(cuts), [0, *changes], strict=True)
        ]

    def _decode(self, inputs: Sequence[tuple[_Encoded, str]]) -> list[_Draft]:
        inputs = [(each, code) for each, code in inputs if each.window.is_speech.any()]
        prompts = [
            self._model.prompt(e.source, code, self._task, self._prompt) for e, code in inputs
        ]
        results = self._search(prompts) if prompts else []
        return [self._best(*input, result) for input, result in zip(inputs, results, strict=True)]

    def _best(self, encoded: _Encoded, language: str, result: Result) -> _Draft:
        """The best finalist that skips no speech, or else the best."""
        finalists, count = result.hypotheses, self._n_best
        draft = self._draft(encoded, language, replace(result, hypotheses=finalists[:count]))
        for other in finalists[1:] if draft.skip else ():
            if len(other.tokens) > len(finalists[0].tokens):
                ranked = [other, *(each for each in finalists if each is not other)][:count]
                unproved = replace(result, hypotheses=ranked, optimal=False)
                found = self._draft(encoded, language, unproved)
                if found.is_whole and not found.skip:
                    return found
        return draft

    def _draft(self, encoded: _Encoded, language: str, result: Result) -> _Draft:
        model, (window, source, _, log_odds) = self._model, encoded
        best = result.hypotheses[0] if result.hypotheses else None
        tokens = [token for token in best.tokens if token not in model.end_ids] if best else []
        pieces = [model.text_tokenizer.pieces[token] for token in tokens]
        prompt = model.prompt(source, language, self._task)
        # A window whose text has not ended is split, or gives no words if it is too short for that.
        is_finished = bool(best and best.finished)
        if not best or not is_finished or not any(map(str.isalnum, best.text)):
            return _Draft(Recognition(window, [], language, result), source, is_finished, None)
        read = chain(source, tokens, prompt)  # A row is for the token that it predicts.
        heads = [head[prompt.length - 1 :] for head in model.alignment_attention(read)]
        log_probs: Sequence[float] = best.token_log_probs or ()
        if self._search.is_steered:
            log_probs = model.token_log_probs(read, tokens, prompt.length)
        # The odds of speech are multiplied by those of the text's mean token.
        if log_odds + _logit(np.exp(np.mean(log_probs))) < 0:
            return _Draft(Recognition(window, [], language, result), source, True, None)
        words, word_peaks, token_peaks = timed(window, pieces, log_probs, heads)
        kept, skip = without_loops(words, word_peaks), first_skip(window, token_peaks)
        is_whole = len(kept) == len(words) and not ends_in_long_repetition(tokens)
        return _Draft(Recognition(window, kept, language, result), source, is_whole, skip)

    def _mended(self, draft: _Draft) -> Iterator[_Draft]:
        """The draft, or those of its window's parts if it loops, overflows or skips speech."""
        window, _, language, _ = draft.recognition
        if not draft.is_whole:
            parts = window.halves()
        else:
            parts = split_at(window, draft.skip) if draft.skip else None
        if parts and language:
            drafts = self._decode([(each, language) for each in self._encode(parts)])
            if not draft.is_whole or _fills_skip(draft, drafts):
                for each in drafts:
                    yield from self._mended(each)
                return
        yield draft

    def _continuing(self, draft: _Draft, previous: Recognition | None) -> Recognition:
        """Whisper starts a window with a capital. In mid-sentence, it is asked about that again."""
        found, model = draft.recognition, self._model
        if not previous or not found.words or not found.language:
            return found
        first, *rest = found.words
        lowered = first.text[0].lower() + first.text[1:]
        if lowered == first.text or first.text[1:] != first.text[1:].lower():
            return found
        if previous.language != found.language or ends_sentence(previous.words[-1], first):
            return found
        encode, scores = model.text_tokenizer.encode, []
        before = encode(f" {text_of(previous.words[-_CONTEXT_WORDS:])}")[-4 * _CONTEXT_WORDS :]
        start = chain(draft.source, before, model.prompt(draft.source, found.language, self._task))
        for text in (first.text, lowered):
            tokens = encode(f" {text}")[:4]
            read = chain(draft.source, tokens, start)
            scores.append(sum(model.token_log_probs(read, tokens, start.length)))
        words: list[Word] = [replace(first, text=lowered), *rest]
        return found._replace(words=words) if scores[1] > scores[0] else found


def _logit(probabilities: ArrayLike) -> NDArray[np.float64]:
    clipped = np.clip(np.asarray(probabilities, np.float64), 1e-9, 1 - 1e-9)
    return np.log(clipped / (1 - clipped))


def _fills_skip(whole: _Draft, parts: Sequence[_Draft]) -> bool:
    """Whether the parts have more words where the whole skipped. If not, that sound has none."""
    assert whole.skip
    skipped = whole.recognition.window.frames[whole.skip]

    def count(draft: _Draft) -> int:
        placed = map(draft.recognition.window.place, draft.recognition.words)
        middles = ((word.start + word.end) / 2 / FRAME_SECONDS for word in placed)
        return sum(skipped[0] <= frame <= skipped[-1] for frame in middles)

    return sum(map(count, parts)) > count(whole)

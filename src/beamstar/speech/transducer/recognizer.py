"""Windows through a transducer."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.ngram.model import NgramModel
from beamstar.search.result import Result
from beamstar.speech.options import TRANSDUCER_DEFAULTS, TranscribeOptions
from beamstar.speech.recognizer import Recognition
from beamstar.speech.transcript import Word
from beamstar.speech.transducer.alignment import TimedToken
from beamstar.speech.transducer.boost import TransducerBoosted
from beamstar.speech.transducer.model import Transducer
from beamstar.speech.transducer.search import beam, greedy
from beamstar.speech.whisper.languages import code_of
from beamstar.speech.whisper.steering import steered
from beamstar.speech.windows import FRAME_SECONDS, Window
from beamstar.speech.words import words_of_tokens

_SKIPPED_SECONDS = 1.0  # A word's times may lack a third of a second at either end.
_DOUBTED_WORDS = 3  # Fewer are often a cough or a laugh.


class TransducerRecognizer:
    window_seconds = 29.7  # As Whisper's, which may take its place.
    batch_size = 4

    def __init__(
        self, model: Transducer, lm: NgramModel | None, options: TranscribeOptions
    ) -> None:
        if options.prompt or options.task == "translate":
            raise BeamstarError(
                "a transducer takes no prompt and cannot translate: name a Whisper model, or none"
            )
        self._language = code_of(options.language) if options.language else None
        if self._language and model.languages and self._language not in model.languages:
            raise BeamstarError(
                f"this model lacks the language {options.language!r}: name a Whisper model, or "
                f"none. It knows {', '.join(sorted(model.languages))}"
            )
        self._model, self._n_best = model, options.n_best
        self._width = options.width(TRANSDUCER_DEFAULTS.beam_width)
        self._scorer = steered(model, lm, options, TRANSDUCER_DEFAULTS, TransducerBoosted)

    def recognize(
        self, windows: Sequence[Window], previous: Recognition | None
    ) -> list[Recognition]:
        found = self.recognize_without_notes(windows)
        if any(map(is_doubted, found)):
            note_doubt()
        return found

    def recognize_without_notes(self, windows: Sequence[Window]) -> list[Recognition]:
        found = []
        for window, (words, result) in zip(windows, self._decode(windows), strict=True):
            words = sorted([*words, *self._skipped(window, words)], key=lambda word: word.start)
            found.append(Recognition(window, words, self._language, result))
        return found

    def _decode(self, windows: Sequence[Window]) -> list[tuple[list[Word], Result]]:
        model, frames = self._model, self._model.encoder([window.samples for window in windows])
        if self._width == self._n_best == 1 and self._scorer is model:
            decodings = [greedy(model, each) for each in frames]
        else:
            decodings = beam(model, self._scorer, frames, self._width, self._n_best)
        return [
            (list(_spoken(window, self._words(tokens))), result)
            for window, (result, tokens) in zip(windows, decodings, strict=True)
        ]

    def _skipped(self, window: Window, words: list[Word]) -> Iterator[Word]:
        """The model may pass over a speaker, but not over one who has a window alone."""
        for gap in _gaps(window, words):
            whole = window[gap]
            parts = [whole] if words else list(whole.halves() or ())
            for part, (found, _) in zip(parts, self._decode(parts), strict=True):
                shift = FRAME_SECONDS * int(window.frames.searchsorted(part.frames[0]))
                for word in (*found, *self._skipped(part, found)):
                    yield replace(word, start=word.start + shift, end=word.end + shift)

    def _words(self, tokens: Sequence[TimedToken]) -> list[Word]:
        """A token lasts for its duration, or for its own frame if it has none."""
        step, pieces = self._model.encoder.frame_seconds, self._model.text_tokenizer.pieces
        return words_of_tokens(
            [pieces[each.token] for each in tokens],
            [step * each.frame for each in tokens],
            [step * (each.frame + max(each.duration, 1)) for each in tokens],
            [each.log_prob for each in tokens],
        )


def _gaps(window: Window, words: list[Word]) -> Iterator[slice]:
    """The frames between words that hold too much speech to be the words' own."""
    starts = [0, *(math.ceil(word.end / FRAME_SECONDS) for word in words)]
    stops = [*(int(word.start / FRAME_SECONDS) for word in words), len(window)]
    for gap in map(slice, starts, stops):
        if window.is_speech[gap].sum() * FRAME_SECONDS >= _SKIPPED_SECONDS:
            yield gap


def _spoken(window: Window, words: list[Word]) -> Iterator[Word]:
    """Music can pass the voice detector, and a transducer then writes words that it doubts.

    For each utterance, the surer of the two models is believed.
    """
    utterances, pauses = window.utterances(), FRAME_SECONDS * np.array(window.pauses())
    for place, run in groupby(words, lambda word: int(pauses.searchsorted(word.start, "right"))):
        own = list(run)
        if window.voice[utterances[place]].mean() > 1 - np.mean([w.probability for w in own]):
            yield from own


def is_doubted(found: Recognition) -> bool:
    """Whether most words are likelier wrong than right, as they are in a language that it lacks."""
    probabilities = [word.probability for word in found.words]
    return len(probabilities) >= _DOUBTED_WORDS and bool(np.median(probabilities) < 0.5)


def note_doubt() -> None:
    message = "the model doubts most of its words in places: does it know the language?"
    warnings.warn(message, BeamstarWarning, stacklevel=2)

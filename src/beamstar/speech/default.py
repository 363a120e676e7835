"""The default: Parakeet for what it can do, and Whisper for the rest.

Parakeet does not say which language it hears, and writes one that it lacks as if it were another.
So the smallest Whisper names each stretch's language first. A model is loaded when first needed.
"""

import warnings
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import cast

from beamstar.errors import BeamstarWarning
from beamstar.neural.settings import Settings
from beamstar.ngram.model import NgramModel
from beamstar.search.scorer import Scorer
from beamstar.speech.loading import load_pretrained, not_for_parakeet
from beamstar.speech.options import DEFAULT_MODEL, TranscribeOptions
from beamstar.speech.recognizer import Recognition, Recognizer
from beamstar.speech.transducer.model import Transducer
from beamstar.speech.transducer.recognizer import TransducerRecognizer, is_doubted, note_doubt
from beamstar.speech.whisper.languages import code_of
from beamstar.speech.whisper.recognizer import WhisperRecognizer
from beamstar.speech.whisper.scorer import WhisperScorer
from beamstar.speech.windows import Window

WHISPER, LANGUAGE_DETECTOR = "hf:openai/whisper-small", "hf:openai/whisper-tiny"
_CODES = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
LANGUAGES = frozenset(_CODES.split())
"""Those of `DEFAULT_MODEL`, from its model card."""


def default_recognizer(
    lm: NgramModel | None, options: TranscribeOptions, settings: Settings
) -> Recognizer:
    if options.task == "translate":
        lack = "cannot translate"
    elif options.prompt and options.prompt.strip():
        lack = "takes no prompt"
    elif options.language and code_of(options.language) not in LANGUAGES:
        lack = f"lacks the language {options.language}"
    elif not_for_parakeet(settings):
        lack = "runs only on the CPU"
    else:
        return ByLanguage(lm, options, settings)
    recognizer = _whisper(WHISPER, lm, options, settings)
    _note_whisper(lack)
    return recognizer


class ByLanguage:
    """Gives each stretch of speech to the model that knows its language."""

    window_seconds = TransducerRecognizer.window_seconds
    batch_size = TransducerRecognizer.batch_size

    def __init__(
        self, lm: NgramModel | None, options: TranscribeOptions, settings: Settings
    ) -> None:
        self._lm, self._options, self._settings = lm, options, settings
        only_language = TranscribeOptions(language=options.language)
        self._detector = _whisper(LANGUAGE_DETECTOR, None, only_language, settings)

    def recognize(
        self, windows: Sequence[Window], previous: Recognition | None
    ) -> list[Recognition]:
        found: list[Recognition] = []
        parts = self._detector.split_by_language(windows, previous)
        for is_known, run in groupby(parts, lambda part: part[1] in LANGUAGES):
            some, codes = zip(*run, strict=True)
            if not is_known:
                found += self._by_whisper(some, codes[0], found[-1] if found else previous)
                continue
            for each, code in zip(self._parakeet.recognize_without_notes(some), codes, strict=True):
                found += self._checked(each._replace(language=code))
        return found

    def _checked(self, found: Recognition) -> list[Recognition]:
        """The detector is small, so where Parakeet doubts its own words, a larger one is asked."""
        if not is_doubted(found):
            return [found]
        if not self._options.language:
            for _, code in self._whisper.split_by_language([found.window], None):
                if code not in LANGUAGES:
                    return self._by_whisper([found.window], code, None)
        note_doubt()
        return [found]

    def _by_whisper(
        self, windows: Sequence[Window], code: str, previous: Recognition | None
    ) -> list[Recognition]:
        _note_whisper(f"lacks the language that was detected ({code})")
        return self._whisper.recognize(windows, previous)

    @cached_property
    def _parakeet(self) -> TransducerRecognizer:
        model = cast(Transducer, _load(DEFAULT_MODEL, self._settings))
        return TransducerRecognizer(model, self._lm, self._options)

    @cached_property
    def _whisper(self) -> WhisperRecognizer:
        return _whisper(WHISPER, self._lm, self._options, self._settings)


@lru_cache(3)
def _load(name: str, settings: Settings) -> Scorer:
    """Kept for the next call, since a user who names no model has none to keep."""
    return load_pretrained(name, settings)


def _whisper(
    name: str, lm: NgramModel | None, options: TranscribeOptions, settings: Settings
) -> WhisperRecognizer:
    return WhisperRecognizer(cast(WhisperScorer, _load(name, settings)), lm, options)


def _note_whisper(lack: str) -> None:
    message = f"using {WHISPER}, since the default model, {DEFAULT_MODEL}, {lack}"
    warnings.warn(message, BeamstarWarning, stacklevel=2)

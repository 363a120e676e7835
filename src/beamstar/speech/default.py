"""The default: Parakeet for what it can do, and Whisper for the rest.

Parakeet does not say which language it hears, and writes one that it lacks as if it were another.
So the smallest Whisper names each stretch's language first. It is often wrong about short ones, so
the larger has the last word wherever Parakeet's text is not taken as it is. A model is loaded when
first needed.
"""

import warnings
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import groupby
from typing import cast

import regex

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
_CODES = "bg cs da de en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
LANGUAGES = frozenset(_CODES.split())
"""Those of `DEFAULT_MODEL`'s card, less Greek: it has no token for "ς", and so drops it."""
_IN_CYRILLIC = ("bg", "ru", "uk")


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
            if is_known:
                for each in self._by_parakeet(some, codes):
                    found += self._checked(each)
                continue
            for each in self._whisper.recognize(some, found[-1] if found else previous):
                if each.language and each.language in LANGUAGES:
                    found += self._checked(*self._by_parakeet([each.window], [each.language]))
                else:
                    found += _noted([each])
        return found

    def _by_parakeet(self, windows: Sequence[Window], codes: Sequence[str]) -> list[Recognition]:
        pairs = zip(self._parakeet.recognize_without_notes(windows), codes, strict=True)
        return [found._replace(language=code) for found, code in pairs]

    def _checked(self, found: Recognition) -> list[Recognition]:
        """Parakeet's text, unless it shows itself to be in another language than the speech."""
        if is_doubted(found) or not _is_in_its_script(found):
            codes = [found.language]
            if not self._options.language:
                codes = [code for _, code in self._whisper.split_by_language([found.window], None)]
            found = found._replace(language=codes[0]) if codes else found
            if not (LANGUAGES.issuperset(codes) and _is_in_its_script(found)):
                return _noted(self._whisper.recognize([found.window], None))
        if is_doubted(found):
            note_doubt()
        return [found]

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


def _is_in_its_script(found: Recognition) -> bool:
    """Parakeet cannot be told the language, and may write a short Polish phrase in Cyrillic."""
    script = "Cyrillic" if found.language in _IN_CYRILLIC else "Latin"
    text = "".join(word.text for word in found.words)
    return 2 * len(regex.findall(rf"\p{{{script}}}", text)) >= sum(map(str.isalpha, text))


def _noted(by_whisper: list[Recognition]) -> list[Recognition]:
    for code in dict.fromkeys(found.language for found in by_whisper if found.words):
        if code in LANGUAGES:
            _note_whisper(f"took some speech ({code}) for another language")
        else:
            _note_whisper(f"lacks the language that was detected ({code})")
    return by_whisper


def _note_whisper(lack: str) -> None:
    message = f"using {WHISPER}, since the default model, {DEFAULT_MODEL}, {lack}"
    warnings.warn(message, BeamstarWarning, stacklevel=2)

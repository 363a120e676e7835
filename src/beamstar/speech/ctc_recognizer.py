"""Windows through a CTC model."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.speech.ctc.alphabet import Alphabet
from beamstar.speech.ctc.beam import Spelled
from beamstar.speech.ctc.decoder import CtcDecoder, CtcOptions
from beamstar.speech.ctc.forward import text_log_prob
from beamstar.speech.options import CTC_DEFAULTS, TranscribeOptions
from beamstar.speech.recognizer import Recognition
from beamstar.speech.transcript import Word
from beamstar.speech.windows import FRAME_SECONDS, Window
from beamstar.speech.words import is_spaced, word_spans

if TYPE_CHECKING:
    from beamstar.speech.ctc.model import CtcModel

_FOR_SUBWORDS = CtcOptions(alpha=0.15, beta=0.45)
"""A model of subwords knows its words already. pyctcdecode's weights add errors to Parakeet's."""


class CtcRecognizer:
    window_seconds = 25.0  # Attention's cost grows with the square, and few were trained on more.
    batch_size = 1

    def __init__(
        self, model: "CtcModel", lm: NgramModel | None, options: TranscribeOptions
    ) -> None:
        if options.language or options.prompt or options.task == "translate":
            raise BeamstarError("language, prompt and task are for Whisper; a CTC model takes none")
        self._model, self._wants_search = model, options.n_best > 1
        boost = options.boost_weights(CTC_DEFAULTS.boost_weight)
        width = options.beam_width or CTC_DEFAULTS.beam_width
        saved = None
        if lm is None and options.lm_weight != 0:
            saved = getattr(model, "saved_decoder", None)
        labels, own = model.labels, None
        if saved is not None and saved.lm is not None:
            (own,), lm = saved._members, saved.lm
            if len(saved._alphabet.labels) == len(labels):
                labels = saved._alphabet.labels
        self._alphabet = Alphabet(labels)
        usual = own or (_FOR_SUBWORDS if self._alphabet.is_bpe else CtcOptions())
        alpha = usual.alpha if options.lm_weight is None else options.lm_weight
        self._best: Callable[[ArrayLike], Spelled]
        if saved and own and labels is not model.labels and not boost and not self._wants_search:
            # The results that its weights were tuned for.
            self._best = partial(saved.with_weights(alpha, own.beta)._best, beam_width=width)
            return
        self._decoder = CtcDecoder(
            labels,
            lm if alpha else None,
            boost=boost,
            alpha=alpha,
            beta=usual.beta,
            unk_score_offset=usual.unk_score_offset,
            beam_width=width,
            n_best=options.n_best,
            temper_lm=own is None,
        )
        self._best = self._decoder._best

    def recognize(
        self, windows: Sequence[Window], previous: Recognition | None
    ) -> list[Recognition]:
        return list(map(self._recognize, windows))

    def _recognize(self, window: Window) -> Recognition:
        frames = self._model.frame_log_probs(window.samples)
        step, words = window.seconds / len(frames), []
        probabilities = np.exp(self._alphabet.log_probs(frames))
        for text, start, stop, has_space in self._words(self._best(frames)):
            # The probability that the word's own frames spell it.
            log_prob = text_log_prob(self._alphabet.table, probabilities[start:stop], text)
            probability = round(math.exp(min(log_prob, 0)), 4)
            words.append(Word(start * step, stop * step, text, probability, has_space))
        result = self._decoder.search(frames) if self._wants_search else None
        return Recognition(window, _without_music(words, window), None, result)

    def _words(self, best: Spelled) -> Iterator[tuple[str, int, int, bool]]:
        """Each word, its frames, and whether a space precedes it. In a script without spaces, a
        word lasts from its first character's label to its last."""
        sizes = self._alphabet.table.characters[best.labels]
        starts = iter(np.repeat(best.label_starts, sizes).tolist())
        for index, (run, start, stop) in enumerate(best.timed_words):
            frames = list(islice(starts, len(run)))
            for first, last in word_spans(run):
                end = stop if last == len(run) else frames[last - 1] + 1
                has_space = is_spaced(run, first) or (index > 0 and not first)
                yield run[first:last], frames[first] if first else start, end, has_space


def _without_music(words: list[Word], window: Window) -> list[Word]:
    """Music can pass the voice detector, and a CTC model then writes letters that it doubts.

    An utterance is dropped if even its likeliest word is less likely than that it is no speech.
    """
    kept, frames = [], [(word.start + word.end) / 2 / FRAME_SECONDS for word in words]
    groups = np.searchsorted(window.pauses(), frames)
    for at, utterance in enumerate(window.utterances()):
        own = [word for word, group in zip(words, groups, strict=True) if group == at]
        if any(word.probability >= 1 - window.voice[utterance].mean() for word in own):
            kept += own
    return kept

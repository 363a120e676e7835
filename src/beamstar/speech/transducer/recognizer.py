"""Windows through a transducer."""

from collections.abc import Sequence

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.speech.options import TRANSDUCER_DEFAULTS, TranscribeOptions
from beamstar.speech.recognizer import Recognition
from beamstar.speech.transcript import Word
from beamstar.speech.transducer.alignment import TimedToken
from beamstar.speech.transducer.boost import TransducerBoosted
from beamstar.speech.transducer.model import Transducer
from beamstar.speech.transducer.search import beam, greedy
from beamstar.speech.whisper.languages import code_of
from beamstar.speech.whisper.steering import steered
from beamstar.speech.windows import Window
from beamstar.speech.words import words_of_tokens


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
        self._model, self._n_best = model, options.n_best
        self._width = options.width(TRANSDUCER_DEFAULTS.beam_width)
        self._scorer = steered(model, lm, options, TRANSDUCER_DEFAULTS, TransducerBoosted)

    def recognize(
        self, windows: Sequence[Window], previous: Recognition | None
    ) -> list[Recognition]:
        model, frames = self._model, self._model.encoder([window.samples for window in windows])
        if self._width == self._n_best == 1 and self._scorer is model:
            decodings = [greedy(model, each) for each in frames]
        else:
            decodings = beam(model, self._scorer, frames, self._width, self._n_best)
        return [
            Recognition(window, self._words(tokens), self._language, result)
            for window, (result, tokens) in zip(windows, decodings, strict=True)
        ]

    def _words(self, tokens: Sequence[TimedToken]) -> list[Word]:
        """A token lasts for its duration, or for its own frame if it has none."""
        step, pieces = self._model.encoder.frame_seconds, self._model.text_tokenizer.pieces
        return words_of_tokens(
            [pieces[each.token] for each in tokens],
            [step * each.frame for each in tokens],
            [step * (each.frame + max(each.duration, 1)) for each in tokens],
            [each.log_prob for each in tokens],
        )

"""What becomes of a transducer's words in a window, with a model that writes what it is told."""

from types import SimpleNamespace

import numpy as np
import pytest

from beamstar import BeamstarWarning
from beamstar.search.tokenizer import WordTokenizer
from beamstar.speech.options import TranscribeOptions
from beamstar.speech.transducer.model import Transducer
from beamstar.speech.transducer.recognizer import TransducerRecognizer
from beamstar.speech.voice import FRAME
from beamstar.speech.windows import FRAME_SECONDS, Window

WORDS = ["", *(f"w{number}" for number in range(1, 10))]  # The first is the blank.
STEP = 16  # Frames from one word to the next.


class Scripted:
    """Writes the token that the samples hold at each frame. `hears` may hide some."""

    blank, vocab_size, max_symbols, durations = 0, len(WORDS), 10, (1,)
    no_prediction, frame_seconds = np.zeros((1, 1), np.float32), FRAME_SECONDS

    def __init__(self, hears, logit):
        self.hears, self.logit = hears, logit

    def __call__(self, recordings):
        return [self.hears(samples[::FRAME])[:, None] for samples in recordings]

    def predict(self, before, tokens):
        return np.array(before)

    def joint(self, frames, outputs):
        logits = np.where(frames, np.float32(self.logit), np.float32(30))
        return logits * np.eye(len(WORDS) + 1, dtype=np.float32)[frames[:, 0].astype(int)]


def recognize(tokens, hears=lambda tokens: tokens, logit=30, voice=0.99):
    """Each token is followed by blanks, and all of it is speech."""
    frames = np.zeros(STEP * len(tokens), np.float32)
    frames[1::STEP] = tokens
    count, network = len(frames), Scripted(hears, logit)
    window = Window(
        np.repeat(frames, FRAME), np.arange(count), np.full(count, voice), np.ones(count, bool)
    )
    model = Transducer(network, network, WordTokenizer(WORDS))
    [found] = TransducerRecognizer(model, None, TranscribeOptions(beam_width=1)).recognize(
        [window], None
    )
    return [SimpleNamespace(text=w.text, frame=round(w.start / FRAME_SECONDS)) for w in found.words]


@pytest.mark.parametrize(
    "hears",
    [
        lambda tokens: np.where(
            (tokens > 5) & (tokens.min(initial=9, where=tokens > 0) <= 5), 0, tokens
        ),
        lambda tokens: tokens * (len(tokens) < 7 * STEP),
    ],
    ids=["passes over the second speaker", "writes nothing for a long window"],
)
def test_speech_that_the_model_skips_is_written_once_at_its_time(hears):
    tokens = [1, 2, 6, 7, 8, 3, 4, 9, 8, 7]
    found = recognize(tokens, hears)
    assert [word.text for word in found] == [WORDS[token] for token in tokens]
    assert [word.frame for word in found] == list(range(1, STEP * len(tokens), STEP))


def test_doubted_words_are_dropped_only_if_the_voice_is_more_doubtful():
    assert recognize([1, 2, 3], logit=1, voice=0.6) == []
    with pytest.warns(BeamstarWarning, match="doubts most of its words"):
        assert len(recognize([1, 2, 3], logit=1, voice=0.9)) == 3

"""Decoding the output of a CTC speech model, such as wav2vec2, into text."""

from beamstar.speech.ctc.alphabet import Alphabet
from beamstar.speech.ctc.decoder import CtcDecoder, CtcHypothesis, CtcStream, WordFrames, search
from beamstar.speech.ctc.language_model import LanguageModel, MultiLanguageModel
from beamstar.speech.ctc.processor import Wav2Vec2ProcessorWithLM
from beamstar.speech.ctc.pyctcdecode import BeamSearchDecoderCTC, build_ctcdecoder
from beamstar.speech.ctc.tuning import CtcTrial, CtcTuning, tune

__all__ = [
    "Alphabet",
    "BeamSearchDecoderCTC",
    "CtcDecoder",
    "CtcHypothesis",
    "CtcStream",
    "CtcTrial",
    "CtcTuning",
    "LanguageModel",
    "MultiLanguageModel",
    "Wav2Vec2ProcessorWithLM",
    "WordFrames",
    "build_ctcdecoder",
    "search",
    "tune",
]

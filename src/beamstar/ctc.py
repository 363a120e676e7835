"""Decoding the output of a CTC speech model, such as wav2vec2, into text."""

from beamstar.speech.ctc.decoder import CtcDecoder, CtcHypothesis, CtcStream, WordFrames, search
from beamstar.speech.ctc.pyctcdecode import BeamSearchDecoderCTC, build_ctcdecoder
from beamstar.speech.ctc.tuning import CtcTrial, CtcTuning, tune

__all__ = [
    "BeamSearchDecoderCTC",
    "CtcDecoder",
    "CtcHypothesis",
    "CtcStream",
    "CtcTrial",
    "CtcTuning",
    "WordFrames",
    "build_ctcdecoder",
    "search",
    "tune",
]

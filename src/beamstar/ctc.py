"""Decoding the output of a CTC speech model, such as wav2vec2, into text."""

from beamstar.speech.ctc.decoder import CtcHypothesis, CtcStream, Decoder, WordFrames, search
from beamstar.speech.ctc.pyctcdecode import BeamSearchDecoderCTC, build_ctcdecoder
from beamstar.speech.ctc.tuning import CtcTrial, CtcTuning, tune

__all__ = [
    "BeamSearchDecoderCTC",
    "CtcHypothesis",
    "CtcStream",
    "CtcTrial",
    "CtcTuning",
    "Decoder",
    "WordFrames",
    "build_ctcdecoder",
    "search",
    "tune",
]

"""`transcribe`'s use of a CTC model: its own decoder, small language models, and Chinese words."""

import json
import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import beamstar
from beamstar import NgramModel, ctc
from beamstar.speech.ctc_recognizer import CtcRecognizer
from beamstar.speech.options import TranscribeOptions
from beamstar.speech.windows import FRAME_SECONDS, Window

pytestmark = pytest.mark.filterwarnings("ignore:the labels can spell")
BINARY = Path(__file__).parents[1] / "ngram" / "fixtures" / "kenlm" / "probing.bin"
LETTERS = ["", " ", *"abcdefghijklmnopqrstuvwxyz"]


def words_of(labels, text, doubts, lm=None, **options):
    """What is recognised if each character takes two frames of 0.1 s, the second of them blank."""
    frames = np.full((2 * len(text), len(labels)), 1e-9)
    frames[1::2, 0] = 1
    for place, character in enumerate(text):
        for label, share in doubts.get(place, {character: 1}).items():
            frames[2 * place, labels.index(label)] = share
    model = SimpleNamespace(labels=labels, frame_log_probs=lambda _: np.log(frames))
    ones = np.ones(math.ceil(len(frames) / 10 / FRAME_SECONDS))
    window = Window(np.zeros(1_600 * len(frames)), np.arange(len(ones)), ones, ones > 0)
    (found,) = CtcRecognizer(model, lm, TranscribeOptions(**options)).recognize([window], None)
    return found.words


@pytest.mark.parametrize("smoothing", ["stupid-backoff", "kneser-ney"])
@pytest.mark.filterwarnings("ignore:the text is too small")
def test_a_small_model_overrules_no_word_but_mends_its_own_phrases(smoothing):
    lines = ["the cat sat on the mat", "we saw a heron stand in deep water", "it is a good day"]
    lm = NgramModel.train(lines, 3, smoothing)
    for text, doubts in [
        ("my hat is red", {3: {"h": 0.8, "c": 0.2}}),
        ("we saw a heron stand", {13: {"": 0.6, "n": 0.4}}),
    ]:
        assert " ".join(word.text for word in words_of(LETTERS, text, doubts, lm)) == text


def test_a_model_of_subwords_relies_less_on_a_language_model():
    lm, doubts = beamstar.load_model("default"), {5: {"o": 0.7, "a": 0.3}}
    for space, expected in [(" ", "the cat"), ("▁", "the cot")]:
        labels = [label.replace(" ", space) for label in LETTERS]
        words = words_of(labels, f"the{space}cot", doubts, lm)
        assert " ".join(word.text for word in words) == expected


def test_words_without_spaces_have_their_own_times():
    pytest.importorskip("icu4py")
    words = words_of(["", *"我们去北京"], "我们去北京", {})
    assert [(word.text, round(word.start, 1), word.spaced) for word in words] == [
        ("我们", 0, False),
        ("去", 0.4, False),
        ("北京", 0.6, False),
    ]


@pytest.mark.slow
def test_a_model_is_decoded_with_the_language_model_in_its_folder(say, tmp_path):
    transformers = pytest.importorskip("transformers")
    labels, audio = ["<pad>", "|", "a", "b", "c"], say("Good morning to you.")
    (tmp_path / "vocab.json").write_text(json.dumps({c: id for id, c in enumerate(labels)}))
    decoder = ctc.build_ctcdecoder(labels, BINARY, alpha=0.9, beta=4.0)
    ctc.Wav2Vec2ProcessorWithLM(
        transformers.Wav2Vec2FeatureExtractor(),
        transformers.Wav2Vec2CTCTokenizer(tmp_path / "vocab.json"),
        decoder,
    ).save_pretrained(folder := tmp_path / "model")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 5}
    convolutions = {"conv_dim": [8], "conv_stride": [800], "conv_kernel": [800]}
    config = transformers.Wav2Vec2Config(**sizes, **convolutions, initializer_range=0.3)
    transformers.set_seed(0)
    transformers.Wav2Vec2ForCTC(config).save_pretrained(folder)
    model, heard = beamstar.load_model(folder), []
    hear = model.frame_log_probs
    model.frame_log_probs = lambda samples: heard.append(hear(samples)) or heard[-1]
    text = beamstar.transcribe(audio, model).text
    assert text == decoder.decode(heard[0])
    plain = beamstar.transcribe(audio, model, lm_weight=0).text
    shutil.rmtree(folder / "language_model")
    assert text != plain == beamstar.transcribe(audio, folder).text
    assert "Cab" in beamstar.transcribe(audio, model, boost={"Cab": 50}).text

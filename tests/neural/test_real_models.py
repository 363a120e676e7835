"""Small models from the Hugging Face Hub."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
import transformers
from tiny_models import generate, tiny

from beamstar import BeamstarError, astar_search, beam_search, load_model
from beamstar.neural import loading
from beamstar.steering.constrain import constrain
from beamstar.steering.fuse import fuse

pytestmark = pytest.mark.slow

T5, GPT2, WHISPER = "google-t5/t5-small", "distilbert/distilgpt2", "openai/whisper-tiny"
HOUSE = "translate English to German: The house is small."


@pytest.fixture(scope="module")
def t5():
    return load_model(f"hf:{T5}", threads=1)


@pytest.fixture(scope="module")
def gpt2():
    return load_model(f"hf:{GPT2}", threads=1)


def test_t5_translates_as_generate_does(t5):
    (result,) = beam_search(t5, [HOUSE], stop="transformers", max_length=20)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    assert result.hypotheses[0].tokens == generate(model, t5.tokenizer(HOUSE).input_ids, 4, 20)
    assert (result.text, t5.engine.name) == ("Das Haus ist klein.", "fast")


def test_astar_proves_a_short_translation(t5):
    (result,) = astar_search(t5, [HOUSE], max_length=16)
    assert (result.text, result.optimal) == ("Das Haus ist klein.", True)


def test_text_constraints_on_sentencepiece(t5):
    scorer = constrain(t5, require=["Gebäude"], one_of=[["winzig", "mickrig"]], ban="Das")
    (result,) = beam_search(scorer, [HOUSE], beam_width=6, n_best=3, max_length=14)
    assert len(result.hypotheses) == 3
    for found in result.hypotheses:
        words = set(re.findall(r"\w+", found.text))
        assert "Gebäude" in words and words & {"winzig", "mickrig"} and "Das" not in words
    with pytest.raises(BeamstarError, match="cannot spell '猫'"):
        constrain(t5, require="猫")


def test_text_constraints_on_bytes(gpt2):
    scorer = constrain(gpt2, prefix="a naïve", require="猫", stop_at="猫")
    (result,) = beam_search(scorer, ["This is"], beam_width=2, max_length=8)
    assert result.text.startswith(" a naïve") and result.text.endswith("猫")
    assert result.hypotheses[0].finished


@pytest.mark.parametrize("name", ["t5", "gpt2"])
def test_pieces_spell_the_text(name, request):
    scorer, text = request.getfixturevalue(name), " Grüße, „Xylophon“ 2031!"
    tokenizer = scorer.text_tokenizer
    assert b"".join(tokenizer.pieces[token] for token in tokenizer.encode(text)).decode() == text


def test_the_default_word_model_fuses_with_gpt2(gpt2):
    words, text = load_model("default"), "to thank you"
    scores = [
        beam_search(constrain(scorer, allowed=[text]), ["I would like"])[0].hypotheses[0].log_prob
        for scorer in (gpt2, words, fuse([(gpt2, 1), (words, 0.5)]))
    ]
    assert scores[2] == pytest.approx(scores[0] + 0.5 * scores[1], abs=1e-3)


def test_t5_reads_more_tokens_than_it_was_trained_on(t5):
    text = "summarize: " + "The house is small, and the garden is large. " * 55
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    ids = t5.tokenizer(text, return_tensors="pt", verbose=False).input_ids
    theirs = model(ids, decoder_input_ids=ids[:, :1] * 0).logits[0].log_softmax(-1).detach()
    assert ids.shape[1] > 600
    np.testing.assert_allclose(t5.log_probs(t5.start([text])), theirs, atol=1e-3)


@pytest.mark.parametrize("settings", [{}, {"language": "de", "task": "translate"}])
def test_whisper_agrees_with_generate(settings):
    processor = transformers.AutoProcessor.from_pretrained(WHISPER)
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    sweep = np.sin(np.linspace(0, 70, 16000) ** 2)
    features = processor(sweep, sampling_rate=16000, return_tensors="pt").input_features
    theirs = model.generate(features, num_beams=2, length_penalty=0.7, max_new_tokens=5, **settings)
    scorer = load_model(model, tokenizer=processor, **settings)
    (result,) = beam_search(scorer, features, beam_width=2, max_length=5, stop="transformers")
    assert result.text == processor.decode(theirs[0], skip_special_tokens=True) != ""
    with pytest.raises(BeamstarError, match=r"audio features of shape \(80, 3000\), not str"):
        beam_search(scorer, ["hello"])


def test_the_translation_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "translate.py"))
    printed = capsys.readouterr().out
    assert "Das Haus ist klein." in printed and "Gebäude" in printed and "proved: True" in printed


def test_a_folder_loads_and_a_damaged_one_is_named(tmp_path):
    with pytest.raises(BeamstarError, match=r"no config\.json"):
        load_model(tmp_path)
    model = tiny("gpt2")
    model.save_pretrained(tmp_path)
    (result,) = beam_search(load_model(tmp_path), [[5]], beam_width=1, max_length=4)
    assert result.hypotheses[0].tokens == generate(model, [5], 1, 4)
    with pytest.raises(BeamstarError, match="cannot use the device 'abacus'"):
        load_model(tmp_path, device="abacus")
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(BeamstarError, match="cannot load the model"):
        load_model(tmp_path)


def test_what_is_no_generator_is_refused():
    with pytest.raises(BeamstarError, match="not a Hugging Face model that generates"):
        load_model(tiny("gpt2").transformer)


def test_a_missing_extra_names_the_command(monkeypatch):
    monkeypatch.setattr(loading, "find_spec", lambda _: None)
    with pytest.raises(BeamstarError, match=r"pip install '\.\[neural\]'"):
        load_model(f"hf:{T5}", engine="torch")

"""Which model writes what, when none is named. Parakeet is a small random one."""

import shutil
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from spoken import SENTENCES, WHISPER, music, samples_of

import beamstar
from beamstar import BeamstarError, BeamstarWarning
from beamstar.speech import default
from beamstar.speech.transducer import recognizer

pytest.importorskip("torch")
pytestmark = pytest.mark.slow

GERMAN = "Guten Morgen, ich möchte heute mit dem Zug nach Berlin fahren."


@pytest.fixture(scope="module")
def parakeet(tmp_path_factory):
    from tiny_parakeets import save_parakeet

    save_parakeet(folder := tmp_path_factory.mktemp("parakeet"), "TDT")
    return str(folder)


@pytest.fixture(autouse=True)
def _small_models(parakeet, monkeypatch):
    # A random model doubts every word.
    monkeypatch.setattr(recognizer, "_spoken", lambda window, words: words)
    monkeypatch.setattr(recognizer, "_DOUBTED_WORDS", 1_000)
    monkeypatch.setattr(default, "DEFAULT_MODEL", parakeet)
    monkeypatch.setattr(default, "WHISPER", f"hf:{WHISPER}")
    monkeypatch.setattr(default, "LANGUAGES", {"en"})


def test_a_language_that_parakeet_knows_is_written_by_it(say, parakeet):
    speech = say(SENTENCES[0])
    with warnings.catch_warnings(action="error", category=BeamstarWarning):
        found = beamstar.transcribe(speech, n_best=3)
    assert found.language == "en" and found.text == beamstar.transcribe(speech, parakeet).text
    assert found.words and all(0 <= w.start <= w.end <= found.duration for w in found.words)
    [(_, _, result)] = found.searches
    assert len(result.hypotheses) == 3 and result.bound >= result.hypotheses[0].score


def test_a_stretch_in_another_language_is_written_by_whisper_with_a_note(say):
    german = say(f"{GERMAN} Wann kommt der nächste Zug, und was kostet die Fahrkarte?", "de")
    parts = samples_of(say(SENTENCES[0])), np.zeros(16_000), samples_of(german)
    with pytest.warns(BeamstarWarning, match=f"using hf:{WHISPER}.* lacks the language"):
        found = beamstar.transcribe(np.concatenate(parts))
    assert list(dict.fromkeys(segment.language for segment in found.segments)) == ["en", "de"]
    assert "Berlin" in found.text


def detect_as(monkeypatch, code):
    recognize = default.ByLanguage.recognize

    def with_a_wrong_detector(self, windows, previous):
        self._detector = SimpleNamespace(split_by_language=lambda some, _: [(some[0], code)])
        return recognize(self, windows, previous)

    monkeypatch.setattr(default.ByLanguage, "recognize", with_a_wrong_detector)


def test_a_language_that_the_detector_mistakes_is_found_by_parakeets_doubt(say, monkeypatch):
    detect_as(monkeypatch, "en")
    monkeypatch.setattr(default, "is_doubted", lambda found: True)
    with pytest.warns(BeamstarWarning, match=r"lacks the language that was detected \(de\)"):
        assert beamstar.transcribe(say(GERMAN, "de")).language == "de"


@pytest.mark.parametrize("code", ["hi", "ru"])
def test_parakeets_own_language_is_its_own_whatever_the_detector_says(
    say, parakeet, monkeypatch, code
):
    speech = say(SENTENCES[0])
    detect_as(monkeypatch, code)
    monkeypatch.setattr(default, "LANGUAGES", {"en", "ru"})
    with warnings.catch_warnings(action="error", category=BeamstarWarning):
        found = beamstar.transcribe(speech)
    assert found.language == "en" and found.text == beamstar.transcribe(speech, parakeet).text


def test_text_in_another_script_than_its_language_is_written_again(say, whisper, monkeypatch):
    speech = say("Доброе утро.", "ru")
    monkeypatch.setattr(default, "LANGUAGES", {"ru"})
    with pytest.warns(BeamstarWarning, match=r"took some speech \(ru\) for another language"):
        found = beamstar.transcribe(speech, language="ru")
    assert found.text == beamstar.transcribe(speech, whisper, language="ru").text


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"language": "German"}, "lacks the language German"),
        ({"prompt": "Eine Reise."}, "takes no prompt"),
        ({"task": "translate"}, "cannot translate"),
    ],
)
def test_what_parakeet_cannot_do_goes_to_whisper_with_a_note(say, whisper, options, reason):
    speech = say(GERMAN, "de")
    with pytest.warns(BeamstarWarning, match=f"using hf:{WHISPER}.*{reason}"):
        found = beamstar.transcribe(speech, **options)
    assert found.text == beamstar.transcribe(speech, whisper, **options).text != ""


def test_music_gives_no_text():
    assert beamstar.transcribe(music(160_000, np.random.default_rng(0))).text == ""


@pytest.mark.parametrize("options", [{"prompt": "A trip."}, {"task": "translate"}])
def test_a_transducer_that_is_named_refuses_what_it_cannot_do(parakeet, options):
    with pytest.raises(BeamstarError, match="name a Whisper model, or none"):
        beamstar.transcribe(np.zeros(100), parakeet, **options)


@pytest.mark.parametrize("beam_width", [1, 4])
def test_a_boost_is_written_once_it_is_strong_enough(say, parakeet, beam_width):
    speech, model = say("Good morning."), beamstar.load_model(parakeet)
    plain, boosted = (
        beamstar.transcribe(speech, model, boost={"tax": weight}, beam_width=beam_width).text
        for weight in (0, 500)
    )
    assert "tax" not in plain and "tax" in boosted


def test_a_language_that_the_model_card_lacks_is_refused(parakeet, tmp_path):
    folder = shutil.copytree(parakeet, tmp_path / "model")
    (folder / "README.md").write_text("---\nlanguage:\n- en\n- de\n---\nA model.\n")
    assert beamstar.transcribe(np.zeros(100), folder, language="German").text == ""
    with pytest.raises(BeamstarError, match=r"lacks the language 'ja'.* knows de, en"):
        beamstar.transcribe(np.zeros(100), folder, language="ja")


@pytest.mark.parametrize("text", ["Yes.", SENTENCES[0] * 2])
def test_speech_that_gives_no_text_gets_one_note(say, parakeet, monkeypatch, text):
    monkeypatch.setattr(recognizer, "_spoken", lambda window, words: [])
    with pytest.warns(BeamstarWarning, match="the model wrote no") as notes:
        assert beamstar.transcribe(say(text), parakeet).text == ""
    assert len(notes) == 1

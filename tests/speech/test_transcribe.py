"""Real models, on speech that eSpeak NG makes."""

import json
import shutil
import subprocess
import sys
import wave
from itertools import pairwise

import numpy as np
import pytest

import beamstar
from beamstar import (
    BeamstarError,
    NgramModel,
    TranscriptCutShort,
    beam_search,
    ctc,
)
from beamstar.speech.audio import read_audio
from beamstar.speech.error_rate import word_error_rate, words_of
from beamstar.speech.whisper.features import log_mel

WHISPER, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"
SENTENCES = [
    "The weather is very nice today, and we are going to the park.",
    "My brother works in a small office near the station.",
    "Please remember to bring your books to school tomorrow morning.",
    "The children were playing in the garden all afternoon.",
]


@pytest.fixture(scope="module")
def say(tmp_path_factory):
    pytest.importorskip("av")
    if not shutil.which("espeak-ng"):
        pytest.skip("no espeak-ng on the PATH")
    folder = tmp_path_factory.mktemp("speech")

    def say(text, voice="en-us"):
        path = folder / f"{len(list(folder.iterdir()))}.wav"
        subprocess.run(["espeak-ng", "-v", voice, "-s", "150", "-w", path, text], check=True)
        return path

    return say


@pytest.fixture(scope="module")
def whisper():
    return beamstar.load_model(f"hf:{WHISPER}")


def samples_of(path):
    return np.concatenate(list(read_audio(path)))


@pytest.mark.slow
def test_features_and_text_are_generates(say, whisper):
    transformers = pytest.importorskip("transformers")
    processor, samples = (
        transformers.AutoProcessor.from_pretrained(WHISPER),
        samples_of(say(SENTENCES[0])),
    )
    for each in (np.resize(samples, 480_000), samples[:100], samples):
        features = processor(each, sampling_rate=16_000, return_tensors="pt").input_features
        assert np.abs(log_mel(each, 80, 3000) - features[0].numpy()).max() < 1e-3
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER)
    prompt = "lower case, no marks"
    ids = processor.get_prompt_ids(prompt, return_tensors="pt")
    expected = processor.decode(
        model.generate(features, num_beams=5, prompt_ids=ids)[0], skip_special_tokens=True
    )
    found = beamstar.transcribe(samples, whisper, prompt=prompt)
    assert (found.text, found.language) == (expected.strip(), "en")


@pytest.mark.slow
def test_long_audio_has_every_sentence_at_its_time(say, whisper):
    parts = [
        p for text in SENTENCES * 2 for p in (np.zeros(16_000, np.float32), samples_of(say(text)))
    ]
    edges = np.cumsum(list(map(len, parts))) / 16_000
    found = beamstar.transcribe(np.concatenate(parts), whisper)
    assert found.duration == pytest.approx(edges[-1], abs=0.001) and found.duration > 35
    assert word_error_rate([" ".join(SENTENCES * 2)], [found.text]) < 8
    assert all(a.start < a.end <= b.start for a, b in pairwise(found.segments))
    for start in edges[::2]:
        assert min(abs(segment.start - start) for segment in found.segments) < 0.6


@pytest.mark.slow
def test_a_boost_and_a_language_model_each_mend_a_name(say, whisper):
    audio = samples_of(say("Yesterday I met Catelyn at the station."))
    assert "Catelyn" not in beamstar.transcribe(audio, whisper).text
    for weight in (None, 100):  # Not even a great weight makes a run of the name.
        boost = {"catelyn": weight, "Zanzibar": None}
        found = beamstar.transcribe(audio, whisper, boost=boost)
        assert words_of(found.text) == words_of("Yesterday I met Catelyn at the station.")
    lm = NgramModel.train(["Yesterday I met Catelyn at the station.", *SENTENCES], 2)
    assert "Catelyn" in beamstar.transcribe(audio, whisper, lm=lm, lm_weight=0.6).text


@pytest.mark.slow
def test_the_language_is_detected_and_noise_gives_no_text(say, whisper):
    german = say("Guten Morgen, ich möchte heute mit dem Zug nach Berlin fahren.", "de")
    assert beamstar.transcribe(german, whisper, beam_width=1).language == "de"
    bursts = np.random.default_rng(0).normal(size=64_000) * np.repeat([0.001, 0.05] * 4, 8000)
    surf = (
        0.1 * np.random.default_rng(1).normal(size=80_000) * np.sin(np.arange(80_000) / 3000) ** 2
    )
    for audio in (bursts, surf, np.zeros(48_000), np.zeros(0)):
        found = beamstar.transcribe(audio, whisper)
        assert (found.text, found.segments, found.language) == ("", [], None)
    with pytest.raises(BeamstarError, match="does not know the language 'xx'"):
        beamstar.transcribe(bursts, whisper, language="xx")


@pytest.mark.slow
def test_the_command_names_bad_files_and_goes_on_without_torch(say, whisper, tmp_path):
    good, cut, text = say(SENTENCES[2]), tmp_path / "cut.wav", tmp_path / "notes.mp3"
    cut.write_bytes(good.read_bytes()[:90_000])
    text.write_text("Not sound.\n")
    with wave.open(str(tmp_path / "empty.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
    (tmp_path / "truth").write_text(f"a\nb\n\n{SENTENCES[2]} Extra\n")
    program = "import sys; sys.modules['torch'] = None; from beamstar.cli import main; main()"
    files = [text, cut, tmp_path / "empty.wav", good]
    options = ["--model", f"hf:{WHISPER}", "--json", "--references", tmp_path / "truth"]
    done = subprocess.run(
        [sys.executable, "-c", program, "transcribe", *files, *options],
        capture_output=True,
        text=True,
    )
    records = list(map(json.loads, done.stdout.splitlines()))
    assert done.returncode == 2 and [record["file"] for record in records] == list(map(str, files))
    assert "notes.mp3: not audio" in done.stderr and "cut.wav: damaged or cut short" in done.stderr
    assert records[1]["text"].startswith("Please") and "error" in records[1]
    assert [record["text"] for record in records[2:]] == ["", SENTENCES[2]]
    assert "9.09% over 11 words" in done.stderr
    with pytest.raises(TranscriptCutShort) as raised:
        beamstar.transcribe(cut, whisper)
    assert raised.value.transcript.text == records[1]["text"]


@pytest.mark.slow
def test_the_command_writes_a_file_for_each_recording(say, cli, tmp_path):
    first, second = say("Yesterday I met Catelyn at the station."), say(SENTENCES[2])
    (tmp_path / "names.csv").write_text("name,weight\nCatelyn,20\nZanzibar,\n")
    options = [
        "--boost-file",
        tmp_path / "names.csv",
        "--format",
        "vtt",
        "-o",
        tmp_path / "a" / "b",
    ]
    assert not cli("transcribe", first, second, "--model", f"hf:{WHISPER}", *options).stdout
    written = {path.name: path.read_text() for path in (tmp_path / "a" / "b").iterdir()}
    assert written.keys() == {f"{first.stem}.vtt", f"{second.stem}.vtt"}
    assert all(text.startswith("WEBVTT\n\n00:00:0") for text in written.values())
    assert "Catelyn" in written[f"{first.stem}.vtt"] and "books" in written[f"{second.stem}.vtt"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.wav", "b.wav", "--format", "srt"], "add --output-dir"),
        (["x/a.wav", "y/a.mp3", "-o", "out"], "2 of the files would be written to"),
        (["a.wav", "-o", ".", "--references", "a.txt"], "a.txt is an input"),
        (["a.wav", "-o", "a.srt", "--format", "srt"], "takes a folder"),
        (["gone.wav"], "gone.wav: No such file"),
    ],
)
def test_the_command_refuses_before_it_loads_a_model(cli, arguments, cause):
    pytest.importorskip("av")
    assert cause in cli("transcribe", *arguments, "--model", "nowhere", status=2).stderr


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_ctc_model_alone_and_in_transformers_pipeline(say):
    transformers = pytest.importorskip("transformers")
    model, samples = beamstar.load_model(f"hf:{WAV2VEC2}"), samples_of(say(SENTENCES[1]))
    lm = NgramModel.train(SENTENCES, 2)
    found = beamstar.transcribe(samples, model, lm=lm, boost=["station"])
    assert words_of(found.text) == words_of(SENTENCES[1])
    assert found.segments[0].start < 0.3 and 0 < found.duration - found.segments[-1].end < 0.8
    pipeline = transformers.pipeline(
        "automatic-speech-recognition", WAV2VEC2, decoder=ctc.build_ctcdecoder(model.labels, lm)
    )
    piped = pipeline(samples, return_timestamps="word", decoder_kwargs={"hotwords": ["station"]})
    assert piped["text"] == found.text and len(piped["chunks"]) == 10
    with pytest.raises(BeamstarError, match="use beamstar transcribe"):
        beam_search(model, ["a"])


def test_a_ctc_model_whose_head_is_missing_is_refused(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    convolutions = {"conv_dim": [8], "conv_stride": [5], "conv_kernel": [10]}
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(**sizes, **convolutions))
    model.save_pretrained(tmp_path)
    model.config.architectures = ["Wav2Vec2ForCTC"]
    model.config.save_pretrained(tmp_path)
    with pytest.raises(BeamstarError, match=r"its weights lack lm_head\.bias"):
        beamstar.load_model(tmp_path)


def test_a_model_that_hears_nothing_is_refused():
    with pytest.raises(BeamstarError, match="neither a Whisper nor a CTC model"):
        beamstar.transcribe(np.zeros(9), NgramModel.train(["a"]))

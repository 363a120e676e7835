"""Real models, on speech that eSpeak NG makes."""

import json
import signal
import struct
import subprocess
import sys
import threading
import wave
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from spoken import SENTENCES, WAV2VEC2, WHISPER, music, samples_of

import beamstar
from beamstar import (
    BeamstarError,
    NgramModel,
    TranscriptCutShort,
    beam_search,
    ctc,
)
from beamstar.neural.fast.kernels.bfloat16 import HAS_PAIRS
from beamstar.speech.error_rate import word_error_rate, words_of
from beamstar.speech.whisper.features import log_mel

GERMAN = "Guten Morgen, ich möchte heute mit dem Zug nach Berlin fahren."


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
@pytest.mark.parametrize("seed", range(4))
def test_joined_clips_lose_no_word_and_double_none(say, whisper, seed):
    """Whatever the gains, the pauses, and the hum or music between and under them."""
    rng, parts, clips = np.random.default_rng(seed), [], []
    for text in rng.choice(SENTENCES, 7).tolist():
        pause = int(16_000 * rng.choice([0.3, 0.8, 3, 12]))
        parts.append(music(pause, rng) if rng.random() < 0.4 else np.zeros(pause))
        start = sum(map(len, parts)) / 16_000
        parts.append(samples_of(say(text)) * 10 ** -rng.uniform(0, 1))
        clips.append((start, start + len(parts[-1]) / 16_000, text))
    audio = np.concatenate(parts)
    audio += rng.choice([0, 0.05]) * np.sin(2 * np.pi * 50 / 16_000 * np.arange(len(audio)))
    found = beamstar.transcribe(audio, whisper, language="en")
    assert found.duration == pytest.approx(len(audio) / 16_000, abs=0.001)
    assert all(a.start <= a.end <= b.start for a, b in pairwise(found.words))
    inside = [[w for w in found.words if a - 0.2 <= w.start <= w.end <= b] for a, b, _ in clips]
    assert sum(map(len, inside)) == len(found.words)
    for words, (start, _, text) in zip(inside, clips, strict=True):
        assert abs(len(words) - len(text.split())) <= 1 and words[0].start < start + 0.5
        assert word_error_rate([text], [" ".join(word.text for word in words)]) < 35


@pytest.mark.slow
def test_a_phrase_that_is_said_many_times_is_written_as_many(say, whisper):
    again, last = (samples_of(say(text)) for text in ("Thank you very much.", SENTENCES[2]))
    found = beamstar.transcribe(np.concatenate([*[again, np.zeros(2400)] * 8, last]), whisper)
    assert words_of(found.text) == words_of("Thank you very much. " * 8 + SENTENCES[2])


@pytest.mark.slow
def test_each_stretch_is_in_its_own_language_unless_one_is_given(say, whisper):
    german, english = samples_of(say(GERMAN, "de")), samples_of(say(SENTENCES[2]))
    audio = np.concatenate(
        [music(80_000, np.random.default_rng(0)), german, np.zeros(9000), english]
    )
    found = beamstar.transcribe(audio, whisper)
    assert [found.segments[at].language for at in (0, -1)] == ["de", "en"]
    assert "Berlin" in found.text and found.text.endswith(f" {SENTENCES[2]}")
    told = beamstar.transcribe(audio, whisper, language="german", task="translate", beam_width=1)
    assert {segment.language for segment in told.segments} == {"de"} and "möchte" not in told.text


@pytest.mark.slow
@pytest.mark.parametrize("config", [None, {"language": "german"}])
def test_a_fine_tune_with_a_generation_config_of_its_own_or_none(say, tmp_path, config):
    from huggingface_hub import snapshot_download

    folder = Path(snapshot_download(WHISPER, allow_patterns=["*.json", "model.safetensors"]))
    for file in folder.iterdir():
        if file.name != "generation_config.json":
            (tmp_path / file.name).symlink_to(file)
        elif config:
            (tmp_path / file.name).write_text(json.dumps(json.loads(file.read_text()) | config))
    found = beamstar.transcribe(say(GERMAN, "de"), tmp_path)
    assert found.language == "de" and "ich möchte" in found.text
    assert found.words[0].start < 0.3 and found.duration - found.words[-1].start < 1.2


@pytest.mark.slow
def test_both_engines_give_the_same_words_times_and_probabilities(say):
    pytest.importorskip("transformers")
    whisper = beamstar.load_model(f"hf:{WHISPER}", bfloat16=False)
    on_torch = beamstar.load_model(f"hf:{WHISPER}", engine="torch")
    path = say(SENTENCES[2])
    fast, slow = (beamstar.transcribe(path, m, n_best=2) for m in (whisper, on_torch))
    assert [(w.start, w.end, w.text) for w in fast.words] == [
        (w.start, w.end, w.text) for w in slow.words
    ]
    boosted = beamstar.transcribe(path, whisper, boost=["books"])  # It changes no probability.
    for other in (slow, boosted):
        expected = [word.probability for word in fast.words]
        assert [word.probability for word in other.words] == pytest.approx(expected, abs=0.01)
    ((_, _, result),) = fast.searches
    assert len(result.hypotheses) == 2 and result.text.strip() == fast.text


@pytest.mark.slow
def test_only_transcribe_runs_the_encoder_in_bfloat16(say, whisper):
    samples = samples_of(say(SENTENCES[2]))
    models = whisper, beamstar.load_model(f"hf:{WHISPER}", bfloat16=False)
    rounded, exact = (
        beamstar.transcribe(samples, m).searches[0].result.hypotheses[0] for m in models
    )
    assert rounded.text == exact.text and rounded.score == pytest.approx(exact.score, abs=0.02)
    assert (rounded.score != exact.score) == HAS_PAIRS
    first, second = (beam_search(m, [log_mel(samples, 80, 3000)])[0].hypotheses[0] for m in models)
    assert first.score == second.score


@pytest.mark.slow
def test_a_sentence_is_printed_while_its_pipe_is_open(say):
    samples = np.concatenate([samples_of(say(SENTENCES[2])), np.zeros(2 * 16_000)])
    form = struct.pack("<IHHIIHH", 16, 1, 1, 16_000, 32_000, 2, 16)
    header = b"RIFF\xff\xff\xff\xffWAVEfmt " + form + b"data\xff\xff\xff\xff"
    command = [sys.executable, "-m", "beamstar", "transcribe", "-", "--model", f"hf:{WHISPER}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        (timeout := threading.Timer(200, running.kill)).start()
        running.stdin.write(header + (32767 * samples).astype("<i2").tobytes())
        running.stdin.flush()
        line = running.stdout.readline()
        running.send_signal(signal.SIGINT)
        running.wait()
        timeout.cancel()
    assert (line.decode(), running.returncode) == (f"{SENTENCES[2]}\n", 130)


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
def test_a_small_model_of_other_texts_changes_no_transcript(say, whisper):
    licence = (Path(__file__).parents[2] / "LICENSE").read_text().lower().split(". ")
    lm, rng = NgramModel.train(licence), np.random.default_rng(0)
    for sentence in SENTENCES[:4]:
        audio = samples_of(say(sentence))
        audio = audio + rng.normal(0, 0.7 * audio.std(), len(audio)).astype(np.float32)
        plain = beamstar.transcribe(audio, whisper, language="en").text
        assert plain and beamstar.transcribe(audio, whisper, language="en", lm=lm).text == plain


@pytest.mark.slow
def test_noise_and_music_give_no_text(whisper):
    bursts = np.random.default_rng(0).normal(size=64_000) * np.repeat([0.001, 0.05] * 4, 8000)
    surf = (
        0.1 * np.random.default_rng(1).normal(size=80_000) * np.sin(np.arange(80_000) / 3000) ** 2
    )
    for audio in (
        bursts,
        surf,
        music(160_000, np.random.default_rng(2)),
        np.zeros(48_000),
        np.zeros(0),
    ):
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
        (["a.wav", "--format", "srt", "--json"], "several formats go into a folder"),
        (["gone.wav"], "gone.wav: No such file"),
    ],
)
def test_the_command_refuses_before_it_loads_a_model(cli, arguments, cause, tmp_path, monkeypatch):
    pytest.importorskip("av")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("Good morning.")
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
    probabilities = [word.probability for word in found.words]
    assert 0 < min(probabilities) < max(probabilities) and max(probabilities) > 0.9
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
    with pytest.raises(BeamstarError, match="no speech model"):
        beamstar.transcribe(np.zeros(9), NgramModel.train(["a"]))


@pytest.mark.slow
def test_music_that_passes_the_voice_detector_gives_no_text(whisper, data):
    for piece in (data / "speech" / "music").iterdir():
        assert beamstar.transcribe(piece, whisper).text == ""


@pytest.mark.parametrize("name", ["tiny", "hf:tiny", "whisper-tiny"])
def test_the_short_name_of_a_model_gets_the_whole_name(name):
    with pytest.raises(BeamstarError, match="write hf:openai/whisper-tiny"):
        beamstar.transcribe(np.zeros(9), name)

"""The pipeline, with a detector that takes any sound for speech, and a model that names it."""

import json
import wave
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spoken import SENTENCES, samples_of
from typer.testing import CliRunner

import beamstar
from beamstar import BeamstarWarning, Word
from beamstar.cli import app
from beamstar.speech.recognizer import Recognition
from beamstar.speech.voice import FRAME, VoiceDetector
from beamstar.speech.windows import FRAME_SECONDS, WindowCutter

RUNS = st.lists(st.tuples(st.sampled_from([1, 5, 12, 40, 400]), st.sampled_from([8, 20, 150])))
"""The frames of silence before each word, and those of the word."""


class LevelReader:
    window_seconds, batch_size = 12.0, 3
    spelling = "w%d"

    def __init__(self):
        self.calls_left = 1000

    def recognize(self, windows, previous):
        self.calls_left -= 1
        if self.calls_left < 0:
            raise KeyboardInterrupt
        return [Recognition(window, list(self._words(window)), "en") for window in windows]

    def _words(self, window):
        at = 0
        for level, run in groupby(np.rint(window.samples[::FRAME] * 1000).astype(int).tolist()):
            start, at = at, at + len(list(run))
            if 0 < level < 900:
                yield Word(start * FRAME_SECONDS, at * FRAME_SECONDS, self.spelling % level, 1.0)


@pytest.fixture(scope="module")
def reader():
    def detect(samples):
        return (samples[::FRAME] != 0).astype(np.float32)

    with pytest.MonkeyPatch.context() as patch:
        reader = LevelReader()
        patch.setattr("beamstar.speech.windows.VoiceDetector", lambda: detect)
        for module in ("choice", "transcribe"):
            patch.setattr(f"beamstar.speech.{module}.recognizer_for", lambda *_: reader)
        yield reader


def recording(runs):
    levels = [[0] * gap + [n / 1000] * size for n, (gap, size) in enumerate(runs, 1)]
    return np.repeat(np.concatenate([[], *levels]), FRAME).astype(np.float32)


def windows_of(samples, block):
    cutter = WindowCutter(12)
    blocks = (samples[start : start + block] for start in range(0, len(samples), block))
    return [window for each in blocks for window in cutter.add(each)] + list(cutter.finish())


@given(RUNS, st.sampled_from([3000, 70_000]))
def test_each_frame_of_speech_is_in_one_window_whatever_the_blocks(reader, runs, block):
    samples = recording([*runs[:8], (9, 500)])[:-100]
    windows = windows_of(samples, block)
    frames = np.concatenate([window.frames for window in windows])
    assert (np.diff(frames) > 0).all() and np.isin(np.flatnonzero(samples[::FRAME]), frames).all()
    assert all(
        w.seconds <= 12 and (w.samples[::FRAME] == samples[::FRAME][w.frames]).all()
        for w in windows
    )
    assert [w.span for w in windows] == [w.span for w in windows_of(samples, 10**8)]


@given(st.lists(st.tuples(st.integers(1, 20), st.integers(1, 9)), max_size=8), st.integers(1, 9))
def test_a_sound_under_a_quarter_of_a_second_is_no_speech_by_itself(reader, runs, block):
    samples = recording(runs)
    sound = np.flatnonzero(samples[::FRAME])
    utterances = np.split(sound, 1 + np.flatnonzero(np.diff(sound) > 7)) if runs else []
    expected = [frame for each in utterances if each[-1] - each[0] >= 7 for frame in each]
    windows = windows_of(samples, block * FRAME)
    assert [frame for w in windows for frame in w.frames[w.is_speech]] == expected
    assert [w.span for w in windows] == [w.span for w in windows_of(samples, 10**8)]


@given(RUNS, st.booleans())
def test_every_word_comes_once_at_its_time(reader, runs, is_live):
    reader.calls_left, samples = 1000, recording(runs := runs[:10])
    blocks = iter(np.array_split(samples, len(samples) // 8000 + 1))
    words = beamstar.transcribe(blocks if is_live else samples).words
    assert [word.text for word in words] == [f"w{n + 1}" for n in range(len(runs))]
    times = [time for word in words for time in (word.start, word.end)]
    assert times == pytest.approx(FRAME_SECONDS * np.cumsum(runs), abs=0.002)


def test_a_first_word_that_is_timed_in_the_pause_stays_with_its_phrase(reader, monkeypatch):
    words = [Word(0, 1.2, "One.", 1), Word(1.7, 1.78, "The", 1), Word(2.4, 3, "end.", 1)]
    monkeypatch.setattr(reader, "_words", lambda _: words)
    reader.calls_left = 1000
    _, second = beamstar.transcribe(recording([(0, 40), (300, 40)])).segments
    assert second.text == "The end." and second.start == pytest.approx(10.9, abs=0.2)


def test_live_speech_comes_soon_after_its_pause(reader):
    samples, read = recording([(12, 150)] * 6 + [(200, 1)]), 0

    def blocks():
        nonlocal read
        for read in range(1600, len(samples), 1600):
            yield samples[read - 1600 : read]

    delays = [read / 16_000 - segment.end for segment in beamstar.iter_transcribe(blocks())]
    assert len(delays) == 6 and max(delays) < 1.2


def test_a_live_sentence_comes_soon_though_no_pause_follows_it(reader, monkeypatch):
    monkeypatch.setattr(reader, "spelling", "Word%d!")
    reader.calls_left, read = 1000, 0
    samples = recording([(2, 30), (2, 170), (2, 20), (2, 100), (2, 90), (200, 1)])

    def blocks():
        nonlocal read
        for read in range(1600, len(samples), 1600):
            yield samples[read - 1600 : read]

    found = [(s.text, read / 16_000 - s.end) for s in beamstar.iter_transcribe(blocks())]
    assert [text for text, _ in found] == [f"Word{n}!" for n in range(1, 6)]
    assert max(delay for _, delay in found) < 2.5


def test_speech_that_gives_no_word_is_noted(reader):
    with pytest.warns(BeamstarWarning, match="speech from 0.0 to 4.0 s"):
        assert beamstar.transcribe(np.full(64_000, 0.95)).text == ""


@pytest.fixture
def transcribe(reader, tmp_path, monkeypatch):
    pytest.importorskip("av")
    monkeypatch.chdir(tmp_path)
    for name in ("in/a.wav", "in/more/a.WAV"):
        (tmp_path / name).parent.mkdir()
        with wave.open(name, "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(np.rint(32767 * recording([(40, 150)] * 9)).astype("<i2").tobytes())
    (tmp_path / "in" / "notes.pdf").write_text("Not sound.")

    def run(line, calls=1000):
        reader.calls_left = calls
        return CliRunner().invoke(app, ["transcribe", *line.split()])

    return run


def files_in(folder):
    return {p.relative_to(folder).as_posix(): p.read_text() for p in folder.rglob("*.*")}


def test_a_folder_in_several_formats_and_again(transcribe, tmp_path):
    command = "in -o out --format srt --format text --json"
    assert ".pdf" in transcribe(command).stderr
    written, whole = files_in(out := tmp_path / "out"), beamstar.transcribe("in/a.wav")
    assert written.keys() == {f"{a}.{b}" for a in ("a", "more/a") for b in ("srt", "txt", "json")}
    assert (written["a.srt"], written["a.txt"]) == (whole.to_srt(), f"{whole.text}\n")
    assert json.loads(written["a.json"])["words"] == [word.to_dict() for word in whole.words]
    assert transcribe("in/a.wav --format srt").stdout == whole.to_srt()
    (out / "a.srt").write_text("corrected")
    again = transcribe(command, calls=0)
    assert again.exit_code == 0 and "--overwrite" in again.stderr
    assert files_in(out) == written | {"a.srt": "corrected"}
    assert transcribe(f"{command} --overwrite").exit_code == 0 and files_in(out) == written


def test_an_interrupted_run_keeps_its_words_and_is_not_taken_for_finished(transcribe, tmp_path):
    command = "in/a.wav -o out --format vtt --json"
    assert transcribe(command, calls=1).exit_code == 130
    partial = files_in(tmp_path / "out")
    assert partial.keys() == {"a.partial.vtt", "a.partial.json"}
    assert all("w2" in text and "w9" not in text for text in partial.values())
    transcribe(command)
    assert {name for name, text in files_in(tmp_path / "out").items() if "w9" in text} == {
        "a.vtt",
        "a.json",
    }
    assert len(files_in(tmp_path / "out")) == 2


def test_a_damaged_recording_never_replaces_a_transcript(transcribe, tmp_path):
    transcribe("in/a.wav -o out")
    before, path = files_in(tmp_path / "out"), tmp_path / "in" / "a.wav"
    path.write_bytes(path.read_bytes()[:300_000])
    assert transcribe("in/a.wav -o out --overwrite").exit_code == 2
    assert files_in(tmp_path / "out") == before | {"a.partial.txt": "w1 w2\n"}


def test_the_real_detector_finds_a_voice_whatever_the_blocks(say):
    voice = samples_of(say(SENTENCES[1]))
    samples = np.concatenate([np.zeros(32 * FRAME, np.float32), voice])
    whole, detector = VoiceDetector()(samples), VoiceDetector()
    assert whole[:32].max() < 0.1 and (whole[34:-15] > 0.5).mean() > 0.9
    assert (np.concatenate(list(map(detector, np.array_split(samples, 150)))) == whole).all()

import io
import os
import threading
import time
import wave

import numpy as np
import pytest

from beamstar import BeamstarError, BeamstarWarning
from beamstar.speech.audio import blocks_of, read_audio, seconds_of
from beamstar.speech.samples import AudioCutShort

av = pytest.importorskip("av")
FORMATS = {
    "wav": "pcm_s24le",
    "flac": "flac",
    "mp3": "mp3",
    "m4a": "aac",
    "opus": "libopus",
    "webm": "libopus",
    "aiff": "pcm_s16be",
    "au": "pcm_s16be",
    "w64": "pcm_s16le",
    "avi": "pcm_s16le",
}


def tone(rate, seconds=3):
    return (0.5 * np.sin(2 * np.pi * 440 * np.arange(rate * seconds) / rate)).astype(np.float32)


def encode(path, codec, rate=48_000, flags="faststart", seconds=3):
    with av.open(str(path), "w", options={"movflags": flags}) as container:
        container.metadata["title"] = "Big data meeting"
        stream = container.add_stream(codec, rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.tile(tone(rate, seconds), (2, 1)), "fltp", "stereo")
        frame.rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def film(path, starts):
    """A video of ten seconds, with a second of the tone at each of `starts`."""
    with av.open(str(path), "w", options={"movflags": "faststart"}) as container:
        picture = container.add_stream("mpeg4", 1, width=32, height=32)
        sound = container.add_stream("pcm_s16le", 16_000, layout="mono")
        for second in range(10):
            container.mux(picture.encode(av.VideoFrame(32, 32, "yuv420p")))
            if second in starts:
                frame = av.AudioFrame.from_ndarray(tone(16_000, 1)[None], "flt", "mono")
                frame.rate, frame.pts, frame.time_base = 16_000, second, 1
                container.mux(sound.encode(frame))
    return path


def write_wav(path, channels, rate):
    with wave.open(str(path), "wb") as file:
        file.setparams((len(channels), 2, rate, 0, "NONE", ""))
        file.writeframes((32767 * np.array(channels).T).astype("<i2").tobytes())
    return path


def read(path):
    return np.concatenate([[], *read_audio(path)])


def assert_is_the_tone(samples, amplitude=0.5):
    assert len(samples) == pytest.approx(48_000, abs=1600)
    assert np.abs(np.fft.rfft(samples[8000:24_000])).argmax() == 440
    assert samples[8000:24_000].std() == pytest.approx(amplitude / 2**0.5, rel=0.1)


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_format_is_read_whole_and_known_when_cut_short(tmp_path, suffix):
    path = encode(tmp_path / f"sound.{suffix}", FORMATS[suffix])
    assert_is_the_tone(read(path))
    assert seconds_of(path) == pytest.approx(3, abs=0.1)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    if suffix in ("opus", "w64"):  # FFmpeg knows only the duration of what is left.
        assert 15_000 <= len(read(path)) < 40_000
        return
    with pytest.raises(AudioCutShort, match=f"sound.{suffix}: damaged or cut short after [12]"):
        read(path)


@pytest.mark.parametrize(
    ("rate", "count"), [(8000, 1), (16_000, 1), (44_100, 2), (22_050, 7), (96_000, 10), (8000, 65)]
)
def test_any_rate_and_every_channel_is_heard(tmp_path, rate, count):
    channels = [np.zeros(3 * rate)] * (count - 1) + [tone(rate)]
    assert_is_the_tone(read(write_wav(tmp_path / "a:b.wav", channels, rate)), 0.5 / count)


def test_a_wav_file_with_no_samples_or_no_stated_length(tmp_path):
    assert len(read(write_wav(tmp_path / "empty.wav", [[]], 16_000))) == 0
    data = write_wav(tmp_path / "piped.wav", [tone(16_000)], 16_000).read_bytes()
    (tmp_path / "piped.wav").write_bytes(data[:40] + b"\xff" * 4 + data[44:])
    assert_is_the_tone(read(tmp_path / "piped.wav"))


def test_a_channel_that_is_inverted_does_not_cancel_the_other(tmp_path):
    assert_is_the_tone(read(write_wav(tmp_path / "a.wav", [tone(8000), -tone(8000)], 8000)))


@pytest.mark.parametrize(("suffix", "starts"), [("mkv", [2, 3, 7]), ("mov", [6, 7, 8])])
def test_a_video_keeps_its_times_and_is_known_when_cut_short(tmp_path, suffix, starts):
    path = film(tmp_path / f"film.{suffix}", starts)
    assert np.flatnonzero(read(path).reshape(-1, 16_000).std(axis=1) > 0.1).tolist() == starts
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(AudioCutShort):
        read(path)


def test_padding_and_tags_are_no_damage(tmp_path):
    data = encode(tmp_path / "sound.mp3", "mp3").read_bytes()
    (tmp_path / "joined.mp3").write_bytes(data + data + bytes(5000))
    assert len(read(tmp_path / "joined.mp3")) == pytest.approx(96_000, abs=3200)


@pytest.mark.parametrize("suffix", ["flac", "m4a"])
def test_standard_input(tmp_path, monkeypatch, suffix):
    data = encode(tmp_path / f"sound.{suffix}", FORMATS[suffix], flags="0").read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert_is_the_tone(read("-"))
    assert_is_the_tone(read(io.BytesIO(data)))


def piped(data, hold=None):
    """The reading end of a pipe. The writer keeps it open until `hold` is set."""
    reader, writer = os.pipe()

    def write():
        with open(writer, "wb") as file:
            file.write(data)
            file.flush()
            _ = hold and hold.wait(20)

    threading.Thread(target=write, daemon=True).start()
    return open(reader, "rb")


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "opus", "webm", "m4a", "mov"])
def test_a_pipe(tmp_path, suffix):
    """MP4 and QuickTime keep their index at the end here, so they cannot be read in order."""
    path = encode(tmp_path / f"sound.{suffix}", FORMATS.get(suffix, "pcm_s16le"), flags="0")
    with piped(path.read_bytes()) as pipe:
        assert_is_the_tone(read(pipe))


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "opus", "webm"])
def test_a_pipe_that_is_held_open_gives_what_has_come(tmp_path, suffix):
    data = encode(tmp_path / f"sound.{suffix}", FORMATS[suffix], seconds=8).read_bytes()
    count, hold, started = 0, threading.Event(), time.monotonic()
    with piped(data[: len(data) * 3 // 4], hold) as pipe:
        for block in read_audio(pipe):
            count += len(block)
            if not len(block) and count > 4.5 * 16_000:
                hold.set()
                break
    assert hold.is_set() and time.monotonic() - started < 20


def test_an_ogg_file_with_no_flag_on_its_last_page_is_whole(tmp_path):
    data = bytearray(encode(tmp_path / "a.opus", "libopus").read_bytes())
    page, checksum = data.rfind(b"OggS\0"), 0
    data[page + 5], data[page + 22 : page + 26] = 0, bytes(4)
    for byte in data[page:]:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ 0x104C11DB7 * (checksum >> 31)
    data[page + 22 : page + 26] = checksum.to_bytes(4, "little")
    assert_is_the_tone(read(io.BytesIO(data)))


def test_the_track_is_the_one_asked_for_or_in_the_language_or_the_default(tmp_path):
    with av.open(str(path := tmp_path / "film.mkv"), "w") as container:
        streams = [container.add_stream("pcm_s16le", 16_000, layout="mono") for _ in range(3)]
        for stream, language in zip(streams, ("fre", "eng", "ger"), strict=True):
            stream.metadata["language"] = language
            stream.disposition = av.stream.Disposition.default.value * (language == "eng")
        for level, stream in enumerate(streams, 1):
            frame = av.AudioFrame.from_ndarray(np.full((1, 800), level / 10, "f"), "flt", "mono")
            frame.rate, frame.pts = 16_000, 0
            container.mux(stream.encode(frame))

    def chosen(**choice):
        return round(10 * next(read_audio(path, **choice)).mean())

    with pytest.warns(BeamstarWarning, match=r"1 \(fre\), 2 \(eng\), 3 \(ger\); using"):
        assert [chosen(language=code) for code in (None, "de", "french", "it")] == [2, 3, 1, 2]
    assert chosen(track=1, language="de") == 1
    with pytest.raises(BeamstarError, match="no sound track 4"):
        chosen(track=4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not audio: the file is empty"),
        (b"Some prose.\n" * 99, "not audio"),
        (b"1\n00:00:01,000 --> 00:00:02,000\nHello\n", "not audio: it has no sound track"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not audio"),  # It opens no other file.
        (None, "No such file"),
    ],
)
@pytest.mark.parametrize("name", ["bad.wav", "bad.mp3"])
def test_what_is_not_audio_is_named(tmp_path, content, cause, name):
    write_wav(tmp_path / "other.wav", [tone(8000)], 8000)
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(BeamstarError, match=f"{name}: {cause}"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.zeros((9, 2)), "one channel"),
        (np.zeros(9, np.int16), "not int16"),
        (np.full(9, 20_000.0), "divide 16-bit"),
        (np.array([0, np.nan]), "NaN"),
        (None, "not NoneType"),
    ],
)
def test_bad_samples_are_refused(samples, cause):
    with pytest.raises(BeamstarError, match=cause):
        list(blocks_of(samples))

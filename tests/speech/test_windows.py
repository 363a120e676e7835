"""No word is lost or doubled where windows join. A word is a beep, and its pitch says which."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beamstar import Segment
from beamstar.speech.windows import Heard, hear_all

RATE = 16_000
WORD = RATE * 2 // 5


def beep(word):
    return 0.3 * np.sin(2 * np.pi * (200 + 20 * word) * np.arange(WORD) / RATE)


def speak(pauses):
    parts = [
        part for w, pause in enumerate(pauses) for part in (np.zeros(int(pause * RATE)), beep(w))
    ]
    return np.concatenate(parts).astype(np.float32), np.cumsum(list(map(len, parts)))[::2] / RATE


def listen(window):
    """A word that is cut is misheard."""
    loud = (
        np.abs(window.samples[: len(window.samples) // 80 * 80]).reshape(-1, 80).max(axis=1) > 0.05
    )
    edges, words = 80 * np.flatnonzero(np.diff(np.r_[False, loud, False])), []
    for start, stop in edges.reshape(-1, 2):
        pitch = np.abs(np.fft.rfft(window.samples[start:stop], RATE)).argmax()
        text = str(round((pitch - 200) / 20)) if stop - start >= WORD - 80 else "?"
        words.append(Segment(start / RATE, stop / RATE, text))
    return Heard(words)


def heard(samples, hear=listen, block=7777):
    blocks = (samples[start : start + block] for start in range(0, len(samples), block))
    return list(hear_all(blocks, 5.0, hear, lambda _: None))


def texts(segments):
    return [segment.text for segment in segments]


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from([0.06, 0.06, 0.06, 0.1, 0.3, 1.0, 4.9, 11]), min_size=2, max_size=40)
)
def test_every_word_comes_once_at_its_time(pauses):
    samples, starts = speak(pauses)
    words = heard(samples)
    assert texts(words) == list(map(str, range(len(pauses))))
    assert [word.start for word in words] == pytest.approx(starts, abs=0.01)
    assert heard(samples, block=10**7) == words


def test_speech_with_no_pause():
    assert texts(heard(speak([0.06] * 50)[0])) == list(map(str, range(50)))


def test_a_model_that_gives_up_hears_the_rest_again():
    def give_up(window):
        words = listen(window).phrases
        return Heard(words[:3] if len(words) > 5 else words, True, True)

    assert texts(heard(speak([0.3] * 24)[0], give_up)) == list(map(str, range(24)))


def test_a_late_end_loses_no_word():
    def stop_at_the_pause(window):
        words = listen(window).phrases
        if len(words) < 8:
            return Heard(words, True, True)
        return Heard([*words[:2], words[2]._replace(end=words[3].end)], True, True)

    samples, _ = speak([0.06, 0.06, 0.06, 0.5, 0.06, 0.06, 0.06, 0.06])
    assert texts(heard(samples, stop_at_the_pause)) == list(map(str, range(8)))


def test_speech_that_is_passed_over_is_heard_alone():
    def skip_the_first_speaker(window):
        words = listen(window).phrases
        text = " ".join(texts(words[4:] if len(words) > 5 else words))
        return Heard([Segment(words[0].start, words[-1].end, text)], True, True)

    samples, _ = speak([0.06] * 4 + [0.6] + [0.06] * 4)
    assert texts(heard(samples, skip_the_first_speaker)) == ["0 1 2 3", "4 5 6 7 8"]


@pytest.mark.parametrize("kind", ["nothing", "zeros", "offset", "hiss", "hum"])
def test_no_model_hears_what_has_no_voice(kind):
    time = np.arange(12 * RATE) / RATE
    samples = {
        "nothing": time[:0],
        "zeros": 0 * time,
        "offset": 0 * time + 0.2,
        "hiss": 0.05 * np.random.default_rng(0).normal(size=len(time)),
        "hum": 0.3 * np.sin(2 * np.pi * 50 * time),
    }[kind]
    assert heard(samples.astype(np.float32), pytest.fail) == []


def test_memory_does_not_grow_with_the_audio():
    block, peaks = speak([0.3] * 10)[0], []
    for count in (4, 40):
        tracemalloc.start()
        list(hear_all((block.copy() for _ in range(count)), 5.0, lambda _: Heard([]), float))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]

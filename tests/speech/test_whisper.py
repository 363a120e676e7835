"""Whisper's own steps, mostly with an engine that is wired to write a given text."""

import threading
from itertools import combinations_with_replacement, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamstar import Word
from beamstar.neural.prefix_tree import Slots
from beamstar.search.table import Table
from beamstar.speech.options import TranscribeOptions
from beamstar.speech.timed_text import text_of
from beamstar.speech.voice import FRAME
from beamstar.speech.whisper.faults import split_at, without_loops
from beamstar.speech.whisper.languages import likeliest_languages
from beamstar.speech.whisper.recognizer import WhisperRecognizer
from beamstar.speech.whisper.timing import timed, warp
from beamstar.speech.windows import FRAME_SECONDS, Window
from beamstar.speech.words import word_spans, words_of_tokens

GEORGIAN = "დღეს ძალიან კარგი ამინდია და ჩვენ პარკში სასეირნოდ მივდივართ."
BURMESE = "ဒီနေ့ ရာသီဥတု အရမ်းကောင်းတဲ့အတွက် ကျွန်တော်တို့ ပန်းခြံကို သွားကြမယ်။"


class WiredEngine:
    """Writes the words that are said in a window, and attends to where they are.

    A window's features are its first and last second. `spoil` changes the list of timed tokens.
    """

    continuous, lock, slots = True, threading.Lock(), Slots()
    score = 0  # of each token that it writes

    def __init__(self, model, text, seconds, spoil):
        self._model, self._spoil, self._scripts = model, spoil, {}
        edges = [0, *(stop for _, stop in word_spans(text))]
        pace = seconds / len(text)
        self._words = [(a * pace, b * pace, text[a:b]) for a, b in pairwise(edges)]

    def _script(self, source):
        low, high = source.content[0, :2].tolist()
        if (low, high) not in self._scripts:
            timed = []
            for start, end, word in self._words:
                if low <= (start + end) / 2 < high:
                    tokens = self._model.text_tokenizer.encode(word)
                    times = np.linspace(start - low, end - low, len(tokens), endpoint=False)
                    timed += zip(tokens, times.clip(0, high - low - 0.05), strict=True)
            end = (self._model.end_ids[0], high - low - 0.03)
            self._scripts[low, high] = [*self._spoil(timed, high - low), end]
        return self._scripts[low, high]

    def run(self, prefixes):
        scores = np.full((len(prefixes), self._model.vocab_size), -30, np.float32)
        for row, prefix in zip(scores, prefixes, strict=True):
            prefix.source.path, script = np.arange(1500), self._script(prefix.source)
            row[script[min(max(prefix.length - 4, 0), len(script) - 1)][0]] = self.score
        return Table(scores)

    def cross_attention(self, prefix, heads):
        times = [0] * 3 + [time for _, time in self._script(prefix.source)]
        distances = np.arange(1500) - 50 * np.array(times[: prefix.length])[:, None]
        return [np.exp(-np.abs(distances - 2) / 2).astype(np.float32)]


@pytest.fixture
def written(whisper, monkeypatch):
    def features(samples, *shape):
        made = np.zeros(shape, np.float32)
        made[0, :2] = samples[0], samples[0] + len(samples) / 16_000
        return made

    def written(text, seconds, spoil=lambda timed, _: timed, voice=1):
        frames = np.arange(int(seconds / FRAME_SECONDS) + 1)
        samples = np.arange(len(frames) * FRAME, dtype=np.float32) / 16_000
        window = Window(samples, frames, np.full(len(frames), voice, np.float32), frames >= 0)
        monkeypatch.setattr(whisper, "engine", WiredEngine(whisper, text, seconds, spoil))
        return text_of(w for found in recognizer.recognize([window], None) for w in found.words)

    pytest.importorskip("icu4py")
    monkeypatch.setattr("beamstar.speech.whisper.recognizer.log_mel", features)
    monkeypatch.setattr(whisper.processors, "apply", lambda *_: None)
    recognizer = WhisperRecognizer(whisper, None, TranscribeOptions(language="ka", beam_width=1))
    return written


@pytest.mark.slow
@pytest.mark.parametrize("sentence", [GEORGIAN, BURMESE])
def test_a_text_that_overflows_the_context_comes_back_whole(whisper, written, sentence):
    text = " ".join([sentence] * 6)
    assert len(whisper.text_tokenizer.encode(text)) > 448
    assert written(text, 28).replace(" ", "") == text.replace(" ", "")


@pytest.mark.slow
def test_news_in_ten_scripts_comes_back_whole(written, data):
    for line in (data / "text" / "scripts.tsv").read_text("utf-8").splitlines()[1:]:
        _, words, text = line.split("\t")
        assert "".join(written(text, int(words) / 2.5).split()) == "".join(text.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "spoil",
    [
        lambda timed, _: timed + timed[-2:] * 300,
        lambda timed, seconds: timed[:4] + timed[12:] if seconds > 5 else timed,
        lambda timed, seconds: timed[:5] if seconds > 5 else timed,
    ],
    ids=["loop", "skip", "early end"],
)
def test_what_is_said_is_written_once_though_the_model_fails(written, spoil):
    text = " one two three four five six seven eight nine ten red blue green black white brown"
    found = written(text, 8, spoil).split()
    assert list(dict.fromkeys(found)) == text.split() and len(found) == len(text.split())


@pytest.mark.slow
def test_a_second_of_speech_that_fills_the_context_gives_no_text(written):
    noise = [(token, 0.5) for token in range(1000, 1500)]
    assert written(" one", 1, lambda *_: noise) == ""


@pytest.mark.slow
def test_heads_that_do_not_follow_the_audio_split_no_window(written, monkeypatch):
    def attend_evenly(self, prefix, heads):
        return [np.ones((prefix.length, 1500), np.float32)]

    monkeypatch.setattr(WiredEngine, "cross_attention", attend_evenly)
    heard = []
    assert written(GEORGIAN, 8, lambda timed, seconds: heard.append(seconds) or timed) == GEORGIAN
    assert len(heard) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("no_speech", "token", "is_written"), [(0.75, 0.3, False), (0.75, 0.9, True), (0.1, 0.1, True)]
)
def test_a_doubtful_text_of_doubtful_speech_is_music(
    whisper, written, monkeypatch, no_speech, token, is_written
):
    monkeypatch.setattr(whisper, "identify", lambda *_: (np.zeros((1, 99)), np.array([no_speech])))
    monkeypatch.setattr(WiredEngine, "score", np.log(token))
    assert bool(written(" Thank you very much.", 1.5, voice=0.8)) == is_written


@pytest.mark.slow
def test_what_may_be_no_speech_gets_no_language_of_its_own(whisper, monkeypatch):
    frames, codes = np.arange(400), list(whisper.language_ids)
    is_speech, probabilities = np.abs(frames - 200) > 20, np.full((2, len(codes)), 1e-4)
    probabilities[0, codes.index("en")], probabilities[1, codes.index("de")] = 0.5, 0.99
    voice = np.float32(0.7 * is_speech)
    window = Window(np.zeros(400 * FRAME, np.float32), frames, voice, is_speech)
    recognizer = WhisperRecognizer(whisper, None, TranscribeOptions())
    for no_speech, expected in ((0.4, ["de"]), (0.0, ["en", "de"])):
        found = np.log(probabilities), np.array([no_speech, 0])
        monkeypatch.setattr(whisper, "identify", lambda *_, found=found: found)
        assert [code for _, code in recognizer.split_by_language([window], None)] == expected


@pytest.mark.parametrize(("start", "cut"), [(200, 195), (120, 110)])
def test_a_part_starts_with_the_speech_that_was_skipped(start, cut):
    is_speech, levels = np.r_[[True] * 100, [False] * 20, [True] * 200], np.ones(320, np.float32)
    levels[195] = 0.1
    window = Window(np.repeat(levels, FRAME), np.arange(320), np.float32(is_speech), is_speech)
    first, second = split_at(window, range(start, 300))
    assert len(first) == second.frames[0] == pytest.approx(cut, abs=1)


def test_only_a_repetition_that_takes_no_time_is_a_loop():
    said = [
        Word(at, at + 0.3, text, 1) for at, text in enumerate(["No,", "no,", "no.", "Go", "on"])
    ]
    loop = [Word(5, 5.02, text, 1) for text in ["go", "on."] * 9]
    peaks = [word.start for word in said + loop]
    assert without_loops(said, peaks) == without_loops(said + loop, peaks) == said
    stuck = [Word(5 + at, 6 + at, word.text, 1) for at, word in enumerate(loop)]
    assert len(without_loops(said + stuck, peaks[:5] + peaks[3:5] * 9)) == len(said)


@given(st.integers(0, 1000))
def test_warping_finds_the_best_path(seed):
    scores = np.random.default_rng(seed).normal(size=(4, 6)).astype(np.float32)

    def worth(starts):
        spans = zip(scores, starts, [*starts[1:], 6], strict=True)
        return sum(row[first : last + 1].sum() for row, first, last in spans)

    best = max(worth((0, *rest)) for rest in combinations_with_replacement(range(6), 3))
    assert worth(warp(scores).tolist()) == pytest.approx(best, abs=1e-4)


@given(st.lists(st.integers(0, 499), min_size=1, max_size=5), st.integers(20, 280))
def test_a_word_of_one_token_is_short_wherever_it_attends(peaks, pause):
    """Music that passes for speech must not stretch it."""
    frames = np.arange(313)
    is_speech = np.abs(frames - pause) > 5
    window = Window(np.zeros(160_000, np.float32), frames, np.float32(is_speech), is_speech)
    head = np.exp(-np.abs(np.arange(500) - np.array([*peaks, 499])[:, None]) / 9, dtype=np.float32)
    words = timed(window, [b" a."] * len(peaks), [0.0] * len(peaks), [head]).words
    assert all(0 <= word.end - word.start < 0.9 for word in words)


def test_a_short_or_unsure_utterance_follows_its_neighbours():
    sure, other, unsure = np.log([[0.99, 0.01], [0.01, 0.99], [0.3, 0.7]])

    def path(rows, seconds, before=None):
        return likeliest_languages(np.array(rows), np.array(seconds), before)

    assert path([sure, other, sure], [5, 1, 5]) == path([sure, unsure, sure], [5, 20, 5]) == [0] * 3
    assert path([sure, other, sure], [5, 5, 5]) == [0, 1, 0]
    assert [path([other], [s], b) for s, b in product([1, 3], [None, 0])] == [[1], [0], [1], [1]]


def test_words_come_from_tokens_whatever_their_bytes():
    pytest.importorskip("icu4py")
    chinese = "北京天气".encode()
    pieces = [b" Well", b",", b" un", b"do", b" ?", b" " + chinese[:4], chinese[4:], b"\xe5\x8c"]
    words = words_of_tokens(pieces, range(8), range(1, 9), np.log([0.5] * 8))
    assert [(w.text, w.spaced, w.probability) for w in words] == [
        ("Well,", True, 0.5),
        ("undo ?", True, 0.25),
        ("北京", True, 0.25),
        ("天气", False, 0.5),
    ]
    assert [(w.start, w.end) for w in words] == [(0, 1), (2, 4), (5, 6.25), (6.25, 7)]

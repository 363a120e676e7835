import unicodedata
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamstar import Segment, Transcript, Word
from beamstar.speech.cues import CueMaker
from beamstar.speech.segments import segments_of
from beamstar.speech.words import is_spaced, word_spans


def transcript(*segments):
    return Transcript([Segment(*segment) for segment in segments], "en", 4000)


def test_both_formats():
    said = transcript((0, 1.5, "Hello."), (3599.9996, 3661.02, "Bye."))
    assert said.to_srt() == (
        "1\n00:00:00,000 --> 00:00:01,500\nHello.\n\n2\n01:00:00,000 --> 01:01:01,020\nBye.\n"
    )
    assert said.to_vtt() == (
        "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nHello.\n\n01:00:00.000 --> 01:01:01.020\nBye.\n"
    )
    assert (transcript().to_srt(), transcript().to_vtt()) == ("", "WEBVTT\n")


def test_text_stays_text():
    said = transcript((0, 1, "<b>a\n\n& {\\an8} -->\x1b"))
    assert said.to_vtt().splitlines()[3:] == ["&lt;b&gt;a &amp; {\\an8} --&gt;"]
    assert said.to_srt().splitlines()[2:] == ["<\u200bb>a & {\u200b\\an8} --\u200b>"]


def timed(text, pace=0.065):
    """Segments for a text that is said evenly, with a short pause after each mark."""
    words, now = [], 0.0
    for start, stop in word_spans(text):
        end = now + pace * (stop - start + 1)
        words.append(Word(now, end, text[start:stop], 1.0, is_spaced(text, start)))
        now = end + 0.3 * (text[stop - 1] in ",.")
    return list(segments_of(words, None))


def cues(segments, max_line=None):
    maker = CueMaker(max_line)
    return [cue for segment in segments for cue in maker.add(segment)] + maker.flush(1e6)


WORDS = st.sampled_from(["the", "of", "cat", "Yes.", "well,", "Extraordinary", "长" * 50, "a" * 60])


@given(
    st.lists(st.tuples(WORDS, st.sampled_from([0, 0.1, 2]), st.sampled_from([0, 0.3, 1]))),
    st.sampled_from([None, 5, 30]),
)
def test_cues_hold_every_word_in_order_and_within_their_limits(said, max_line):
    words, now = [], 0.0
    for text, pause, length in said:
        words.append(Word(now + pause, now := now + pause + length, text, 1.0))
    found = cues(segments_of(words, "en"), max_line)
    assert "".join("".join(cue.text for cue in found).split()) == "".join(w.text for w in words)
    for cue in found:
        lines = cue.text.split("\n")
        assert len(lines) <= 2 and max(map(len, lines)) <= (max_line or 42)
        assert 0 < cue.end - cue.start <= 7.001
    assert all(a.end <= b.start for a, b in pairwise(found))


def test_cues_break_at_marks_and_never_after_a_function_word():
    text = (
        "Printing, in the only sense with which we are at present concerned, differs from most if "
        "not from all the arts and crafts represented in the Exhibition in being comparatively "
        "modern. Mr. Lee said so."
    )
    found = cues(timed(text))
    assert found[0].text.endswith("concerned,") and min(c.end - c.start for c in found) >= 0.999
    lines = [line.split() for cue in found for line in cue.text.split("\n")]
    assert not {line[-1] for line in lines} & {"the", "in", "and", "from", "with", "Mr."}
    assert min(map(len, lines)) > 1


def test_a_short_cue_stays_until_it_can_be_read_or_the_next_starts():
    said = [Word(0, 0.2, "Hi.", 1), Word(5, 5.5, "Incomprehensibilities, certainly.", 1)]
    assert [cue[:2] for cue in cues(segments_of(said, "en"))] == [(0, 1), (5, 6.65)]


@pytest.mark.parametrize(
    ("sentence", "word", "limit"),
    [
        ("我们今天去北京看天气，然后坐火车回到上海的家里休息。", "北京", 16),
        ("วันนี้อากาศดีมากเราไปเที่ยวที่สวน", "เที่ยว", 42),
    ],
)
def test_a_script_without_spaces_breaks_between_words(sentence, word, limit):
    pytest.importorskip("icu4py")
    lines = [line for cue in cues(timed(sentence * 7)) for line in cue.text.split("\n")]
    assert "".join(lines) == sentence * 7 and max(map(len, lines)) <= limit
    assert sum(line.count(word) for line in lines) == 7
    assert all(unicodedata.category(line[0]) == "Lo" for line in lines)

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamstar import Segment, Transcript
from beamstar.speech.subtitles import cues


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


@given(st.lists(st.text("ab-", min_size=1, max_size=12) | st.just("长" * 50), min_size=1))
def test_a_long_segment_is_shared_among_short_cues(words):
    found = list(cues([Segment(2, 9, " ".join(words))]))
    assert "".join("".join(cue.text for cue in found).split()) == "".join(words)
    assert all(
        len(c.text.split("\n")) <= 2 and max(map(len, c.text.split("\n"))) <= 42 for c in found
    )
    assert (found[0].start, found[-1].end) == (2, pytest.approx(9))
    assert all(a.start < a.end == b.start for a, b in pairwise(found))

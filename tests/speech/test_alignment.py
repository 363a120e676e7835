import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from spoken import SENTENCES, WHISPER

from beamstar import BeamstarError, Segment, Transcript, Word
from beamstar.speech.alignment import aligned, words_to_align

pytest.importorskip("rapidfuzz")


def align(text, heard):
    """Each word that was heard takes one second."""
    words = [Word(at, at + 1, each, 0.9) for at, each in enumerate(heard.split())]
    return aligned(words_to_align(text), Transcript.of([Segment.of(words, "en")], len(words)))


def test_the_text_keeps_its_spelling_and_gets_the_times_of_what_was_heard():
    text = "“Well” — I met Catelyn in fourteen fifty-five, at the ice cream shop."
    found = align(text, "well I met Kate Lynn in 1455 at the icecream shop")
    assert found.text == text and all(word.spoken for word in found.words)
    times = {word.text: (word.start, word.end) for word in found.words}
    assert (times["Catelyn"], times["cream"], times["shop."]) == ((3, 5), (9.375, 10), (10, 11))
    assert times["fourteen"][0] == 6 and times["fifty-five,"][1] == 7


@given(st.integers(0, 3), st.booleans())
def test_a_sentence_that_was_not_said_is_marked_and_moves_no_other(place, is_replaced):
    extra = "The price of the tickets is to go up."
    text = [*SENTENCES[:place], extra, *SENTENCES[place + is_replaced :]]
    found = align(" ".join(text), " ".join(SENTENCES))
    marked = [word for word in found.words if not word.spoken]
    shares_a_word = is_replaced and SENTENCES[place].startswith("The ")
    assert " ".join(word.text for word in marked) == extra[4 * shares_a_word :]
    heard = " ".join(SENTENCES).split()
    assert all(heard[int(word.start)] == word.text for word in found.words if word.spoken)
    assert all(word.start == word.end for word in marked) and "up.]" in found.to_srt()


def test_a_long_text_with_errors_and_speech_that_it_leaves_out():
    rng = random.Random(0)
    words = [f"w{rng.paretovariate(0.4):.0f}x" for _ in range(20_000)]
    heard = ["um"] * 500 + [word if rng.random() < 0.9 else f"{word}s" for word in words]
    found = align(" ".join(words), " ".join(heard)).words
    assert sum(abs(word.start - 500 - at) < 0.5 for at, word in enumerate(found)) > 19_500


@pytest.mark.parametrize(
    ("text", "cause"), [(" ".join(SENTENCES[:2]), "does not fit"), (" … ", "has no words")]
)
def test_a_text_that_does_not_fit_is_refused(text, cause):
    with pytest.raises(BeamstarError, match=cause):
        align(text, " ".join(SENTENCES[2:]))


@pytest.mark.slow
def test_the_command_times_subtitles_again(say, cli, tmp_path):
    old = f"1\n00:09:00,000 --> 00:09:01,000\n{SENTENCES[2]}\nGoodbye now!\n"
    (path := tmp_path / "old.srt").write_text(old)
    done = cli("align", say(SENTENCES[2]), path, "--model", f"hf:{WHISPER}", "--json")
    words = json.loads(done.stdout)["words"]
    assert [word.get("spoken", True) for word in words] == [True] * 10 + [False] * 2
    assert words[0]["start"] < 0.2 and 2.5 < words[9]["start"] < 4 and "Goodbye now!" in done.stderr

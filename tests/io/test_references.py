"""References reach the right recording, however they are saved."""

import pytest

from beamstar import BeamstarError, BeamstarWarning
from beamstar.io.references import read_references
from beamstar.speech.error_rate import words_of

pytestmark = pytest.mark.usefixtures("notes")

FILES = ["audio/talk-1.wav", "audio/talk-2.mp3"]


@pytest.fixture
def read(tmp_path):
    pytest.importorskip("regex")

    def read(content, files=FILES, name="said.txt"):
        (tmp_path / name).write_text(content)
        return [" ".join(words_of(text)) for text in read_references(tmp_path / name, files)]

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Good morning, all.\nGo home.\n\n"),
        ("a.txt", "\nGood morning, all.\n\nGo home.\n"),
        ("a.txt", "talk-2 GO HOME\ntalk-3 OTHER\ntalk-1 GOOD MORNING ALL\n"),
        ("a.txt", "talk-2 Go home.\ntalk-1 Good morning, all.\n"),
        ("a.txt", "audio/talk-2.mp3: Go home.\naudio/talk-1.wav: Good morning, all.\n"),
        ("a.txt", "C:\\my audio\\talk-2.mp3\tGo home.\ntalk-1.wav\tGood morning, all.\n"),
        ("metadata.csv", "talk-2|Go h.|Go home.\ntalk-1|G. m.|Good morning, all.\n"),
        ("a.csv", 'talk-2.mp3,Go home.\ntalk-1.wav,"Good morning, all."\n'),
        ("a.csv", 'file_name,transcription\ntalk-2.mp3,Go home.\ntalk-1.wav,"Good morning, all."'),
        ("a.tsv", "path\tsentence\tage\ntalk-2.mp3\tGo home\t3\ntalk-1.mp3\tGood morning all\t4"),
        (
            "a.jsonl",
            '{"id": "talk-2", "text": "Go home"}\n{"id": "talk-1", "text": "Good morning all"}',
        ),
        ("a.json", '{"talk-2": "Go home", "talk-1.wav": "Good morning all"}'),
    ],
)
def test_references_in_any_form(read, name, content):
    assert read(content, name=name) == ["good morning all", "go home"]


def test_a_recording_that_is_not_named_is_refused(read):
    with pytest.raises(BeamstarError, match=r"but not audio/talk-2\.mp3"):
        read("talk-1 Good morning\ntalk-3 Go home\n")
    with pytest.raises(BeamstarError, match="has 3 references, for 2"):
        read("a\nb\nc\n")


def test_a_line_that_starts_like_the_recording_is_still_speech(read):
    assert read("You came.\nQ3 was strong.", ["Q3.wav"]) == ["you came q3 was strong"]


def test_recordings_of_one_name_are_told_apart_by_their_folders(read):
    content = "file,text\ntue/talk.wav,later\nmon/talk.wav,first\n"
    assert read(content, ["mon/talk.wav", "tue/talk.wav"], "a.csv") == ["first", "later"]


def test_a_first_word_is_no_name(read):
    assert read("hello, world\nagain", ["hello.wav"]) == ["hello world again"]
    with pytest.warns(BeamstarWarning, match="add a tab"):
        assert read("yes please\nno thanks", ["yes.wav", "no.wav"]) == ["yes please", "no thanks"]
    assert read("no\tthanks\nyes\tplease", ["yes.wav", "no.wav"]) == ["please", "thanks"]


@pytest.mark.parametrize(
    "content",
    [
        "1\n00:00:00,000 --> 00:00:01,000\n<i>Room</i>\n7\n\n"
        "2\n00:00:01,000 --> 00:00:02,000\n{\\an8}R&D\n",
        "WEBVTT\n\n00:00.000 --> 00:01.000\n<v Ann>Room 7\n\n00:01.000 --> 00:02.000\nR&amp;D\n",
    ],
)
def test_subtitles_give_only_their_words(read, notes, content):
    assert read(content, ["talk.wav"]) == ["room 7 r d"]
    assert not notes()


def test_a_script_without_spaces_is_counted_in_characters():
    assert words_of("今天 don't 用Python。") == ["今", "天", "don't", "用", "python"]


def test_a_nested_path_names_its_recording(read):
    content = "\n".join(f'{{"audio": {{"path": "talk-{n}.wav"}}, "text": "{n}"}}' for n in (2, 1))
    assert read(content, name="a.jsonl") == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "content", "files", "told"),
    [
        ("a.tsv", "talk-1\thello\tann\ntalk-2\tbye\tbob", FILES, "the last, on line 1, line 2"),
        ("a.txt", "talk-1|hello\ntalk-2|this | that", FILES, "the last, on line 2"),
        ("a.txt", "Q3 was strong.", ["Q3.wav"], "the name 'Q3', and the text 'was strong.'"),
        ("a.txt", "talk-2 bye\nhello", FILES, "first word counts as spoken"),
        ("a.csv", "file,text\nx.wav,a\ny.wav,b", FILES, "names none of the recordings"),
        ("a.srt", "1\n0:01,0 --> 0:02,0\nhello\n\nagain", ["a.wav"], "line 5 'again'"),
    ],
)
def test_what_is_left_out_or_matched_by_order_is_named(read, notes, name, content, files, told):
    read(content, files, name)
    assert told in notes()


def test_cues_keep_their_signs_and_need_no_blank_lines(read):
    content = "1\n0:01,0 --> 0:02,0\na < b and c > d\n2\n0:03,0 --> 0:04,0\ne"
    assert read(content, ["talk.wav"]) == ["a b and c d e"]

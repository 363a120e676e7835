"""Texts and bags are read in the format that their file's name, or a flag, declares."""

import json
import zipfile

import pytest

from beamstar import BeamstarError
from beamstar.io.bags import read_bag_lines
from beamstar.io.formats import FileOptions
from beamstar.io.texts import read_text_blocks, read_texts

pytestmark = pytest.mark.usefixtures("notes")

TEXTS = ["we met, at the café", "thank you"]
RECORDS = [{"id": f"m{n}", "text": text} for n, text in enumerate(TEXTS)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", "\n".join(TEXTS)),
        ("a.jsonl", "\n".join(map(json.dumps, RECORDS)) + "\n\n"),
        ("a.json", "\n".join(map(json.dumps, RECORDS))),
        ("a.jsonl", "\n".join(json.dumps({"note": text, "n": 1}) for text in TEXTS)),
        ("a.jsonl", "\n".join(json.dumps(text.split()) for text in TEXTS)),
        ("a.jsonl", "\n".join(map(json.dumps, TEXTS))),
        ("a.json", json.dumps(TEXTS)),
        ("a.json", f"```json\n// mail\n{json.dumps(RECORDS)}\n```"),
        ("a.JSON", json.dumps(RECORDS, indent=1)),
        ("a.json", json.dumps({"version": 1, "data": RECORDS})),
        ("a.json", json.dumps({"id": {"0": 1, "1": 2}, "text": dict(enumerate(TEXTS))})),
        ("a.yaml", "- we met, at the café\n- thank you\n"),
        ("a.py", f"texts = {TEXTS}"),
        ("a.csv", 'id,text\n1,"we met, at the café"\n2,thank you\n'),
        ("a.csv", "Mail;\n;\nId;Body\n1;we met, at the café\n;\n2;thank you\n"),
        ("a.csv", '"we met, at the café"\nthank you\n'),
        ("a.tsv", "id\ttext\n1\twe met, at the café\n2\tthank you\n"),
    ],
)
def test_texts(save, name, content):
    assert list(read_texts(save(content, name))) == TEXTS
    assert "".join(read_text_blocks(save(content, name))).splitlines() == TEXTS


@pytest.mark.parametrize(
    "first",
    [
        "text, or not",
        "text",
        '["Hush," she said.]',
        "[",
        "{",
        'fruits = ["apple", "pear"]',
        "('Tis the season) we sang",
        "the\tmessage\twas\tsent",
        '{"text": "a"}',
    ],
)
def test_a_file_of_lines_is_taken_as_typed(save, first):
    assert list(read_texts(save(f"{first}\n\nmore\n"))) == [first, "", "more"]


def test_a_file_of_lines_that_is_one_list_names_the_flag(save):
    path = save(json.dumps(TEXTS, indent=1))
    for read in (read_texts, read_text_blocks):
        with pytest.raises(BeamstarError, match="--input-format json"):
            list(read(path))
    assert list(read_texts(path, FileOptions(input_format="json"))) == TEXTS
    assert len(list(read_texts(path, FileOptions(input_format="lines")))) == 4


def test_no_row_above_a_heading_like_entry_vanishes(save):
    rows = ["good morning", "thank you", "comment", "see you"]
    assert list(read_texts(save("\n".join(rows), "a.csv"))) == rows


def test_a_heading_and_its_title_are_named(save, notes):
    assert list(read_texts(save("Our mail,\nid,text\n1,hello\n", "a.csv"))) == ["hello"]
    assert all(part in notes() for part in ("line 2 is the heading", "'Our mail'", "left out id"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"id": "a", "text": "b"}\n{"id": "c"}', "line 2: there is no field 'text'"),
        ("a.jsonl", '{"id": "c"}\n{"id": "a", "text": "b"}', "line 2: this record has the field"),
        ("a.jsonl", '{"from": "ann", "says": "hi"}', "of from, says; name one with --text-field"),
        ("a.jsonl", '{"id": "a", "text": 5}\n{"id": "b", "text": "c"}', "of id, text; name one"),
        ("a.json", '{"text": "a", "text": "b"}', "the key 'text' is there twice"),
        ("a.csv", 'text\n"one\ntwo\nthree\n', "line 2: a quotation mark opens a cell"),
        ("a.csv", "id,text\n1,one, two\n", "line 2: the row has 3 cells"),
        ("a.json", "[" * 600 + "]" * 600, "nested"),
        ("a.py", "[" * 600 + "]" * 600, "nested"),
        ("a.yaml", "[" * 600 + "]" * 600, "nested"),
    ],
)
def test_a_record_is_never_half_read(save, name, content, message):
    with pytest.raises(BeamstarError, match=message):
        list(read_texts(save(content, name)))


def test_a_list_beside_the_text_is_not_the_texts(save):
    assert list(read_texts(save('{"prompt": "hi", "stop": ["a b", "c d"]}', "a.json"))) == ["hi"]


def test_a_field_is_chosen_by_name(save):
    path = save('{"from": "ann", "says": "hi"}\n', "a.jsonl")
    for field, text in [("says", "hi"), ("none", '{"from": "ann", "says": "hi"}')]:
        assert list(read_texts(path, FileOptions(text_field=field))) == [text]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", '["no", "way", "no"]'),
        ("a", "['no', 'way', 'no']\n"),
        ("a", '[["no", 2], ["way", 1]]'),
        ("a.json", '[\n "no",\n "way", "no"\n]'),
        ("a.json", '{\n "no": 2,\n "way": 1\n}'),
        ("a.json", '[{"no": 2, "way": 1}]'),
        ("a.py", "Counter({'no': 2, 'way': 1})"),
        ("a.jsonl", '{"id": 7, "counts": {"no": 2, "way": 1}}'),
        ("a.jsonl", '{"id": "x", "words": ["no", "way", "no"]}'),
        ("a.R", 'c("no", "way", "no")'),
        ("a.yaml", "no: 2\nway: 1"),
    ],
)
def test_bags(save, name, content):
    assert list(map(json.loads, read_bag_lines(save(content, name)))) == [{"no": 2, "way": 1}]


def test_plain_bags_stay_as_they_are(save):
    lines = ['{"a": 1, "a": 2}', "b a", '{"text": 2}', '{"a": ', "the\tmessage\twas\tsent"]
    assert list(read_bag_lines(save("\n".join(lines)))) == lines


def test_an_encoding_is_named_and_obeyed(save):
    path = save("café the".encode("cp1252"))
    with pytest.raises(BeamstarError, match="--encoding"):
        list(read_texts(path))
    for each in (path, save("café the".encode("utf-16"), "marked")):
        assert list(read_texts(each, FileOptions("cp1252"))) == ["café the"]
    with pytest.raises(BeamstarError, match="not an encoding"):
        FileOptions("rot13")


def test_a_zip_of_one_file_is_that_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.json", '["one", "two"]')
        archive.writestr("__MACOSX/._a.json", "")
    assert list(read_texts(tmp_path / "a.zip")) == ["one", "two"]

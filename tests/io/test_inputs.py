"""Texts, bags and lists give the same however they are saved."""

import json
import zipfile

import pytest

from beamstar import BeamstarError
from beamstar.cli.output import printable
from beamstar.io.files import read_lines, text_settings
from beamstar.io.inputs.lists import read_list
from beamstar.io.inputs.texts import read_bag_lines, read_text_blocks, read_texts

TEXTS = ["we met, at the café", "thank you"]
RECORDS = [{"id": f"m{n}", "text": text} for n, text in enumerate(TEXTS)]


@pytest.fixture
def save(tmp_path):
    def save(content, name="file"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", "\n".join(TEXTS)),
        ("a", "\n".join(map(json.dumps, RECORDS)) + "\n\n"),
        ("a", "\n".join(json.dumps({"note": text, "n": 1}) for text in TEXTS)),
        ("a", "\n".join(json.dumps(text.split()) for text in TEXTS)),
        ("a.jsonl", "\n".join(map(json.dumps, TEXTS))),
        ("a", json.dumps(TEXTS)),
        ("a", f"```json\n// mail\n{json.dumps(RECORDS)}\n```"),
        ("a", json.dumps(RECORDS, indent=1)),
        ("a", json.dumps({"version": 1, "data": RECORDS})),
        ("a", json.dumps({"id": {"0": 1, "1": 2}, "text": dict(enumerate(TEXTS))})),
        ("a", 'id,text\n1,"we met, at the café"\n2,thank you\n'),
        ("a.csv", "Mail;\n;\nId;Body\n1;we met, at the café\n;\n2;thank you\n"),
        ("a.csv", '"we met, at the café"\nthank you\n'),
    ],
)
def test_texts(save, name, content):
    assert list(read_texts(save(content, name))) == TEXTS
    assert "".join(read_text_blocks(save(content, name))).splitlines() == TEXTS


@pytest.mark.parametrize("first", ["text, or not", '["Hush," she said.]', "[", "(see above)", "{"])
def test_prose_stays_prose(save, first):
    assert list(read_texts(save(f"{first}\n\nmore\n"))) == [first, "", "more"]


def test_a_doubtful_field_is_asked_for(save):
    path = save('{"from": "ann", "says": "hi"}\n')
    with pytest.raises(BeamstarError, match="name one of from, says with --text-field"):
        list(read_texts(path))
    for field, text in [("says", "hi"), ("none", '{"from": "ann", "says": "hi"}')]:
        with text_settings(text_field=field):
            assert list(read_texts(path)) == [text]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["to_parquet", "to_excel"])
def test_binary_tables(tmp_path, method):
    pandas, *_ = map(pytest.importorskip, ["pandas", "pyarrow", "openpyxl", "python_calamine"])
    getattr(pandas.DataFrame(RECORDS), method)(tmp_path / "a.xlsx")
    assert list(read_texts(tmp_path / "a.xlsx")) == read_list(tmp_path / "a.xlsx") == TEXTS


@pytest.mark.parametrize(
    "content",
    [
        '["no", "way", "no"]',
        "['no', 'way', 'no']\n",
        '[\n "no",\n "way", "no"\n]',
        '{\n "no": 2,\n "way": 1\n}',
        '[["no", 2], ["way", 1]]',
        '[{"no": 2, "way": 1}]',
        "Counter({'no': 2, 'way': 1})",
        '{"id": 7, "counts": {"no": 2, "way": 1}}',
        '{"id": "x", "words": ["no", "way", "no"]}',
        'c("no", "way", "no")',
    ],
)
def test_bags(save, content):
    assert list(map(json.loads, read_bag_lines(save(content)))) == [{"no": 2, "way": 1}]


def test_plain_bags_stay_as_they_are(save):
    lines = ['{"a": 1, "a": 2}', "b a", '{"text": 2}', '{"a": ']
    assert list(read_bag_lines(save("\n".join(lines)))) == lines
    assert list(read_bag_lines(save('{"text": "b a"}'))) == ["b a"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", "of\n\nthe \n"),
        ("a", '["of", "the"]'),
        ("a", '{"language": "en", "words": [\n"of",\n"the"]}'),
        ("a", '{"of": 9, "the": 12}'),
        ("a", '{"word": "of"}\n{"word": "the"}'),
        ("a", '"of"\n"the"'),
        ("a", "STOP = {'the',\n 'of'}"),
        ("a", 'stop <- c("of", "the")'),
        ("a", "stopwords:\n  - of\n  - 'the'"),
        ("a", "word,lexicon\nof,SMART\nthe,SMART"),
        ("a", "of\t9\nthe\t12"),
        ("a.csv", ",0\n0,of\n1,the"),
        ("a.csv", '"","x"\n"1","of"\n"2","the"'),
        ("a.csv", "word\nof\nthe"),
        ("a.csv", "of,the"),
    ],
)
def test_lists(save, name, content):
    assert read_list(save(content, name)) == ["of", "the"]


def test_an_encoding_is_named_and_obeyed(save):
    path = save("café the".encode("cp1252"))
    with pytest.raises(BeamstarError, match="--encoding"):
        list(read_lines(path))
    with text_settings("cp1252"):
        lines = read_lines(path), read_lines(save("café the".encode("utf-16"), "marked"))
    assert list(map(list, lines)) == [["café the"]] * 2
    with pytest.raises(BeamstarError, match="not an encoding"), text_settings("rot13"):
        pass


def test_a_zip_of_one_file_is_that_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "one\ntwo")
        archive.writestr("__MACOSX/._a.txt", "")
    assert list(read_lines(tmp_path / "a.zip")) == ["one", "two"]


def test_text_cannot_reverse_a_terminal():
    assert printable("a\u202eb\u2067\x1b שלום") == "a\\u202eb\\u2067\\x1b שלום"

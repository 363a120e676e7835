"""Lists of choices, stop words and boosts."""

import pytest

from beamstar import BeamstarError
from beamstar.io.lists import read_list, read_weighted_list, read_word_list

pytestmark = pytest.mark.usefixtures("notes")

WEIGHTS = {"Catelyn": 12, "Boeing 747": 7.5, "John 3:16": None}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", "of\n\nthe \n"),
        ("a.json", '["of", "the"]'),
        ("a.json", '{"language": "en", "words": [\n"of",\n"the"]}'),
        ("a.json", '{"names": ["of"], "secrets": ["the"]}'),
        ("a.json", '{"of": 9, "the": 12}'),
        ("a.jsonl", '{"word": "of"}\n{"word": "the"}'),
        ("a.py", "STOP = {'of',\n 'the'}"),
        ("a.R", 'stop <- c("of", "the")'),
        ("a.yaml", "stopwords:\n  - of\n  - 'the'"),
        ("a.csv", "word,lexicon\nof,SMART\nthe,SMART"),
        ("a.tsv", "of\t9\nthe\t12"),
        ("a.csv", ",0\n0,of\n1,the"),
        ("a.csv", '"","x"\n"1","of"\n"2","the"'),
        ("a.csv", "word\nof\nthe"),
    ],
)
def test_lists(save, name, content):
    path = save(content, name)
    assert read_list(path) == read_word_list(path) == ["of", "the"]


@pytest.mark.parametrize(
    "lines",
    [
        ["May 5, 2020", "June 6, 2021"],
        ["$1,500", "$2,000"],
        ["2,4-D", "1,3-butadiene"],
        ["0", "1", "2"],
        ["x", "y", "z"],
        ["Word", "Excel"],
        ['"name"', '"email"'],
        ['{"ok": true}', '{"ok": false}'],
        ['The "Boss"', '27"'],
        ["#metoo", "- 5", "Blade Runner: 2049"],
    ],
)
def test_each_line_is_an_entry(save, lines):
    path = save("\n".join(lines))
    assert read_list(path) == lines
    assert read_weighted_list(path, 100) == dict.fromkeys(lines)


def test_several_stop_words_stand_on_a_line(save):
    for name in ("a.txt", "a.csv"):
        words = read_word_list(save("the, name, of\nand, in, on", name))
        assert words == ["the", "name", "of", "and", "in", "on"]


def test_a_row_of_several_cells_needs_a_heading(save):
    with pytest.raises(BeamstarError, match="--list-format lines"):
        read_list(save("May 5, 2020\nJune 6, 2021", "a.csv"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", "Catelyn, 12\nBoeing 747, 7.5\n\nJohn 3:16\n"),
        ("a", "Catelyn\t12\nBoeing 747\t7.5\nJohn 3:16\t\n"),
        ("a.yaml", "- Catelyn: 12\n- Boeing 747: 7.5\n- John 3:16"),
        ("a.csv", '"Catelyn";"12"\n"Boeing 747";"7,5"\n"John 3:16";'),
        ("a.csv", "id,Weight,name\n1,12,Catelyn\n2,7.5,Boeing 747\n3,,John 3:16\n"),
        ("a.csv", "name,weight\nCatelyn,1.2E+01\nBoeing 747,7.5\nJohn 3:16,\n"),
        ("a.csv", "Our names;\n;\nspelling;boost\nCatelyn;12\nBoeing 747;7,5\nJohn 3:16;\n"),
        ("a.json", '// ours\n{"Catelyn": 12, "Boeing 747": 7.5, "John 3:16": null}'),
        ("a.json", '{"boosts": {"Catelyn": 12, "Boeing 747": 7.5, "John 3:16": null}}'),
        ("a.py", "[('Catelyn', 12), ('Boeing 747', 7.5), 'John 3:16']"),
        (
            "a.jsonl",
            '{"text": "Catelyn", "weight": 12}\n{"text": "Boeing 747", "weight": 7.5}\n'
            '{"text": "John 3:16"}',
        ),
    ],
)
def test_weights_in_any_form(save, name, content):
    assert read_weighted_list(save(content, name), 100) == WEIGHTS


def test_other_numbers_are_no_weights(save):
    path = save("name,count\nCatelyn,12\nBoeing 747,500\nJohn 3:16,1", "a.csv")
    assert read_weighted_list(path, 100) == dict.fromkeys(WEIGHTS)


@pytest.mark.parametrize("content", ["Blade Runner,-3", "name,weight\nBlade Runner,high"])
def test_a_bad_weight_is_named(save, content):
    with pytest.raises(BeamstarError, match="weight of 'Blade Runner' must be a number from 0 to"):
        read_weighted_list(save(content, "a.csv"), 100)


@pytest.mark.parametrize(
    ("name", "content", "entries"),
    [
        ("a.json", '["Falcon", 4111111111111111]', ["Falcon", "4111111111111111"]),
        ("a.json", '{"secrets": ["Falcon", 1234]}', ["Falcon", "1234"]),
        ("a.json", '[{"term": 1234}, {"term": "Falcon"}]', ["1234", "Falcon"]),
        ("a.jsonl", '{"id": 1, "term": null}\n{"id": 2, "term": 1234}', ["1234"]),
        ("a.json", '{"0": {"term": "Kite"}, "1": {"term": null}}', ["Kite"]),
        ("a.jsonl", '["Falcon", 3]\n["Kite", 4]', ["Falcon", "Kite"]),
    ],
)
def test_a_number_or_a_gap_does_not_change_how_a_list_is_read(save, name, content, entries):
    assert read_list(save(content, name)) == entries


@pytest.mark.parametrize(
    "content",
    [
        '{"Catelyn": {"weight": 3}, "Arya": {"weight": 3}}',
        '[{"phrases": ["Catelyn", "Arya"], "boost": 3}]',
    ],
)
def test_a_weight_reaches_its_phrases(save, content):
    assert read_weighted_list(save(content, "a.json"), 100) == {"Catelyn": 3, "Arya": 3}


@pytest.mark.parametrize(
    ("name", "content", "left_out"),
    [
        ("a.json", '{"Maria Lopez": ["Mari"], "Falcon": []}', "Maria Lopez, Falcon"),
        ("a.yaml", "- Alien\n- Star Wars: A New Hope", "Star Wars"),
        ("a.txt", "the\n;\nof", "';'"),
    ],
)
def test_what_is_no_entry_is_named(save, notes, name, content, left_out):
    read_word_list(save(content, name))
    assert left_out in notes()


def test_code_without_a_list_is_refused(save):
    with pytest.raises(BeamstarError, match="it holds none"):
        read_list(save('"hello"\n"bye"', "a.py"))

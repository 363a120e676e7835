"""What a format's usual writer wrote is read back whole, named in a note, or refused."""

import csv
import json
import re
import warnings

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from beamstar import BeamstarError
from beamstar.io.bags import read_bag_lines
from beamstar.io.lists import read_list, read_weighted_list
from beamstar.io.texts import read_text_blocks, read_texts

pandas = pytest.importorskip("pandas")

PIECES = [
    *("name", "text", "word", "comment", "weight", "id", "May", "x", "café", "no", "null"),
    *("0", "1", "2020", "1.50", ",", ", ", ";", "|", '"', "'", "[", "]", "{", "}", "(", ")"),
    *(" ", ": ", "#", "- ", "\\", " = "),
]
ENTRY = st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join).map(str.strip)
# To a workbook, what starts with `=` is a formula.
ENTRIES = st.lists(
    ENTRY.filter(lambda entry: entry[:1] not in "="), min_size=1, max_size=6, unique=True
)


def _records(entries):
    return [{"id": 70 + number, "text": entry} for number, entry in enumerate(entries)]


def _csv(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)


def _text(spell):
    return lambda path, entries: path.write_text(spell(entries), encoding="utf-8")


def _frame(method, **options):
    def write(path, entries):
        getattr(pandas.DataFrame(_records(entries)), method)(path, **options)

    return write


EXACT = {
    "list.json": _text(json.dumps),
    "records.json": _text(lambda entries: json.dumps(_records(entries), indent=1)),
    "list.jsonl": _text(lambda entries: "\n".join(map(json.dumps, entries))),
    "records.jsonl": _frame("to_json", orient="records", lines=True),
    "columns.json": _frame("to_json"),
    "list.yaml": _text(yaml.safe_dump),
    "list.py": _text(lambda entries: f"ENTRIES = {entries!r}"),
    "list.R": _text(lambda entries: f"entries <- c({json.dumps(entries)[1:-1]})"),
    "heading.csv": lambda path, entries: _csv(path, [["text"], *zip(entries, strict=True)]),
    "frame.csv": _frame("to_csv"),
    "semicolons.csv": _frame("to_csv", sep=";", index=False),
    "frame.tsv.gz": _frame("to_csv", sep="\t", index=False),
    "frame.parquet": _frame("to_parquet"),
    "frame.xlsx": _frame("to_excel"),
}
"""These say unambiguously what their entries are."""

AMBIGUOUS = {
    "lines.txt": _text("\n".join),
    "column.csv": lambda path, entries: _csv(path, zip(entries, strict=True)),
    "column.tsv": lambda path, entries: _csv(path, zip(entries, strict=True), delimiter="\t"),
}

READERS = {
    "texts": lambda path: list(read_texts(path)),
    "blocks": lambda path: "".join(read_text_blocks(path)).splitlines(),
    "list": read_list,
    "boosts": lambda path: list(read_weighted_list(path, 0.5)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def _read(reader, path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return reader(path), " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize("name", EXACT)
@settings(max_examples=settings().max_examples // 2)
@given(entries=ENTRIES)
def test_a_declared_format_gives_back_what_was_written(folder, name, entries):
    path = folder / name
    EXACT[name](path, entries)
    for reader in READERS.values():
        assert _read(reader, path)[0] == entries


@pytest.mark.parametrize("name", AMBIGUOUS)
@settings(max_examples=settings().max_examples * 5)
@given(entries=ENTRIES)
def test_an_entry_is_read_or_named_or_the_file_is_refused(folder, name, entries):
    path = folder / name
    AMBIGUOUS[name](path, entries)
    for kind, reader in READERS.items():
        try:
            found, notes = _read(reader, path)
        except BeamstarError as error:
            assert name in str(error)
            assert "-format" in str(error) or name != "lines.txt"
            continue
        if kind == "boosts" and any(entry.replace(" ", "").endswith(",0") for entry in entries):
            continue  # That is the form of a phrase with its weight.
        if name == "lines.txt" or not notes:
            assert found == entries
        elif "separates" not in notes and not any(set(entry) & set(",;|") for entry in entries):
            assert found == (entries[1:] if "line 1 is the heading" in notes else entries)
        elif "read the field" not in notes:  # It may as well be a table with another separator.
            told = f"{found} {notes}"
            for number, entry in enumerate(entries, 1):
                words = re.findall(r"[^\W\d]+", entry)
                assert re.search(rf"line (\d, )*{number}", notes) or all(
                    word in told for word in words
                )


@given(entries=ENTRIES.filter(lambda entries: not any(e[0] in "[{" for e in entries)))
def test_each_line_of_words_is_one_bag(folder, entries):
    path = folder / "bags.txt"
    path.write_text("\n".join(entries), encoding="utf-8")
    assert list(read_bag_lines(path)) == entries

"""What was said in each recording, from a file of references.

A file that names the recordings is matched by name, in any order, and may hold others too:

    talk-1 good morning          talk-1.wav|Good morning.          {"id": "talk-1", "text": "..."}

Any other has a text for each recording, in their order. One recording's may be subtitles.
"""

import html
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PureWindowsPath

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.io.formats import BY_NAME, FileOptions, listed, note
from beamstar.io.records import Cells, FileRecord
from beamstar.io.texts import TEXT_FIELDS, TextReader

_FIELDS = ("transcript", "transcription", "reference", *TEXT_FIELDS)
_NAMED_LINES = (
    re.compile(r"\s*(.+?\.[^\W\d]\w{1,3})\s*(?:[,;]|:\s|\s|$)(.*)"),
    re.compile(r"\s*([^\s,;]*?[\d_/\\][^\s,;]*?)(?:\s*[,;]|:?\s|$)(.*)"),
)
"""Unless a tab or a bar follows it, a name ends in a suffix, or is no word, such as `talk-1`."""
_MARKUP = re.compile(r"</?\w[^<>\u200b]*>|\{\\[^{}]*\}|\u200b")
_CUE_TIMES = re.compile(r"\s*[\d:]+[.,]\d+ --> [\d:]+[.,]\d+")


class _ReferenceReader(TextReader):
    def unpack(self, value: object, name: str) -> Sequence[object]:
        is_by_file = isinstance(value, dict) and self.chooser.likeliest(value) is None
        if is_by_file and isinstance(value, dict) and value:
            if all(isinstance(text, str) for text in value.values()):
                return [Cells([str(key), text], "\t") for key, text in value.items()]
            if all(isinstance(record, dict) for record in value.values()):
                return [{"": key, **record} for key, record in value.items()]
        return super().unpack(value, name)


def read_references(
    source: FilePath, files: Sequence[str], options: FileOptions = BY_NAME
) -> list[str]:
    """The reference of each audio file."""
    reader = _ReferenceReader(source, options, _FIELDS)
    records = list(reader.records())
    if (named := _by_name(reader, records, files)) is not None:
        return named
    texts = list(map(reader.text, records))
    if any(isinstance(value, Mapping) and len(value) > 1 for _, value in records):
        note(reader.name, "it names none of the recordings, so its texts are taken in order")
    if len(files) == 1:  # One recording's reference may run over many lines.
        is_subtitles = any(map(_CUE_TIMES.match, texts))
        return [" ".join(_cue_texts(texts, reader.name) if is_subtitles else texts)]
    stems = {PureWindowsPath(file).stem for file in files}
    if any(PureWindowsPath(word).stem in stems for text in texts for word in text.split()[:1]):
        note(reader.name, "each line's first word counts as spoken; if it is a name, add a tab")
    if len(texts) > len(files) == len(filled := list(filter(str.strip, texts))):
        return filled
    while len(texts) > len(files) and not texts[-1].strip():
        texts.pop()
    if len(texts) != len(files):
        raise BeamstarError(
            f"{reader.name} has {len(texts)} references, for {len(files)} audio files"
        )
    return texts


def _by_name(
    reader: TextReader, records: list[FileRecord], files: Sequence[str]
) -> list[str] | None:
    """None unless every record has a name, and one of the names is a recording's."""
    texts: dict[PureWindowsPath, list[str]] = defaultdict(list)  # It knows both kinds of slash.
    by_stem: dict[str, set[PureWindowsPath]] = defaultdict(set)
    filled = [record for record in records if str(record.value).strip()]
    for record in filled:
        if not (pairs := list(_named_texts(reader, record))):
            return None
        for label, text in dict(pairs).items():
            texts[path := PureWindowsPath(label.strip())].append(text)
            by_stem[path.name].add(path)
            by_stem[path.stem].add(path)
    paths = [PureWindowsPath(os.path.abspath(file)) for file in files]
    if not any(by_stem.get(path.stem) for path in paths):
        return None
    found: list[PureWindowsPath] = []
    for file, path in zip(files, paths, strict=True):
        fits = {label: _fit(label, path) for label in by_stem.get(path.stem, ())}
        best = [label for label, fit in fits.items() if fit == max(fits.values())]
        if not best:
            raise BeamstarError(f"{reader.name} names some of the audio files, but not {file}")
        found += best[:1]
        if len(best) > 1 or paths[found.index(best[0])].parent != path.parent:
            raise BeamstarError(
                f"{reader.name}: cannot tell which reference is that of {file}; name each "
                "recording with its folder"
            )
    if others := len(filled) - sum(len(texts[label]) for label in set(found)):
        note(reader.name, f"left out the references of other recordings: {others:,}")
    rows = [(place, _cells(value)) for place, value in filled if not isinstance(value, Mapping)]
    if rows:
        place, cells = rows[0]
        note(reader.name, f"{place} has the name {cells[0]!r}, and the text {cells[-1]!r:.60}")
    if wide := [place for place, cells in rows if len(cells) > 2]:
        note(reader.name, f"left out the cells between the name and the last, on {listed(wide)}")
    return [" ".join(texts[label]) for label in found]


def _fit(label: PureWindowsPath, path: PureWindowsPath) -> tuple[int, bool, bool]:
    """How many of a recording's folders the label has, whether no other, and whether its suffix."""
    same = [a == b for a, b in zip(label.parent.parts[::-1], path.parent.parts[::-1], strict=False)]
    return [*same, False].index(False), all(same), label.name == path.name


def _named_texts(reader: TextReader, record: FileRecord) -> Iterator[tuple[str, str]]:
    """Each part of a record that may name a recording, with the record's text."""
    value = record.value
    if isinstance(value, Mapping):
        text = reader.text(record)
        for key, field in value.items():
            labels = field.values() if isinstance(field, Mapping) else [field]  # An audio's `path`.
            if key != reader.chooser.key:
                yield from ((str(label), text) for label in labels if isinstance(label, str | int))
    elif cells := _cells(value):
        yield cells[0], cells[-1]


def _cells(value: object) -> list[str]:
    """A line or a row with no heading, from its name to its text. Empty if it has no name."""
    if isinstance(value, Cells):
        if value.separator in ("", "\t", "|") or "|" not in value.cells[0]:
            name, *rest = value.cells
            return [name, ",".join(rest)] if value.separator[:1] == "," else _to_last(value.cells)
        value = value.separator.join(value.cells)
    if not isinstance(value, str):
        return []
    if len(cells := re.split(r"[\t|]", value.lstrip())) > 1 and cells[0]:
        return _to_last(cells)
    return next(([*line.groups()] for form in _NAMED_LINES if (line := form.fullmatch(value))), [])


def _to_last(cells: list[str]) -> list[str]:
    """The name, and the cells that are filled. The text is the last, as in LJ Speech."""
    return [cells[0], *(list(filter(str.strip, cells[1:])) or [""])]


def _cue_texts(lines: list[str], name: str) -> Iterator[str]:
    """The lines of SRT or WebVTT that follow a cue's times, without their markup."""
    is_in_cue, outside = False, []
    for number, (line, after) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        is_cue_number = line.strip().isdecimal() and _CUE_TIMES.match(after)
        if _CUE_TIMES.match(line) or not line.strip():
            is_in_cue = bool(line.strip())
        elif is_cue_number or (number == 1 and line.startswith("WEBVTT")):
            pass
        elif is_in_cue:
            yield html.unescape(_MARKUP.sub("", line))
        else:
            outside.append(f"line {number} {line!r}")
    if outside:
        note(name, f"skipped for standing in no cue: {listed(outside)}")

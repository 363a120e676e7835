"""What was said in each recording, from a file of references.

A file that names the recordings is matched by name, in any order, and may hold others too:

    talk-1 good morning          talk-1.wav|Good morning.          {"id": "talk-1", "text": "..."}

Any other has a text for each recording, in their order. One recording's may be subtitles.
"""

import html
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PureWindowsPath

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.io.files import TEXT_SETTINGS, FilePath, name_of, read_lines
from beamstar.io.inputs.texts import TEXT_FIELDS, plain_suffix, read_items, text_of

_FIELDS = ("transcript", "transcription", "reference")  # Beside those that any text may have.
_NAMED_LINE = re.compile(r'\s*"?(?P<name>[^\t|,;"]+?)"?\s*(?:[\t|,;]|:\s|$)(?P<text>.*)')
_CUE_TIMES = re.compile(r"\s*[\d:]+[.,]\d+ --> [\d:]+[.,]\d+")


def read_references(path: FilePath, files: Sequence[str]) -> list[str]:
    """The reference of each audio file."""
    name, items = name_of(path), _items(path)
    if (named := _by_name(items, files, name)) is not None:
        return named
    texts = [_text(item, name) for item in items]
    if len(files) == 1:  # One recording's reference may run over many lines.
        return [" ".join(_cue_texts(texts) if any(map(_CUE_TIMES.match, texts)) else texts)]
    if len(texts) > len(files) == len(filled := list(filter(str.strip, texts))):
        return filled
    while len(texts) > len(files) and not texts[-1].strip():
        texts.pop()
    if len(texts) != len(files):
        raise BeamstarError(f"{name} has {len(texts)} references, for {len(files)} audio files")
    return texts


def _items(path: FilePath) -> list[object]:
    """Lines and records. A table that starts with a name such as `talk-1` has no heading."""
    if plain_suffix(path) in (".csv", ".tsv"):
        lines: list[object] = list(read_lines(path))
        if lines and re.match(r'"?[^\s|,;]*[\d.][^\s|,;]*[\t|,;]+[^\t|,;]', str(lines[0])):
            return lines
    items = list(read_items(path))
    texts = items[0] if len(items) == 1 and isinstance(items[0], Mapping) else {}
    if texts and not any(str(key).lower() in (*TEXT_FIELDS, *_FIELDS) for key in texts):
        return [{"file": key, "text": text} for key, text in texts.items()]
    return items


def _by_name(items: list[object], files: Sequence[str], name: str) -> list[str] | None:
    """None if the references do not name the recordings."""
    stems = [PureWindowsPath(file).stem for file in files]  # It knows both kinds of slash.
    if len(set(stems)) < len(stems):
        return None
    found: dict[str, list[str]] = {stem: [] for stem in stems}
    for item in items:
        for label, rest in _labels(item):
            path = PureWindowsPath(label.strip())
            if stem := next((s for s in (path.name, path.stem) if s in found), None):
                found[stem].append(_text(rest, name))
                break
    if not any(found.values()) or not _is_naming(found, items):
        return None
    if missing := [file for file, stem in zip(files, stems, strict=True) if not found[stem]]:
        raise BeamstarError(f"{name} names some of the audio files, but not {missing[0]}")
    return [" ".join(found[stem]) for stem in stems]


def _is_naming(found: Mapping[str, list[str]], items: list[object]) -> bool:
    """In prose, "hello world" does not name hello.wav. A name such as `talk-1` is no word."""
    if any(isinstance(item, Mapping) for item in items):
        return True
    if any(texts and not stem.isalpha() and not stem.isdigit() for stem, texts in found.items()):
        return True
    if all(re.match(r"[^\t|]+[\t|]|\S+\.\w+\W|\s*$", str(line)) for line in items):
        return True
    if len(found) > 1 and all(texts and texts[0] for texts in found.values()):
        message = "each reference starts with its file's name, which counts as a word that was said"
        warnings.warn(f"{message}; if it was not, put a tab after it", BeamstarWarning, 4)
    return False


def _labels(item: object) -> Iterator[tuple[str, object]]:
    """Each part of an item that may name a recording, and the item without it."""
    if isinstance(item, Mapping):
        for key, value in item.items():
            rest = {other: each for other, each in item.items() if other != key}
            if isinstance(value, str) and str(key).lower() not in ("text", *_FIELDS):
                yield value, rest
    elif isinstance(item, str) and item.strip():
        if line := _NAMED_LINE.fullmatch(item):  # LJ Speech's last column is its words in full.
            yield line["name"], re.split(r"[\t|]", line["text"].rstrip("\t|"))[-1]
        label, *text = item.split(maxsplit=1)
        yield label, "".join(text)


def _text(item: object, name: str) -> str:
    field = TEXT_SETTINGS.get().text_field
    if isinstance(item, Mapping) and not field:
        field = next((key for key in item if str(key).lower() in _FIELDS), None)
    return text_of(item, field, name)


def _cue_texts(lines: list[str]) -> Iterator[str]:
    """The lines of SRT or WebVTT that follow a cue's times, without their markup."""
    is_in_cue = False
    for line in lines:
        if is_in_cue and line.strip():
            yield html.unescape(re.sub(r"<[^<>\u200b]*>|\{\\[^{}]*\}|\u200b", "", line))
        else:
            is_in_cue = bool(_CUE_TIMES.match(line))

"""HathiTrust's Extracted Features: the words of each page of a book, by part of speech."""

from collections.abc import Iterator

from beamstar.auditing.index import Index, IndexedDocument, Passage
from beamstar.auditing.readers.named.records import is_json, read_values
from beamstar.auditing.readers.passages import in_value
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.errors import BeamstarError

_TREEBANK = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


def _pages_of(value: object) -> list[object] | None:
    features = value.get("features") if isinstance(value, dict) else None
    pages = features.get("pages") if isinstance(features, dict) else None
    return pages if isinstance(pages, list) else None


def _is_volume(file: IndexFile) -> bool:
    return is_json(file) and _pages_of(next(read_values(file), ("", None))[1]) is not None


def _read_volumes(file: IndexFile) -> Index:
    if not _is_volume(file):
        raise BeamstarError(
            f"{file.name}: not HathiTrust Extracted Features: it has no features.pages"
        )
    return Index(
        file.name,
        "hathitrust",
        lambda: _read_pages(file),
        ["each page's body is a document"],
        left_out=["the pages' headers and footers"],
        passages=[lambda: _read_margins(file)],
        binary=False,
        has_pairs=False,
        stop_words=frozenset(),
    )


def _read_pages(file: IndexFile) -> Iterator[IndexedDocument]:
    for where, volume in read_values(file):
        pages = _pages_of(volume)
        if pages is None or not isinstance(volume, dict):
            yield IndexedDocument(where, problem=f"{where} is not a volume")
            continue
        name = volume.get("htid") or volume.get("id")
        for number, item in enumerate(pages, 1):
            page = item if isinstance(item, dict) else {}
            id = f"{name}/{page.get('seq', number)}"
            try:
                tagged = (page["body"] or {}).get("tokenPosCount") or {}
                values = [float(sum(counts.values())) for counts in tagged.values()]
            except (AttributeError, KeyError, OverflowError, TypeError):
                yield IndexedDocument(id, problem="the page has no body with tokenPosCount")
            else:
                yield IndexedDocument(id, [_TREEBANK.get(token, token) for token in tagged], values)


def _read_margins(file: IndexFile) -> Iterator[Passage]:
    for _, volume in read_values(file):
        if isinstance(volume, dict):
            yield from in_value("the volume's metadata", volume.get("metadata"))
        for page in _pages_of(volume) or ():
            for part in map(page.get, ("header", "footer")) if isinstance(page, dict) else ():
                if isinstance(part, dict) and isinstance(tagged := part.get("tokenPosCount"), dict):
                    yield Passage("the pages' headers and footers", " | ".join(tagged))


HATHITRUST = IndexReader(_is_volume, _read_volumes)

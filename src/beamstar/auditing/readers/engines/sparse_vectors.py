"""Sparse vectors of `indices` and `values`, from fastembed or in Qdrant's points."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from beamstar.auditing.index import (
    Index,
    IndexedDocument,
    Passage,
    numbered_document,
    quote,
    to_number,
    to_whole,
)
from beamstar.auditing.readers import passages
from beamstar.auditing.readers.engines.answers import (
    JsonObject,
    has_records,
    id_of,
    outside,
    records_in,
)
from beamstar.auditing.readers.named.records import Values
from beamstar.auditing.readers.source import IndexFile
from beamstar.io.tables import cell_text

_VECTOR_FIELDS = ("vector", "vectors")
_DENSE = (
    "it also holds dense vectors, which the audit cannot read, though text can be got from them"
)


def as_records(items: Sequence[object]) -> list[object]:
    """fastembed's embeddings, Qdrant's points or dicts, as JSON would give them; else nothing."""

    def as_record(item: object) -> object:
        if hasattr(item, "model_dump"):
            return item.model_dump()
        if hasattr(item, "as_object"):
            return {key: array.tolist() for key, array in item.as_object().items()}
        return dict(item) if isinstance(item, Mapping) else None

    return list(map(as_record, items)) if items and as_record(items[0]) is not None else []


def _is_sparse(value: object) -> bool:
    return isinstance(value, dict) and all(
        type(value.get(k)) is list for k in ("indices", "values")
    )


def _parts(record: JsonObject) -> JsonObject:
    """A record's fields, with its named vectors among them."""
    parts: JsonObject = {}
    if _is_sparse(record):
        parts[""] = record
        record = {k: v for k, v in record.items() if k not in ("indices", "values", "size", "type")}
    for key, value in record.items():
        if key in _VECTOR_FIELDS and isinstance(value, dict) and not _is_sparse(value):
            parts |= {f"{key}.{name}": vector for name, vector in value.items()}
        else:
            parts[key] = value
    return parts


def _has_vector(record: JsonObject) -> bool:
    return any(map(_is_sparse, _parts(record).values()))


def _is_point(record: JsonObject) -> bool:
    return _has_vector(record) or ("id" in record and not record.keys().isdisjoint(_VECTOR_FIELDS))


def are_among(top: Iterable[object]) -> bool:
    return has_records(top, _has_vector)


def _is_dense(value: object) -> bool:
    while isinstance(value, list) and value and isinstance(value[0], list):
        value = value[0]
    return isinstance(value, list) and len(value) > 1 and all(type(n) is float for n in value)


def _document(id: int | str, vector: object, words: Sequence[str] | None) -> IndexedDocument:
    fields = vector if isinstance(vector, dict) else {}
    ids = [to_whole(cell_text(each)) for each in fields["indices"]]
    numbers = [to_number(cell_text(each)) for each in fields["values"]]
    columns, values = [n for n in ids if n is not None], [n for n in numbers if n is not None]
    if not len(ids) == len(columns) == len(values) == len(numbers):
        return IndexedDocument(id, problem="its indices and values are not equal lists of numbers")
    if words is not None:
        return numbered_document(0, words, columns, values)._replace(id=id)
    shuffled = any(left > right for left, right in pairwise(columns))
    return IndexedDocument(id, [f"#{each}" for each in columns], values, shuffled=shuffled)


def read(file: IndexFile, values: Values) -> Index:
    """Each sparse vector is a document. Without a vocabulary, its indices may be hashes."""
    key = file.reading.id_column or "id"

    def documents() -> Iterator[IndexedDocument]:
        found = (each for each in records_in(values(), _is_point) if not isinstance(each[1], str))
        for position, (where, record) in enumerate(found):
            if not isinstance(record, dict):
                yield IndexedDocument(position, problem=f"{where} is not JSON: {record}")
                continue
            id = id_of(record, key, position)
            vectors = {name: part for name, part in _parts(record).items() if _is_sparse(part)}
            for name, vector in vectors.items():
                yield _document(f"{id}/{name}" if len(vectors) > 1 else id, vector, file.words)
            if not vectors:
                yield IndexedDocument(id)

    def other_parts() -> Iterator[tuple[str, object]]:
        for _, record in records_in(values(), _is_point):
            if isinstance(record, dict):
                parts = _parts(record).items()
                yield from ((n, p) for n, p in parts if n != key and p and not _is_sparse(p))

    def others() -> Iterator[Passage]:
        for name, part in other_parts():
            if not _is_dense(part):
                yield from passages.in_value(f"the field {quote(name)}", part)
        found = records_in(values(), _is_point)
        yield from (outside(text) for _, text in found if isinstance(text, str))

    index, names = Index(file.name, "sparse vectors", documents, passages=[others]), set[str]()
    for name, part in other_parts():
        names.add(name)
        if _is_dense(part):
            index.unread = [_DENSE]
        elif any(passages.is_sentence(each.text) for each in passages.in_value("", part)):
            index.holds_text = f"it holds text as written, in the field {quote(name)}"
    index.left_out += [f"the field {quote(name)}" for name in sorted(names)]
    first = next((r for _, r in records_in(values(), _is_point) if isinstance(r, dict)), {})
    index.id_column = key if key in first else None
    return index

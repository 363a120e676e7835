"""The answers of Elasticsearch and OpenSearch to `_termvectors` and `_mtermvectors`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from beamstar.auditing.index import Index, IndexedDocument, Passage, ordered_document, quote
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

_BETWEEN_FIELDS = 100  # Positions, as Lucene leaves between the values of one field.
_OWN_FIELDS = ("_id", "_index", "_type", "_version", "found", "took", "term_vectors")


def _is_answer(record: JsonObject) -> bool:
    return "term_vectors" in record


def are_among(top: Iterable[object]) -> bool:
    return has_records(top, _is_answer)


def _fields(record: JsonObject) -> dict[str, JsonObject]:
    """Each field's terms."""
    fields = record["term_vectors"]
    if not isinstance(fields, dict):
        raise TypeError
    return {name: dict(field["terms"]) for name, field in fields.items()}


def _places(terms: JsonObject) -> list[tuple[int, str]] | None:
    """Each token's position, or its rank by offset; None if the field keeps neither."""
    tokens = [
        (token, term)
        for term, entry in terms.items()
        for token in (isinstance(entry, dict) and entry.get("tokens")) or [{}]
    ]
    if all("position" in token for token, _ in tokens):
        return [(int(token["position"]), term) for token, term in tokens]
    if all("start_offset" in token for token, _ in tokens):
        ordered = sorted((int(token["start_offset"]), term) for token, term in tokens)
        return [(rank, term) for rank, (_, term) in enumerate(ordered)]
    return None


def _document(id: int | str, fields: list[JsonObject]) -> IndexedDocument:
    placed: list[tuple[int, str]] = []
    for terms in fields:
        if (places := _places(terms)) is None:
            entries = [entry for each in fields for entry in each.items()]
            counts = [
                float(e.get("term_freq", 1) if isinstance(e, dict) else 1) for _, e in entries
            ]
            return IndexedDocument(id, [term for term, _ in entries], counts)
        start = max(placed)[0] + _BETWEEN_FIELDS if placed else 0
        placed += [(start + position, term) for position, term in places]
    return ordered_document(id, placed)


def read(file: IndexFile, values: Values) -> Index:
    """A document's fields follow each other. One such as `body.keyword` only repeats another."""
    chosen = file.reading.term_column

    def is_read(name: str, fields: dict[str, JsonObject]) -> bool:
        return name == chosen if chosen else name.rpartition(".")[0] not in fields

    def documents() -> Iterator[IndexedDocument]:
        found = (each for each in records_in(values(), _is_answer) if not isinstance(each[1], str))
        for position, (where, record) in enumerate(found):
            if not isinstance(record, dict):
                yield IndexedDocument(position, problem=f"{where} is not JSON: {record}")
                continue
            id = id_of(record, "_id", position)
            try:
                fields = _fields(record)
                yield _document(id, [terms for n, terms in fields.items() if is_read(n, fields)])
            except (LookupError, TypeError, ValueError, OverflowError):
                yield IndexedDocument(id, problem=f"{where} has a malformed term vector")

    def others() -> Iterator[Passage]:
        for _, record in records_in(values(), _is_answer):
            if isinstance(record, str):
                yield outside(record)._replace(form="raw")
            elif isinstance(record, dict):
                for key in sorted(record.keys() - _OWN_FIELDS):
                    yield from passages.in_value(f"the field {quote(key)}", record[key])
                with suppress(LookupError, TypeError, ValueError):  # `documents` reports it.
                    for name, terms in (fields := _fields(record)).items():
                        if not is_read(name, fields):
                            yield Passage(f"the field {quote(name)}", " | ".join(terms))

    names, has_order = set[str](), False
    for _, record in records_in(values(), _is_answer):
        with suppress(LookupError, TypeError, ValueError, OverflowError):
            fields = _fields(record) if isinstance(record, dict) else {}
            names.update(name for name in fields if not is_read(name, fields))
            has_order = has_order or any(map(_places, fields.values()))
    index = Index(file.name, "term vectors", documents, id_column="_id", passages=[others])
    index.left_out += [f"the field {quote(name)}" for name in sorted(names)]
    index.has_order = has_order
    return index

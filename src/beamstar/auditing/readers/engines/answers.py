"""Finding the documents in a server's JSON answers, however these wrap them."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from beamstar.auditing.index import Passage

JsonObject: TypeAlias = dict[str, object]


def records_in(
    values: Iterable[tuple[str, object]], is_record: Callable[[JsonObject], bool]
) -> Iterator[tuple[str, object]]:
    """Each record within the values, and each text or error outside any, with where it stands."""
    for where, value in values:
        pending = [value]
        while pending:
            item = pending.pop()
            if isinstance(item, dict) and not is_record(item):
                pending += reversed(item.values())
            elif isinstance(item, list):
                pending += reversed(item)
            elif isinstance(item, dict | str | ValueError):
                yield where, item


def has_records(top: Iterable[object], is_record: Callable[[JsonObject], bool]) -> bool:
    return any(isinstance(item, dict) for _, item in records_in([("", list(top))], is_record))


def outside(text: str) -> Passage:
    return Passage("the fields around its documents", text)


def id_of(record: JsonObject, key: str, position: int) -> int | str:
    id = record.get(key, position)
    return id if type(id) is int else str(id)

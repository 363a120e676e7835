"""Files of bags: words, a list of words, or an object of counts, on each line or in each record."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.io.formats import BY_NAME, FileOptions
from beamstar.io.records import FileRecord, literal, read_records
from beamstar.io.tables import cell_text
from beamstar.io.texts import TEXT_FIELDS, TextReader


def read_bag_lines(source: FilePath, options: FileOptions = BY_NAME) -> Iterator[str]:
    """Each bag of a file as a line: words, or a JSON object of counts."""
    reader = TextReader(source, options, (*TEXT_FIELDS, "counts"))

    def unpack(value: object, name: str) -> Sequence[object]:
        return [value] if _is_counts(value) or _is_words(value) else reader.unpack(value, name)

    request = reader.request()._replace(
        unpack=unpack, is_line=lambda value: isinstance(value, dict) or _is_words(value)
    )
    is_typed = request.format == "lines" and not request.is_field_given
    for place, value in read_records(source, request):
        if is_typed and isinstance(value, str):
            spelled = literal(value) if request.flag and value.lstrip()[:1] in ("[", "{") else None
            is_python = isinstance(spelled, dict) and "'" in value.partition(":")[0][:3]
            if not (_is_words(spelled) or (is_python and _is_counts(spelled))):
                yield value
                continue
            value = spelled
        if request.format == "yaml" and isinstance(value, dict):
            with suppress(ValueError, TypeError):  # Its scalars are all text.
                value = {word: int(count) for word, count in value.items()}
        if reader.field or not _is_counts(value):
            value = reader.content(FileRecord(place, value))
        yield _as_line(value, f"{reader.name}, {place}")


def _is_counts(value: object) -> bool:
    return isinstance(value, Mapping) and all(isinstance(n, int | float) for n in value.values())


def _is_counted(item: object) -> bool:
    match item:
        case [str(), int() | float()]:
            return True
    return False


def _is_words(value: object) -> bool:
    """Whether it is a list of single words, or of words with their counts."""
    return isinstance(value, list) and all(
        _is_counted(item) or (isinstance(item, str) and len(item.split()) <= 1) for item in value
    )


def _as_line(bag: object, where: str) -> str:
    if isinstance(bag, list):
        counts: Counter[str] = Counter()
        for entry in bag:
            word, count = entry if _is_counted(entry) else (entry, 1)
            if isinstance(word, list | dict):
                raise BeamstarError(f"{where}: a bag's entries are words, not lists or objects")
            counts[cell_text(word)] += count
        bag = counts
    if isinstance(bag, Mapping):
        return json.dumps({cell_text(word): count for word, count in bag.items()}, default=str)
    return " ".join(cell_text(bag).splitlines())

"""Which field of a file's records is the one that was asked for."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from beamstar.errors import BeamstarError
from beamstar.io.formats import listed, note


class FieldChooser:
    """Takes the same field from every record of a file, and names the fields that it leaves out.

    The first record decides: its field with the likeliest name, or else its only field of text.
    A number under a known name, such as `tokens`, counts only if no other field holds text.
    """

    def __init__(
        self, name: str, rank: Callable[[str], int | None], advice: str, quiet: bool = False
    ) -> None:
        """`rank` is lowest for the likeliest name, and None for a name that is not known."""
        self._name, self._rank, self._advice, self._quiet = name, rank, advice, quiet
        self._seen: set[object] = set()
        self.key: object = None

    def __call__(self, record: Mapping[object, object], place: str, used: object = None) -> object:
        """`used` is another field that the caller reads."""
        if not self._seen.issuperset(record):
            self._meet(record, place, used)
        if self.key not in record:
            raise BeamstarError(f"{self._name}, {place}: there is no field {self.key!r}")
        return record[self.key]

    def likeliest(self, keys: Iterable[object]) -> object:
        ranks = {key: rank for key in keys if (rank := self._rank(str(key).strip())) is not None}
        return min(ranks, key=ranks.__getitem__, default=None)

    def _meet(self, record: Mapping[object, object], place: str, used: object) -> None:
        new = [key for key in record if key not in self._seen and key != used]
        known = self.likeliest(k for k in new if self._quiet or not _is_number(record[k]))
        if self.key is None:
            texts = [
                key
                for key in new
                if key != "" and (isinstance(record[key], str | list) or self._is_known(key))
            ]
            if known is None and (self._quiet or len(texts) != 1):
                raise self.unknown_field(place, list(record))
            self.key = texts[0] if known is None else known
        elif known is not None and not self._is_known(self.key):
            raise BeamstarError(
                f"{self._name}, {place}: this record has the field {known!r}, unlike the first"
            )
        self._seen.update(record)
        others = [key for key in new if key not in (self.key, "")]
        if not self._quiet and (others or not self._is_known(self.key)):
            left_out = f", and left out {listed(others)}" if others else ""
            note(self._name, f"read the field {self.key!r}{left_out}")

    def _is_known(self, key: object) -> bool:
        return self._rank(str(key).strip()) is not None

    def unknown_field(self, place: str, keys: Sequence[object]) -> BeamstarError:
        return BeamstarError(
            f"{self._name}, {place}: cannot tell which field to read, of {listed(keys)}; "
            f"{self._advice}"
        )


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and value == value


def records_of_columns(value: Mapping[object, object]) -> list[object] | None:
    """The rows of a table that is saved by column, as pandas and datasets save one."""
    columns = list(value.values())
    match value:
        case {"columns": list(names), "data": list(rows)} if all(
            isinstance(row, list) and len(row) == len(names) for row in rows
        ):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    lists = [column for column in columns if isinstance(column, list)]
    if lists == columns and len(set(map(len, lists))) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*lists, strict=True)]
    objects = [column for column in columns if isinstance(column, dict)]
    if objects and objects == columns and all(each.keys() == objects[0].keys() for each in objects):
        return [{k: c[row] for k, c in zip(value, objects, strict=True)} for row in objects[0]]
    return None

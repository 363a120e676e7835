"""Glossaries: a source term and its target term in each record."""

from collections.abc import Mapping, Sequence

from beamstar.errors import BeamstarError
from beamstar.io.fields import records_of_columns
from beamstar.io.files import FilePath, name_of
from beamstar.io.formats import BY_NAME, FileOptions, format_of, listed, note
from beamstar.io.records import Cells, FileRequest, read_records
from beamstar.io.tables import cell_text

_COLUMNS = ("source", "target")


def read_glossary(source: FilePath, options: FileOptions = BY_NAME) -> list[tuple[str, str]]:
    """The columns `source` and `target`, or the only two. In a file of lines, a tab parts them."""
    name, pairs, others = name_of(source), list[tuple[str, str]](), dict[str, None]()
    request = FileRequest(
        options.list_format or format_of(source),
        options.encoding,
        "" if options.list_format else "--list-format",
        lambda cell: cell.lower() in _COLUMNS,
        _unpack,
        all_sheets=True,
    )
    for place, value in read_records(source, request):
        cells: Sequence[object] = [value]
        if isinstance(value, Mapping):
            fields = {str(key).lower(): cell for key, cell in value.items()}
            cells = [fields.pop(column, "") for column in _COLUMNS]
            others |= dict.fromkeys(fields)
        elif isinstance(value, str):
            if not value.strip():
                continue
            cells = value.split("\t")
        elif isinstance(value, list | tuple):
            cells = value.cells if isinstance(value, Cells) else value
        terms = [cell_text(c).strip() for c in cells if not isinstance(c, Mapping | list | tuple)]
        if len(cells) != 2 or len(terms) != 2 or not all(terms):
            shown = value.cells if isinstance(value, Cells) else value
            raise BeamstarError(
                f"{name}, {place}: expected a source term and a target term, not {shown!r:.60}. "
                "A glossary is a table, such as a .csv file, with the columns source and target"
            )
        if not pairs and request.format == "lines" and (*map(str.lower, terms),) == _COLUMNS:
            note(name, f"{place} is the heading")
            continue
        if not pairs and isinstance(value, Cells):
            note(name, f"it has no heading, so {terms[0]!r} is a term, and {terms[1]!r} its target")
        pairs.append((terms[0], terms[1]))
    if others := dict.fromkeys(filter(None, others)):
        note(name, f"left out the columns {listed([*others])}")
    if not pairs:
        raise BeamstarError(f"{name}: the glossary has no terms")
    return pairs


def _unpack(value: object, name: str) -> Sequence[object]:
    """A list's items, a table's rows, one record, or an object from source terms to targets."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if {str(key).lower() for key in value} >= {*_COLUMNS}:
        return records_of_columns(value) or [value]
    return [
        (source, target)
        for source, targets in value.items()
        for target in (targets if isinstance(targets, list) else [targets])
    ]

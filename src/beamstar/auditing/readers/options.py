"""What can be given as an index, and the options for reading it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from beamstar._support.options import (
    Checked,
    check_choice,
    check_flag,
    check_many,
    check_whole,
)
from beamstar.auditing.readers import FORMATS
from beamstar.io.files import FilePath


class Matrix(Protocol):
    """A sparse or dense matrix, or a DataFrame, with a row for each document."""

    @property
    def shape(self) -> tuple[int, ...]: ...


class Vectorizer(Protocol):
    """A fitted scikit-learn vectorizer, or a pipeline that starts with one."""

    def get_params(self) -> Mapping[str, object]: ...


IndexSource: TypeAlias = FilePath | Matrix | Sequence[Sequence[float]]
WordsSource: TypeAlias = FilePath | Iterable[str] | Mapping[str, int] | Mapping[int, str]
IdfSource: TypeAlias = FilePath | Iterable[float] | Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Checked):
    """What a user can say about an index's file. `audit` explains each."""

    vocabulary: Vectorizer | WordsSource | None = None
    idf: IdfSource | None = None
    format: str | None = None
    encoding: str | None = None
    first_id: int | None = None
    id_column: str | None = None
    term_column: str | None = None
    count_column: str | None = None
    ignore_columns: Sequence[str] = ()
    transpose: bool | None = None
    table: str | None = None
    stemmer: str | None = None
    dictionary: FilePath | Iterable[str] | None = None

    def __post_init__(self) -> None:
        if self.format is not None:
            check_choice("format", self.format, FORMATS)
        if self.first_id is not None:
            check_whole("first_id", self.first_id, 0, 1)
        check_many("ignore_columns", self.ignore_columns)
        check_flag("transpose", self.transpose)

"""The settings of an audit, checked once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Protocol, TypeAlias

from beamstar._support.options import (
    Checked,
    check_callable,
    check_choice,
    check_flag,
    check_many,
    check_whole,
)
from beamstar._support.parallel import count_jobs
from beamstar._support.progress import Progress, no_progress
from beamstar.auditing.readers import FORMATS
from beamstar.errors import BeamstarError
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


@dataclass(frozen=True, kw_only=True)
class AuditOptions(Checked):
    """Which documents to audit, and where. `audit` explains each."""

    sample: int | None = None
    seed: int = 0
    defence_sample: int = 100
    watch: FilePath | Iterable[str] = ()
    originals_encoding: str | None = None
    neural_budget: int = 2_000
    jobs: int | None = None
    cluster: str | None = None
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        count_jobs(self.jobs)
        if self.sample is not None:
            check_whole("sample", self.sample, 1, 10**9)
        check_whole("defence_sample", self.defence_sample, 0, 10**6)
        check_whole("neural_budget", self.neural_budget, 1)
        check_callable("progress", self.progress)
        if not isinstance(self.seed, Integral):
            raise BeamstarError(f"seed must be a whole number, not {self.seed!r}")
        if self.cluster is not None and self.jobs is not None:
            raise BeamstarError("a cluster's workers have their own threads; leave out jobs")

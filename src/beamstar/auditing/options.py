"""The settings of an audit, checked once."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from beamstar._support.options import (
    Checked,
    check_callable,
    check_flag,
    check_whole,
)
from beamstar._support.parallel import count_jobs
from beamstar._support.progress import Progress, no_progress
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath


@dataclass(frozen=True, kw_only=True)
class AuditOptions(Checked):
    """Which documents to audit, and where. `audit` explains each."""

    sample: int | None = None
    seed: int = 0
    defence_sample: int = 100
    recipient_sample: int = 100
    watch: FilePath | Iterable[str] = ()
    allow: FilePath | Iterable[str] = ()
    figures_only: bool = False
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
        check_whole("recipient_sample", self.recipient_sample, 0, 10**6)
        check_flag("figures_only", self.figures_only)
        check_whole("neural_budget", self.neural_budget, 1)
        check_callable("progress", self.progress)
        if not isinstance(self.seed, Integral):
            raise BeamstarError(f"seed must be a whole number, not {self.seed!r}")
        if self.cluster is not None and self.jobs is not None:
            raise BeamstarError("a cluster's workers have their own threads; leave out jobs")

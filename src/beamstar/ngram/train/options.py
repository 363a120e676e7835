"""The settings of training, and how its memory is shared out."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from beamstar.errors import BeamstarError
from beamstar.ngram.formats.store import MAX_ORDER
from beamstar.ngram.text import tokenizer_named

SMOOTHINGS = ("stupid-backoff", "kneser-ney")
DEFAULT_FACTOR = 0.4

_LEAST_MEMORY = 256 * 2**20
_INTERPRETER = 160 * 2**20  # Python, the libraries and a batch of text.
_BYTES_A_WORD = 300


def parse_size(size: int | str) -> int:
    """The bytes in a size such as `500M` or `1.5GiB`."""
    found = re.fullmatch(r"(\d{1,18}\.?\d*) *([KMGT]?)(I?B)?", str(size).strip().upper())
    if not found:
        raise BeamstarError(f"memory must be a size such as 500M or 4G, not {size!r}")
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " "))


def check_factor(factor: float) -> float:
    if not 0 < factor <= 1:
        raise BeamstarError(f"the backoff factor must be above 0 and at most 1, not {factor}")
    return factor


def _check_whole(name: str, value: object, least: int, most: float = math.inf) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        wanted = f"from {least} to {most}" if most < math.inf else f"of at least {least}"
        raise BeamstarError(f"{name} must be a whole number {wanted}, not {value!r}")


@dataclass(frozen=True)
class TrainingOptions:
    """See docs/ngram-training.md."""

    order: int = 5
    smoothing: str = "stupid-backoff"
    tokenizer: str = "words"
    lowercase: bool = False
    factor: float | None = None
    prune: Sequence[int] = ()
    max_vocabulary: int | None = None
    memory: int | str = "2G"
    jobs: int | None = None

    def __post_init__(self) -> None:
        _check_whole("the order", self.order, 1, MAX_ORDER)
        tokenizer_named(self.tokenizer)
        if self.smoothing not in SMOOTHINGS:
            choices = " or ".join(SMOOTHINGS)
            raise BeamstarError(f"the smoothing must be {choices}, not {self.smoothing!r}")
        if self.factor is not None:
            check_factor(self.factor)
            if self.smoothing != "stupid-backoff":
                raise BeamstarError(f"{self.smoothing} has no backoff factor; stupid-backoff has")
        if not isinstance(self.prune, Sequence) or len(self.prune) > self.order:
            raise BeamstarError(
                f"prune must be a list of at most {self.order} counts, one an order"
            )
        for threshold in self.prune:
            _check_whole("a count to prune", threshold, 0)
        if list(self.prune) != sorted(self.prune):
            raise BeamstarError("the counts to prune must not fall as the order rises")
        if self.max_vocabulary is not None:
            _check_whole("the largest vocabulary", self.max_vocabulary, 1)
        if self.jobs is not None:
            _check_whole("the number of jobs", self.jobs, 1)
        if parse_size(self.memory) < _LEAST_MEMORY:
            raise BeamstarError(f"training needs at least 256M of memory, not {self.memory}")

    @property
    def log_factor(self) -> float:
        return math.log(self.factor or DEFAULT_FACTOR) if self.smoothing == SMOOTHINGS[0] else 0.0

    def threshold(self, length: int) -> int:
        """N-grams of this length that occur at most so often are left out."""
        return self.prune[min(length, len(self.prune)) - 1] if self.prune else 0

    def spare_memory(self, words: int = 0) -> int:
        """The bytes that are left for arrays beside a vocabulary of so many words."""
        return parse_size(self.memory) - _INTERPRETER - words * _BYTES_A_WORD

    def check_vocabulary(self, words: int) -> None:
        """Refuse a vocabulary that leaves too little memory: it is all that cannot go to disk."""
        if self.spare_memory(words) < self.spare_memory() // 4:
            raise BeamstarError(
                f"the text has over {words:,} distinct words, too many for {self.memory} of "
                "memory; allow more"
            )

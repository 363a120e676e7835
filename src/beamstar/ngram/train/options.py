"""The settings of training, and how its memory is shared out."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from beamstar._support.options import (
    Checked,
    check_choice,
    check_flag,
    check_many,
    check_positive,
    check_whole,
)
from beamstar.errors import BeamstarError
from beamstar.ngram.limits import MAX_ORDER
from beamstar.ngram.text import TOKENIZERS, TokenizerName

Smoothing: TypeAlias = Literal["stupid-backoff", "kneser-ney"]

DEFAULT_FACTOR = 0.4
"""Stupid backoff's factor, from Brants et al. (2007)."""

# What the memory cap allows for.
_LEAST_MEMORY = 256 * 2**20
_INTERPRETER = 160 * 2**20  # Python, the libraries and a batch of text.
_BYTES_A_WORD = 300


def parse_size(size: int | str) -> int:
    """The bytes in a size such as `500M` or `1.5GiB`."""
    found = re.fullmatch(r"(\d{1,18}\.?\d*) *([KMGT]?)(I?B)?", str(size).strip().upper())
    if not found:
        raise BeamstarError(f"memory must be a size such as 500M or 4G, not {size!r}")
    return int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " "))


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(Checked):
    """`NgramModel.train` explains each."""

    order: int = 5
    smoothing: Smoothing = "stupid-backoff"
    tokenizer: TokenizerName = "words"
    lowercase: bool = False
    abbreviations: Collection[str] = ()
    factor: float | None = None
    prune: Sequence[int] = ()
    max_vocabulary: int | None = None
    memory: int | str = "2G"
    jobs: int | None = None

    def __post_init__(self) -> None:
        check_whole("order", self.order, 1, MAX_ORDER)
        check_choice("smoothing", self.smoothing, get_args(Smoothing))
        check_choice("tokenizer", self.tokenizer, TOKENIZERS)
        check_flag("lowercase", self.lowercase)
        check_many("abbreviations", self.abbreviations)
        if not isinstance(self.abbreviations, Collection) or not all(
            isinstance(word, str) for word in self.abbreviations
        ):
            raise BeamstarError('abbreviations must be a list of words, such as ["bzw.", "ca."]')
        if len(self.abbreviations) and self.tokenizer != "words":
            raise BeamstarError("abbreviations are for the words tokenizer, which splits sentences")
        if self.factor is not None:
            check_positive("factor", self.factor, 1)
            if self.smoothing != "stupid-backoff":
                raise BeamstarError(f"{self.smoothing} has no backoff factor; stupid-backoff has")
        if not isinstance(self.prune, Sequence) or len(self.prune) > self.order:
            raise BeamstarError(
                f"prune must be a list of at most {self.order} counts, one an order"
            )
        for threshold in self.prune:
            check_whole("a count to prune", threshold, 0)
        if list(self.prune) != sorted(self.prune):
            raise BeamstarError("the counts to prune must not fall as the order rises")
        if self.max_vocabulary is not None:
            check_whole("max_vocabulary", self.max_vocabulary, 1)
        if self.jobs is not None:
            check_whole("jobs", self.jobs, 1)
        if parse_size(self.memory) < _LEAST_MEMORY:
            raise BeamstarError(f"training needs at least 256M of memory, not {self.memory}")

    @property
    def log_factor(self) -> float:
        is_stupid = self.smoothing == "stupid-backoff"
        return math.log(self.factor or DEFAULT_FACTOR) if is_stupid else 0.0

    def threshold(self, length: int) -> int:
        """N-grams of this length that occur at most so often are left out."""
        return self.prune[min(length, len(self.prune)) - 1] if self.prune else 0

    def spare_memory(self, words: int = 0) -> int:
        """The bytes that are left for arrays beside a vocabulary of so many words."""
        return parse_size(self.memory) - _INTERPRETER - words * _BYTES_A_WORD

    def check_vocabulary(self, words: int) -> None:
        """Refuse a vocabulary that leaves too little memory: it alone cannot spill to disk."""
        if self.spare_memory(words) < self.spare_memory() // 4:
            raise BeamstarError(
                f"the text has over {words:,} distinct words, too many for {self.memory} of "
                "memory; allow more"
            )

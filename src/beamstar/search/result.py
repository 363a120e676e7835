"""What every search returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from beamstar.search.table import Extra

Token: TypeAlias = Any
"""The model's own kind of token: an id from the searches, a word from `recover`."""

Json: TypeAlias = Any
"""A value as `json.loads` gives it."""


@dataclass(frozen=True, kw_only=True)
class Hypothesis:
    """One sequence. Scores are natural logarithms."""

    tokens: tuple[Token, ...]
    """Words for `recover`; otherwise ids, with the end token and without the prompt."""
    text: str
    """The tokens as text, without the end token."""
    log_prob: float
    """The model's score of the whole sequence."""
    score: float
    """What the search maximised."""
    finished: bool = True
    """False if the length limit cut it before an end token."""
    shortened: bool = False
    """Whether a grammar closed it sooner than the model wanted, so that it fits the limit."""
    token_log_probs: tuple[float, ...] | None = None
    """One for each token, from the general searches."""
    extras: tuple["Extra", ...] | None = field(default=None, compare=False, repr=False)
    """What the model gave with each token, such as attention."""

    def to_dict(self) -> dict[str, Json]:
        """The fields, as `--json` prints them."""
        return {
            "text": self.text,
            "tokens": list(self.tokens),
            "log_prob": self.log_prob,
            "score": self.score,
            "finished": self.finished,
            **({"shortened": True} if self.shortened else {}),
            **({"token_log_probs": list(self.token_log_probs)} if self.token_log_probs else {}),
        }


@dataclass(frozen=True, kw_only=True)
class Result:
    """The outcome of the search for one input."""

    hypotheses: list[Hypothesis]
    """Best first; empty when nothing is feasible."""
    optimal: bool
    """True only when it is proved that no sequence scores higher than the first."""
    proved_ranks: int = 0
    """How many of the first hypotheses are proved to be the best of all, in order."""
    bound: float | None
    """A proved upper bound on the best score."""
    expanded: int
    """The prefixes that the model scored."""
    seconds: float
    """From the start of this input's search to its end."""
    stop_reason: str
    """Why the search ended, such as `proved`, `max_length` or `infeasible`."""
    reason: str | None = None
    """Why there are no hypotheses, as a sentence."""

    def __post_init__(self) -> None:
        # `optimal` is the proof of the first rank.
        ranks = max(self.proved_ranks, 1) if self.optimal else 0
        object.__setattr__(self, "proved_ranks", min(ranks, len(self.hypotheses)))

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()  # A pickle may have no `proved_ranks`.

    @property
    def text(self) -> str:
        """The text of the best hypothesis; empty when there is none."""
        return self.hypotheses[0].text if self.hypotheses else ""

    def to_dict(self) -> dict[str, Json]:
        """The fields, as `--json` prints them."""
        return {
            "hypotheses": [hypothesis.to_dict() for hypothesis in self.hypotheses],
            "optimal": self.optimal,
            "proved_ranks": self.proved_ranks,
            "bound": self.bound,
            "expanded": self.expanded,
            "seconds": self.seconds,
            "stop_reason": self.stop_reason,
            **({"reason": self.reason} if self.reason else {}),
        }

    def _repr_html_(self) -> str:
        """A table, for notebooks."""
        rows = "".join(
            f'<tr><td style="text-align:left;white-space:pre-wrap">{escape(found.text)}'
            f"{'' if found.finished else ' <i>(unfinished)</i>'}</td>"
            f"<td>{found.score:.4f}</td><td>{found.log_prob:.4f}</td></tr>"
            for found in self.hypotheses
        )
        bound = "" if self.bound is None else f"; nothing scores over {self.bound:.4f}"
        verdict = self.reason or ("Proved optimal" if self.optimal else f"Not proved{bound}")
        if self.optimal and len(self.hypotheses) > 1:
            verdict += f": the first {self.proved_ranks:,} of {len(self.hypotheses):,}"
        return (
            f'<table><caption style="caption-side:bottom">{escape(verdict)} '
            f"({self.expanded:,} prefixes expanded in {self.seconds:.2f} s)</caption>"
            '<tr><th style="text-align:left">Text</th><th>Score</th><th>Log-probability</th></tr>'
            f"{rows}</table>"
        )


def count_proved(hypotheses: Iterable[Hypothesis], unlisted: float) -> int:
    """The `proved_ranks` of a sorted list, if no other sequence scores over `unlisted`."""
    return len(
        list(takewhile(lambda found: found.finished and found.score >= unlisted, hypotheses))
    )

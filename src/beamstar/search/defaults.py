"""The options that a Scorer may choose for its own searches."""

from typing import Literal, NamedTuple, TypeAlias

Stop: TypeAlias = Literal["auto", "reply", "safe", "transformers", "first"]


class SearchDefaults(NamedTuple):
    """The options that a search takes from its Scorer, where it is not given them."""

    beam_width: int = 4
    alpha: float = 0.7
    stop: Stop = "auto"


USUAL_DEFAULTS = SearchDefaults()

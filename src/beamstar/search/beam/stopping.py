"""When a beam stops looking further.

With `alpha` above 0, a prefix that goes on with sure tokens dilutes what it has paid so far. A
neural model is sure of a loop, so far past the natural end the loop scores best:

    "Das Kabinett hat den Bericht veröffentlicht. $"                    -1.05   finished
    "Das Kabinett hat den Bericht veröffentlicht. &#160;"               -1.62
    "Das Kabinett hat den Bericht veröffentlicht. &#160; ... &#160;"    -0.98   nine times

`safe` follows it there. `auto` stops where transformers does, or sooner where `safe` can, and drops
a prefix that loops while it is behind the n-best list.
"""

from beamstar.search.problem import SearchNode

PATIENCE = 2000
"""`safe` gives up once every prefix has been behind a full n-best list for this many steps."""
UNLIMITED, LONGEST = 1_000_000, 10_000
"""A `max_length` over the first stands for no limit. The beam then gives up at the second."""

# A loop is a run of up to _LONGEST_PERIOD tokens that comes twice, with at least _LEAST_REPEATED
# tokens repeated. News text has almost none: "New York, New York" repeats 2.
_LONGEST_PERIOD, _LEAST_REPEATED = 48, 8


def loops(node: SearchNode) -> bool:
    """Whether a prefix ends in a loop."""
    tail: list[int] = []  # last token first
    while node.parent and len(tail) < 2 * _LONGEST_PERIOD:
        tail.append(node.token)
        node = node.parent
    for period in range(1, len(tail) // 2 + 1):
        repeated = max(period, _LEAST_REPEATED)
        if tail[period] == tail[0] and tail[period : period + repeated] == tail[:repeated]:
            return period + repeated <= len(tail)
    return False

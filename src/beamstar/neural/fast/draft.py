"""A quick, approximate copy of a loaded model, for searches that rescore their best results."""

from collections.abc import Sequence

import numpy as np

from beamstar.neural.fast.engine import FastEngine
from beamstar.neural.fast.positions import Float32s
from beamstar.neural.prefix_tree import PrefixNode


class Draft:
    """The same model in int8, which scores only `tokens`.

    It normalises over those and the first `common` ids. The int8 weights are made once for each
    model. A draft has its own keys and values, so it may run beside others on another thread, and
    must be given prefixes that no other engine has run.
    """

    def __init__(self, engine: FastEngine, tokens: Sequence[int], common: int, states: int) -> None:
        """Expect about so many `states` to be alive at once."""
        outputs = np.union1d(np.arange(common), tokens)
        self._engine, self._columns = engine.in_int8(outputs), outputs.searchsorted(tokens)
        slots = self._engine.slots  # Sized once: a pool that grows is copied each time.
        slots.free += reversed(slots.take(states))

    def log_probs(self, prefixes: Sequence[PrefixNode]) -> Float32s:
        """[prefixes, tokens]"""
        table = self._engine.run(prefixes)
        return table.values.take(self._columns, axis=1) - table.shift[:, None].astype(np.float32)

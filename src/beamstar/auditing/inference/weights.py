"""Turning TF-IDF weights back into counts."""

from collections.abc import Mapping, Sequence

import numpy as np

from beamstar.auditing.index import quote
from beamstar.errors import BeamstarError

_TOLERANCE = 2e-3
_MOST_OF_THE_RAREST = 20


def to_counts(
    terms: Sequence[str], weights: Sequence[float], idf: Mapping[str, float]
) -> list[int]:
    """The smallest whole counts that give these weights, with plain or sublinear tf and any norm.

    A norm hides a factor that all of a document's counts share, so "no no" comes back as "no".
    """
    for term in terms:
        if not idf.get(term, 0) > 0:
            raise BeamstarError(f"{quote(term)} has no idf above 0")
    if not terms:
        return []
    frequencies = np.array(weights) / [idf[term] for term in terms]
    # The rarest term's count sets the scale. Without a norm, its frequency is that count.
    relative, unscaled = frequencies / frequencies.min(), float(frequencies.min())
    is_unscaled = unscaled >= 1 - _TOLERANCE and abs(unscaled - round(unscaled)) < _TOLERANCE
    for rarest in [unscaled] * is_unscaled + list(range(1, _MOST_OF_THE_RAREST + 1)):
        sublinear = np.exp(np.minimum(relative * (1 + np.log(rarest)) - 1, 30))
        for counts in (relative * rarest, sublinear):
            whole = np.rint(counts)
            if (np.abs(counts - whole) < np.minimum(_TOLERANCE * whole, 0.1)).all():
                return list(map(int, whole))
    raise BeamstarError("its weights are not whole counts times the idf")

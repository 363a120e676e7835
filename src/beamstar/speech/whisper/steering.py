"""Whisper or a transducer with the user's boosts and language model."""

from beamstar.ngram.model import NgramModel
from beamstar.search.scorer import Scorer
from beamstar.speech.fusion import fused
from beamstar.speech.options import WHISPER_DEFAULTS, RecognizerDefaults, TranscribeOptions
from beamstar.steering.boost import Boosted

# The default weight of a boost falls as this power of a list's length, from that length on.
_LONG_LIST, _LONG_LIST_POWER = 100, 0.18


def steered(
    model: Scorer,
    lm: NgramModel | None,
    options: TranscribeOptions,
    defaults: RecognizerDefaults = WHISPER_DEFAULTS,
    boosted: type[Boosted] = Boosted,
) -> Scorer:
    """The model itself, if there is nothing to steer it by."""
    scorer: Scorer = model
    weight = defaults.lm_weight if options.lm_weight is None else options.lm_weight
    if lm is not None and weight:
        scorer = fused(model, lm, weight)
    if phrases := options.boost_weights(1):
        share = min(1, _LONG_LIST / len(phrases)) ** _LONG_LIST_POWER
        if weights := options.boost_weights(share * defaults.boost_weight):
            scorer = boosted(scorer, weights, {})
    return scorer

"""From what a user gives as `neural` to a Scorer that can write text."""

import os

from beamstar.errors import BeamstarError
from beamstar.models import load_model
from beamstar.neural.names import is_ngram
from beamstar.recovery.options import NeuralSource
from beamstar.search.scorer import Scorer


def load_causal(name: NeuralSource, threads: int | None) -> Scorer:
    """The Scorer of a model that continues a text."""
    is_named = isinstance(name, str | os.PathLike) and not is_ngram(os.fspath(name))
    if isinstance(name, Scorer):
        scorer = name
    else:
        scorer = load_model(name, threads=threads) if is_named else load_model(name)
    if not scorer.text_tokenizer.has_vocabulary:
        raise BeamstarError("neural recovery needs a model whose tokens have text: a vocabulary")
    if not scorer.continues_input:
        raise BeamstarError("neural recovery needs a causal model, not an encoder-decoder")
    return scorer

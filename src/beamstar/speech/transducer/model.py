"""What `load_model` gives for Parakeet: a transducer, which is a Scorer, or a CTC model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from beamstar.neural.text.tokenizer import HuggingFaceTokenizer
from beamstar.search.scorer import Input, Limits, Scorer, State
from beamstar.search.tokenizer import Tokenizer
from beamstar.speech.audio import Samples, blocks_of
from beamstar.speech.ctc.frame_model import FrameModel
from beamstar.speech.transducer.network import AudioEncoder, TransducerNetwork
from beamstar.speech.transducer.prefixes import (
    Lattice,
    PrefixHistory,
    TransducerPrefix,
    extend,
    score,
)

_SUREST = -1e-20
"""The highest log-probability. Boosts take 0 for the mark of a repetition, which gains nothing."""


class Transducer(Scorer):
    """An RNN-T or TDT model, whose next token has its probability summed over all alignments.

    An input is a short recording: a file, or samples at 16 kHz. The blank is the end token.
    """

    # A `Lattice` is an input too, and so is the root of one that has been searched. The latter
    # gives upper bounds in place of probabilities, so that a proof passes through the same boosts.

    continues_input = False
    languages: frozenset[str] = frozenset()
    """The codes of those that its model card lists, if it has one."""

    def __init__(
        self, encoder: AudioEncoder, network: TransducerNetwork, tokenizer: Tokenizer
    ) -> None:
        self.encoder, self.network, self.text_tokenizer = encoder, network, tokenizer
        self.end_ids = (network.blank,)

    def start(self, inputs: Sequence[Input]) -> list[State]:
        return [
            input if isinstance(input, PrefixHistory) else self._start(input) for input in inputs
        ]

    def log_probs(self, states: Sequence[TransducerPrefix | PrefixHistory]) -> NDArray[np.floating]:
        score(self.network, [state for state in states if isinstance(state, TransducerPrefix)])
        rows = [
            s.node.next_probs if isinstance(s, TransducerPrefix) else s.highest_probs()
            for s in states
        ]
        with np.errstate(divide="ignore"):
            return np.minimum(np.log(np.array(rows)), _SUREST)

    def advance(
        self, states: Sequence[TransducerPrefix | PrefixHistory], tokens: Sequence[int]
    ) -> list[State]:
        score(self.network, [state for state in states if isinstance(state, TransducerPrefix)])
        return [
            extend(self.network, state, token)
            if isinstance(state, TransducerPrefix)
            else state.children[token]
            for state, token in zip(states, map(int, tokens), strict=True)
        ]

    def limits(self, state: TransducerPrefix) -> Limits:
        return Limits(max_length=self.max_length(state.lattice))

    def max_length(self, lattice: Lattice) -> int:
        """The most tokens that a text may have, with its end."""
        return self.network.max_symbols * len(lattice.frames) + 1

    def _start(self, input: Input) -> TransducerPrefix:
        if not isinstance(input, Lattice):
            samples = np.concatenate([np.empty(0, np.float32), *blocks_of(input)])
            input = Lattice(self.encoder([samples])[0])
        return TransducerPrefix(
            input, input.root, self.network.blank, self.network.no_prediction, {0: 1.0}
        )


class ParakeetCtc(FrameModel):
    """Parakeet with a CTC head."""

    def __init__(self, encoder: AudioEncoder, tokenizer: HuggingFaceTokenizer, blank: int) -> None:
        self._encoder, tokens = encoder, list(range(tokenizer.vocab_size))
        names = tokenizer.pretrained.convert_ids_to_tokens(tokens)
        self.labels = [name or f"<unused{token}>" for token, name in enumerate(names)]
        self.labels[blank] = "<pad>"
        self._silent = [token for token in tokens if token != blank and not tokenizer.pieces[token]]

    def frame_log_probs(self, samples: Samples) -> NDArray[np.float32]:
        [logits] = self._encoder([samples])
        logits[:, self._silent] = -np.inf
        return log_softmax(logits, axis=1)

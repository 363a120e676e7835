"""What every CTC speech model gives, on any engine."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.search.scorer import Input, Scorer, State


class FrameModel(Scorer):
    """What `load_model` gives for a CTC model: one for `transcribe`, which no search takes."""

    labels: list[str]
    """The label of each column of `frame_log_probs`, for `beamstar.ctc`."""

    @abstractmethod
    def frame_log_probs(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """[frames, labels] for samples at 16 kHz. Special tokens, such as `<s>`, get -inf."""

    def start(self, inputs: Sequence[Input]) -> NoReturn:
        raise BeamstarError(
            "this is a CTC model, which does not predict a next token: use beamstar transcribe, or "
            "give its frames to beamstar.ctc"
        )

    def log_probs(self, states: Sequence[State]) -> NoReturn:
        self.start(states)

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> NoReturn:
        self.start(states)

"""Runs a model's encoder once for each input, and hands the result to its decoder."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput
from transformers.utils import ModelOutput

from beamstar.errors import BeamstarError
from beamstar.neural.prefix_tree import Content, SharedInput

_ENCODED_AT_ONCE = 4  # On a CPU, padding costs more than a larger batch saves.


class TorchEncoder:
    def __init__(self, model: PreTrainedModel) -> None:
        self.model = model
        self.reads_text = model.main_input_name == "input_ids"
        self._output_class: type[ModelOutput] = BaseModelOutput
        if self.reads_text:
            output = model.get_encoder()(input_ids=self._tensor([[0]]), return_dict=True)
            self._output_class, example = type(output), output[0]  # Switch's has more fields.
        else:
            width = model.get_encoder().config.hidden_size
            example = torch.zeros((1, 1, width), dtype=model.dtype, device=model.device)
        self.example: torch.Tensor = example
        """An output for one position of one input."""

    def encode(self, sources: Sequence[SharedInput]) -> dict[SharedInput, torch.Tensor]:
        """Each input's hidden states, [positions, width]."""
        encoded = {}
        batches: dict[object, list[tuple[SharedInput, Content]]] = defaultdict(list)
        for source in sources:
            if source.encoder_output is not None:
                encoded[source] = torch.as_tensor(source.encoder_output).to(self.example)
            elif source.content is not None:  # Texts can be padded, and features cannot.
                shape = None if self.reads_text else np.shape(source.content)
                batches[shape].append((source, source.content))
        for batch in batches.values():
            step = _ENCODED_AT_ONCE if self.model.device.type == "cpu" else len(batch)
            for first in range(0, len(batch), step):  # They come sorted by length.
                some, contents = zip(*batch[first : first + step], strict=True)
                run = self._encode_texts if self.reads_text else self._encode_features
                encoded.update(zip(some, run(contents), strict=True))
        return encoded

    def as_output(self, hidden: torch.Tensor) -> ModelOutput:
        """What the model's `encoder_outputs` takes."""
        return self._output_class(last_hidden_state=hidden)

    def _encode_texts(self, texts: Sequence[Content]) -> list[torch.Tensor]:
        rows = [self._tensor(tokens) for tokens in texts]
        hidden = self.model.get_encoder()(
            input_ids=pad_sequence(rows, batch_first=True),
            attention_mask=pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
        )[0]
        return [states[: len(row)] for states, row in zip(hidden, rows, strict=True)]

    def _encode_features(self, arrays: Sequence[Content]) -> list[torch.Tensor]:
        features = torch.as_tensor(np.array(arrays)).to(self.example)
        try:
            return list(self.model.get_encoder()(features)[0])
        except ValueError as error:  # how transformers refuses a size or a number of channels
            raise BeamstarError(f"the model cannot read the input: {error}") from None

    def _tensor(self, tokens: object) -> torch.Tensor:
        return torch.as_tensor(tokens, dtype=torch.int64, device=self.model.device)

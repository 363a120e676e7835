"""A CTC speech model, such as wav2vec2, on torch. It scores every frame at once."""

from functools import cached_property
from types import SimpleNamespace
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from beamstar.errors import BeamstarError
from beamstar.neural.settings import Settings
from beamstar.neural.torch.repository import Repository, checked_device, reading
from beamstar.speech.ctc.folders import folder_beside
from beamstar.speech.ctc.frame_model import FrameModel
from beamstar.speech.ctc.pyctcdecode import BeamSearchDecoderCTC

SAMPLE_RATE = 16_000


class CtcModel(FrameModel):
    """A CTC model that transformers runs."""

    def __init__(self, model: PreTrainedModel, processor: object, name: str | None = None) -> None:
        self._model, self._processor, self._name = model.eval(), processor, name
        self._features, tokenizer = (
            getattr(processor, name, None) for name in ("feature_extractor", "tokenizer")
        )
        if self._features is None or tokenizer is None:
            raise BeamstarError("a loaded CTC model needs its processor: pass it as tokenizer=")
        if (rate := self._features.sampling_rate) != SAMPLE_RATE:
            raise BeamstarError(f"the model takes {rate:,} samples a second, not {SAMPLE_RATE:,}")
        names = {id: label for label, id in tokenizer.get_vocab().items()}
        names[model.config.pad_token_id] = "<pad>"
        names[getattr(tokenizer, "word_delimiter_token_id", None)] = "|"
        self.labels = [names.get(id, f"<unused{id}>") for id in range(model.config.vocab_size)]
        self._silent = [
            id
            for id, label in enumerate(self.labels)
            if label != "<pad>" and len(label) > 2 and label[0] + label[-1] in ("<>", "[]")
        ]

    @cached_property
    def saved_decoder(self) -> BeamSearchDecoderCTC | None:
        """The decoder with a language model that came with it, if one did."""
        if isinstance(given := getattr(self._processor, "decoder", None), BeamSearchDecoderCTC):
            return given
        folder = None if self._name is None else folder_beside(self._name)
        return None if folder is None else BeamSearchDecoderCTC.load_from_dir(folder)

    def frame_log_probs(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        assert self._features is not None
        samples = np.pad(samples, (0, max(0, SAMPLE_RATE // 10 - len(samples))))
        inputs = self._features(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        with torch.inference_mode():
            logits = (
                self._model(**inputs.to(self._model.device, self._model.dtype)).logits[0].float()
            )
            logits[:, self._silent] = -torch.inf
            return logits.log_softmax(-1).cpu().numpy()


def load_ctc(name: object, settings: Settings) -> CtcModel:
    """`name` is `hf:NAME`, a folder, or a loaded model with its processor in `settings`."""
    followed = {"device", "tokenizer", "engine", "threads", "bfloat16"}
    if unused := set(settings.changed()) - followed:
        raise BeamstarError(f"{', '.join(sorted(unused))}: not for CTC models, which run on torch")
    model: object = name
    processor: object = settings.tokenizer
    if isinstance(name, str):
        repository = Repository.named(name)
        with reading(name):
            model = repository.load_weights("AutoModelForCTC")
            # In two parts, since a whole processor may bring a decoder that needs pyctcdecode.
            processor = processor or SimpleNamespace(
                feature_extractor=repository.load("AutoFeatureExtractor"),
                tokenizer=repository.load("AutoTokenizer"),
            )
    if settings.device is not None:
        cast(torch.nn.Module, model).to(checked_device(settings.device))
    return CtcModel(
        cast(PreTrainedModel, model), processor, name if isinstance(name, str) else None
    )

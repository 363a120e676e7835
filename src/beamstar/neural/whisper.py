"""Whisper: an input is the log-mel features of up to 30 seconds of audio."""

from typing import Any

import numpy as np
import torch

from beamstar.errors import BeamstarError
from beamstar.neural.prefix_tree import PrefixNode, SharedInput
from beamstar.neural.scorer import Engine, NeuralScorer, chain
from beamstar.neural.settings import Settings


class WhisperScorer(NeuralScorer):
    """The prompt names the language and the task, and asks for no timestamps."""

    honoured = (
        *("forced_decoder_ids", "is_multilingual", "lang_to_id", "language", "task", "task_to_id"),
        "no_timestamps_token_id",
        # These matter only with timestamps or long audio:
        *("alignment_heads", "max_initial_timestamp_index", "prev_sot_token_id"),
    )

    def __init__(self, model: Any, tokenizer: Any, engine: Engine, settings: Settings) -> None:
        super().__init__(model, tokenizer, engine)
        config = self.rules.config
        self._shape = (model.config.num_mel_bins, 2 * model.config.max_source_positions)
        self._languages: dict[str, int] = getattr(config, "lang_to_id", None) or {}
        tasks = getattr(config, "task_to_id", None) or {}
        forced = dict(getattr(config, "forced_decoder_ids", None) or ())
        language = settings.language or getattr(config, "language", None)
        task = settings.task or getattr(config, "task", None)
        if (language or task) and not self._languages:
            raise BeamstarError("this Whisper model knows only English: set no language or task")
        self._language = self._language_id(language) if language else forced.get(1)
        self._rest = [tasks[task] if task else forced.get(2, tasks["transcribe"])] if tasks else []
        if (no_timestamps := getattr(config, "no_timestamps_token_id", None)) is not None:
            self._rest.append(no_timestamps)

    def size(self, input: Any) -> int:
        return 0

    def _language_id(self, language: str) -> int:
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

        code = language.lower().strip("<|>")
        name = f"<|{TO_LANGUAGE_CODE.get(code, code)}|>"
        if name not in self._languages:
            raise BeamstarError(f"this Whisper model does not know the language {language!r}")
        return self._languages[name]

    def _start(self, input: Any) -> PrefixNode:
        features = torch.as_tensor(input).squeeze(0) if hasattr(input, "shape") else None
        if features is None or features.shape != self._shape:
            given = type(input).__name__ if features is None else tuple(features.shape)
            raise BeamstarError(
                f"Whisper reads audio features of shape {self._shape}, not {given}: "
                "make them in Python with the model's processor"
            )
        source = SharedInput(features, 1 + bool(self._languages) + len(self._rest))
        start = chain(source, [self.rules.config.decoder_start_token_id])
        if not self._languages:
            return chain(source, self._rest, start)
        language = self._language
        if language is None:
            choices = list(self._languages.values())
            with self._lock:
                language = choices[np.argmax(self.engine.run([start]).pick(0, choices))]
        return chain(source, [language, *self._rest], start)

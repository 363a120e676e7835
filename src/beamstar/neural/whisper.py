"""Whisper: an input is the log-mel features of up to 30 seconds of audio."""

from typing import TypedDict, cast

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.prefix_tree import PrefixNode, SharedInput
from beamstar.neural.scorer import Engine, NeuralScorer, chain
from beamstar.neural.settings import Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer


class _PromptSettings(TypedDict, total=False):
    """The keys of Whisper's generation config from which its prompt is made."""

    forced_decoder_ids: list[tuple[int, int | None]] | None
    lang_to_id: dict[str, int] | None
    language: str | None
    no_timestamps_token_id: int | None
    task: str | None
    task_to_id: dict[str, int] | None


class WhisperScorer(NeuralScorer):
    """The prompt names the language and the task, and asks for no timestamps."""

    also_honoured = (
        *_PromptSettings.__annotations__,
        "is_multilingual",
        # These matter only with timestamps or long audio:
        *("alignment_heads", "max_initial_timestamp_index", "prev_sot_token_id"),
    )

    def __init__(
        self,
        info: ModelInfo,
        tokenizer: PretrainedTokenizer | None,
        engine: Engine,
        settings: Settings,
    ) -> None:
        super().__init__(info, tokenizer, engine)
        config = cast(_PromptSettings, info.generation_config)
        frames = 2 * (info.whole_number("max_source_positions") or 0)
        self._shape = (info.whole_number("num_mel_bins"), frames)
        self._languages = config.get("lang_to_id") or {}
        tasks = config.get("task_to_id") or {}
        forced = dict(config.get("forced_decoder_ids") or ())
        language = settings.language or config.get("language")
        task = settings.task or config.get("task")
        if (language or task) and not self._languages:
            raise BeamstarError("this Whisper model knows only English: set no language or task")
        self._language = self._language_id(language) if language else forced.get(1)
        self._rest = []
        if tasks:
            self._rest.append(tasks[task] if task else forced.get(2) or tasks["transcribe"])
        if (no_timestamps := config.get("no_timestamps_token_id")) is not None:
            self._rest.append(no_timestamps)

    def size(self, input: object) -> int:
        return 0

    def _language_id(self, language: str) -> int:
        code = language.lower().strip("<|>")
        if f"<|{code}|>" not in self._languages:  # It may be a name, such as "german".
            from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

            code = TO_LANGUAGE_CODE.get(code, code)
        if f"<|{code}|>" not in self._languages:
            raise BeamstarError(f"this Whisper model does not know the language {language!r}")
        return self._languages[f"<|{code}|>"]

    def _start(self, input: object) -> PrefixNode:
        if hasattr(input, "detach"):  # a tensor, in any precision and on any device
            input = input.detach().float().cpu().numpy()
        features = np.asarray(input, np.float32) if hasattr(input, "shape") else None
        if features is None or features.shape not in (self._shape, (1, *self._shape)):
            given = type(input).__name__ if features is None else features.shape
            raise BeamstarError(
                f"Whisper reads audio features of shape {self._shape}, not {given}: "
                "make them in Python with the model's processor"
            )
        prompt_length = 1 + bool(self._languages) + len(self._rest)
        source = SharedInput(features.reshape(features.shape[-2:]), prompt_length)
        start = chain(source, [self._decoder_start()])
        if not self._languages:
            return chain(source, self._rest, start)
        language = self._language
        if language is None:
            choices = list(self._languages.values())
            with self._lock:
                language = choices[np.argmax(self.engine.run([start]).pick(0, choices))]
        return chain(source, [language, *self._rest], start)

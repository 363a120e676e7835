"""Whisper: an input is the log-mel features of up to 30 seconds of audio."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TypedDict, cast

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.neural.features import FeatureScorer
from beamstar.neural.inputs import split_batch, to_numpy
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.prefix_tree import PrefixNode, SharedInput
from beamstar.neural.scorer import Engine, chain
from beamstar.neural.settings import Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer
from beamstar.search.tokenizer import AFTER_WORD


class _PromptSettings(TypedDict, total=False):
    """The keys of Whisper's generation config from which its prompt is made."""

    forced_decoder_ids: list[tuple[int, int | None]] | None
    lang_to_id: dict[str, int] | None
    language: str | None
    no_timestamps_token_id: int | None
    task: str | None
    task_to_id: dict[str, int] | None


class WhisperScorer(FeatureScorer):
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
        super().__init__(info, tokenizer, engine, settings)
        config = cast(_PromptSettings, info.generation_config)
        frames = 2 * (info.whole_number("max_source_positions") or 0)
        self._shape = (info.whole_number("num_mel_bins") or 0, frames)
        self._languages = config.get("lang_to_id") or {}
        self._prompt = self._prompt_for(
            config, settings.language or config.get("language"), settings.task or config.get("task")
        )

    def preceding_text(self, input: object) -> str:
        return AFTER_WORD  # Whisper writes a space before its first word too.

    def _split(self, batch: Mapping[str, object]) -> list[NDArray[np.generic]]:
        return split_batch(batch, "input_features", 2, masked=False)  # It reads its padding.

    def _prompt_for(
        self, config: _PromptSettings, language: str | None, task: str | None
    ) -> list[int | None]:
        """`generate`'s prompt after the start token. None is the language, to be detected."""
        tasks = config.get("task_to_id") or {}
        prompt: list[int | None]
        if language or task:
            if not self._languages or not tasks:
                raise BeamstarError(
                    "this Whisper model's generation config names no languages, as one that knows "
                    "only English does not: set no language or task"
                )
            prompt = [
                self._language_id(language) if language else None,
                tasks[task or "transcribe"],
            ]
        else:
            older = cast(_PromptSettings, self.info.config).get("forced_decoder_ids")
            forced = config.get("forced_decoder_ids") or older or []
            if [place for place, _ in forced] != list(range(1, len(forced) + 1)):
                raise BeamstarError(f"forced_decoder_ids must fill places 1, 2, ..., not {forced}")
            first, *rest = [token for _, token in forced] or [None]
            prompt = [first] if first is not None or self._languages else []
            prompt += [token for token in rest if token is not None]
        no_timestamps = config.get("no_timestamps_token_id")
        if no_timestamps is not None and prompt[-1:] != [no_timestamps]:
            prompt.append(no_timestamps)
        return prompt

    def _language_id(self, language: str) -> int:
        code = language.lower().strip("<|>")
        if f"<|{code}|>" not in self._languages and find_spec("transformers"):  # It may be a name.
            from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

            code = TO_LANGUAGE_CODE.get(code, code)
        if f"<|{code}|>" not in self._languages:
            raise BeamstarError(
                f"this Whisper model does not know the language {language!r}; codes look like 'de'"
            )
        return self._languages[f"<|{code}|>"]

    def _features(self, input: object) -> NDArray[np.float32]:
        if isinstance(input, Mapping) and len(rows := self._split(input)) == 1:
            input = rows[0]
        features = to_numpy(input)
        if features.shape not in (self._shape, (1, *self._shape)):
            given = features.shape or type(input).__name__
            raise BeamstarError(
                f"Whisper reads audio features of shape {self._shape}, not {given}: "
                "make them in Python with the model's processor"
            )
        return features.reshape(features.shape[-2:]).astype(np.float32, copy=False)

    def _start(self, input: object) -> PrefixNode:
        source = SharedInput(self._features(input), 1 + len(self._prompt))
        start = chain(source, [self._decoder_start()])
        prompt = [self._detect_language(start) if t is None else t for t in self._prompt]
        return chain(source, prompt, start)

    def _detect_language(self, start: PrefixNode) -> int:
        choices = list(self._languages.values())
        with self._lock:
            return choices[np.argmax(self.engine.run([start]).pick(0, choices))]

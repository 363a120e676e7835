"""Whisper: an input is the log-mel features of up to 30 seconds of audio."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import NamedTuple, TypedDict, cast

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
from beamstar.search.table import Table
from beamstar.search.tokenizer import AFTER_WORD


class _PromptSettings(TypedDict, total=False):
    """The keys of Whisper's generation config from which its prompt is made."""

    forced_decoder_ids: list[tuple[int, int | None]] | None
    lang_to_id: dict[str, int] | None
    language: str | None
    no_timestamps_token_id: int | None
    task: str | None
    task_to_id: dict[str, int] | None


class Listening(NamedTuple):
    """Audio that the encoder has read, and what the decoder's first step says of it."""

    start: PrefixNode
    language: str | None
    no_speech: float  # The probability that it holds no speech.


class WhisperScorer(FeatureScorer):
    """The prompt names the language and the task, and asks for no timestamps.

    For other prompts, `listen` to the audio and search from what `prompt` gives.
    """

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
        self.feature_shape = (info.whole_number("num_mel_bins") or 0, frames)
        self._languages = config.get("lang_to_id") or {}
        self._no_timestamps = config.get("no_timestamps_token_id")
        self.first_timestamp_id = (self._no_timestamps or self.vocab_size) + 1
        self.has_timestamps = self.first_timestamp_id + frames // 2 <= self.vocab_size
        self._prompt = self._prompt_for(
            config, settings.language or config.get("language"), settings.task or config.get("task")
        )

    def preceding_text(self, input: object) -> str:
        return AFTER_WORD  # Whisper writes a space before its first word too.

    def language_code(self, language: str) -> str:
        """The code of a language that the model knows, from its code or its name."""
        if self._languages:
            return self._code_of(self._language_id(language))
        if language.lower() not in ("en", "english"):
            raise BeamstarError(f"this Whisper model knows only English, not {language!r}")
        return "en"

    def listen(self, features: NDArray[np.float32], language: str | None = None) -> Listening:
        """Run the encoder. The language is the one given, or the model's setting, or detected."""
        start = chain(SharedInput(self._features(features), 1), [self._decoder_start()])
        table, choices = self.raw_table([start]), list(self._languages.values())
        if not choices:
            language = "en"
        elif language is None:
            detected = choices[table.pick(0, choices).argmax()]
            language = self._code_of(self._prompt[0] if self._prompt[0] in choices else detected)
        if self._no_timestamps is None:
            return Listening(start, language, 0.0)
        return Listening(
            start, language, float(np.exp(table.pick(0, [self._no_timestamps - 1])[0]))
        )

    def prompt(
        self, listening: Listening, previous: Sequence[int], timestamps: bool = False
    ) -> PrefixNode:
        """An input for a search. `previous` is text that the audio is taken to follow."""
        tokens = [token for token in self._prompt if token is not None]
        if self._languages:
            task = [token for token in tokens if token not in self._languages.values()]
            tokens = [self._languages[f"<|{listening.language}|>"], *task]
        prefix, source = listening.start, listening.start.source
        if previous and self._no_timestamps is not None:  # `<|startofprev|>`, and half the context.
            kept = previous[1 - (self.context or 448) // 2 :]
            prefix = chain(source, [self._no_timestamps - 2, *kept, prefix.token])
        prefix = chain(source, tokens[: -1 if timestamps else None], prefix)
        source.prompt_length = prefix.length
        return prefix

    def raw_table(self, prefixes: Sequence[PrefixNode]) -> Table:
        """The model's own scores, with no token suppressed."""
        return self.engine.run(prefixes)

    def _code_of(self, token: int | None) -> str:
        return next(name for name, id in self._languages.items() if id == token).strip("<|>")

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
        if features.shape not in (self.feature_shape, (1, *self.feature_shape)):
            given = features.shape or type(input).__name__
            raise BeamstarError(
                f"Whisper reads audio features of shape {self.feature_shape}, not {given}: "
                "make them in Python with the model's processor"
            )
        return features.reshape(features.shape[-2:]).astype(np.float32, copy=False)

    def _start(self, input: object) -> PrefixNode:
        if isinstance(input, PrefixNode):
            return input
        source = SharedInput(self._features(input), 1 + len(self._prompt))
        start = chain(source, [self._decoder_start()])
        prompt = [self._detect_language(start) if t is None else t for t in self._prompt]
        return chain(source, prompt, start)

    def _detect_language(self, start: PrefixNode) -> int:
        choices = list(self._languages.values())
        return choices[self.raw_table([start]).pick(0, choices).argmax()]

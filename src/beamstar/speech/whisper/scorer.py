"""Whisper: an input is the log-mel features of up to 30 seconds of audio."""

from collections.abc import Mapping, Sequence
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
from beamstar.search.table import Table
from beamstar.search.tokenizer import AFTER_WORD
from beamstar.speech.whisper.languages import LANGUAGES, code_of

_MULTILINGUAL_VOCABULARY = 51_865  # The English models have one token fewer.


class _WhisperSettings(TypedDict, total=False):
    """The keys of the generation config that only Whisper has."""

    alignment_heads: list[tuple[int, int]] | None
    forced_decoder_ids: list[tuple[int, int | None]] | None
    lang_to_id: dict[str, int] | None
    language: str | None
    no_timestamps_token_id: int | None
    task: str | None
    task_to_id: dict[str, int] | None


class WhisperScorer(FeatureScorer):
    """The prompt names the language and the task, and asks for no timestamps.

    For other prompts, search from what `prompt` gives.

    Attributes:
        language_ids: The token of each language's code. It is empty for an English model.
        language: The language that the model is set to, if any.
        task: The task that it is set to.
        alignment_heads: The layers and heads whose attention follows the audio.
    """

    also_honoured = (
        *_WhisperSettings.__annotations__,
        "is_multilingual",
        *("max_initial_timestamp_index", "prev_sot_token_id"),  # These are for timestamps.
    )

    def __init__(
        self,
        info: ModelInfo,
        tokenizer: PretrainedTokenizer | None,
        engine: Engine,
        settings: Settings,
    ) -> None:
        super().__init__(info, tokenizer, engine, settings)
        config = cast(_WhisperSettings, info.generation_config)
        self._bfloat16 = settings.bfloat16
        frames = 2 * (info.whole_number("max_source_positions") or 0)
        self.feature_shape = (info.whole_number("num_mel_bins") or 0, frames)
        # Many fine-tunes come with no generation config, but their tokenizer has the same names.
        special = self._speller.special_tokens if tokenizer else {}
        names = {name.strip("<|>"): token for name, token in special.items()}
        listed = {code_of(name): token for name, token in (config.get("lang_to_id") or {}).items()}
        named = LANGUAGES & names.keys() if self.vocab_size >= _MULTILINGUAL_VOCABULARY else ()
        self.language_ids = listed or {code: names[code] for code in sorted(named)}
        self._tasks = config.get("task_to_id") or names
        self._no_timestamps = config.get("no_timestamps_token_id") or names.get("notimestamps")
        layers, heads = (
            info.whole_number(f"decoder_{n}") or 0 for n in ("layers", "attention_heads")
        )
        every = [(layer, head) for layer in range(layers) for head in range(heads)]
        stated = [head for head in map(tuple, config.get("alignment_heads") or ()) if head in every]
        self.alignment_heads = cast(list[tuple[int, int]], stated) or every[layers // 2 * heads :]
        language = settings.language or config.get("language")
        self._prompt = self._prompt_for(config, language, settings.task or config.get("task"))
        forced = next((c for c, token in self.language_ids.items() if token in self._prompt), None)
        # The config.json of OpenAI's models forces English, and fine-tunes inherit that.
        self.language = None if forced == "en" and not (language or listed) else forced
        self.task = (
            "translate" if self._tasks.get("translate", -1) in self._prompt else "transcribe"
        )

    def preceding_text(self, input: object) -> str:
        return AFTER_WORD  # Whisper writes a space before its first word too.

    def language_code(self, language: str) -> str:
        """The code of a language that the model knows, from its code or its name."""
        if (code := code_of(language)) in (self.language_ids or ["en"]):
            return code
        if not self.language_ids:
            raise BeamstarError(f"this Whisper model knows only English, not {language!r}")
        raise BeamstarError(
            f"this Whisper model does not know the language {language!r}; codes look like 'de'"
        )

    def encode(self, features: Sequence[NDArray[np.float32]]) -> list[SharedInput]:
        """Run the encoder on each input, in bfloat16 where the settings and the processor allow."""
        sources = [SharedInput(self._features(each), 1, self._bfloat16) for each in features]
        self.raw_table([chain(source, [self._decoder_start()]) for source in sources])
        return sources

    def identify(
        self, source: SharedInput, parts: Sequence[NDArray[np.int64]]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The decoder's first step, if it attends only to one part of the encoder's output.

        Returns each part's log-probabilities of the languages, and its probability of no speech.
        """
        assert source.path is not None
        starts = []
        for positions in parts:
            view = SharedInput(source.content, 1)  # It owns no slots, so it frees none.
            view.path = source.path[positions]
            starts.append(chain(view, [self._decoder_start()]))
        table, rows = self.raw_table(starts), range(len(parts))
        languages = np.array([table.pick(row, list(self.language_ids.values())) for row in rows])
        if self._no_timestamps is None:
            return languages, np.zeros(len(parts))
        return languages, np.exp([table.pick(row, [self._no_timestamps - 1])[0] for row in rows])

    def prompt(
        self, source: SharedInput, language: str, task: str, previous: Sequence[int] = ()
    ) -> PrefixNode:
        """An input for a search. `previous` is text that the audio is taken to follow."""
        tokens = [self._decoder_start()]
        if self.language_ids:
            tokens += [self.language_ids[language], self._tasks[task]]
        if self._no_timestamps is not None:
            tokens.append(self._no_timestamps)
            if previous:  # `<|startofprev|>`, and up to half the context.
                kept = previous[1 - (self.context or 448) // 2 :]
                tokens = [self._no_timestamps - 2, *kept, *tokens]
        source.prompt_length = len(tokens)
        return chain(source, tokens)

    def alignment_attention(self, prefix: PrefixNode) -> list[NDArray[np.float32]]:
        """For each alignment head, the weights [tokens, positions] of a prefix that is new."""
        with self.engine.lock:
            return self.engine.cross_attention(prefix, self.alignment_heads)

    def token_log_probs(self, read: PrefixNode, tokens: Sequence[int], start: int) -> list[float]:
        """The model's own score for each of `tokens`, which `read` holds after `start` others."""
        prefixes = [read]
        while prefixes[-1].length > start and (parent := prefixes[-1].parent):
            prefixes.append(parent)
        table = self.raw_table(prefixes[::-1][: len(tokens)])
        return [float(table.pick(row, [token])[0]) for row, token in enumerate(tokens)]

    def raw_table(self, prefixes: Sequence[PrefixNode]) -> Table:
        """The model's own scores, with no token suppressed."""
        return self.engine.run(prefixes)

    def _split(self, batch: Mapping[str, object]) -> list[NDArray[np.generic]]:
        return split_batch(batch, "input_features", 2, masked=False)  # It reads its padding.

    def _prompt_for(
        self, config: _WhisperSettings, language: str | None, task: str | None
    ) -> list[int | None]:
        """`generate`'s prompt after the start token. None is the language, to be detected."""
        prompt: list[int | None]
        if language or task:
            if not self.language_ids or (task or "transcribe") not in self._tasks:
                raise BeamstarError(
                    "this Whisper model's generation config names no languages, as one that knows "
                    "only English does not: set no language or task"
                )
            prompt = [
                self.language_ids[self.language_code(language)] if language else None,
                self._tasks[task or "transcribe"],
            ]
        else:
            older = cast(_WhisperSettings, self.info.config).get("forced_decoder_ids")
            forced = config.get("forced_decoder_ids") or older or []
            if [place for place, _ in forced] != list(range(1, len(forced) + 1)):
                raise BeamstarError(f"forced_decoder_ids must fill places 1, 2, ..., not {forced}")
            first, *rest = [token for _, token in forced] or [None]
            prompt = [first] if first is not None or config.get("lang_to_id") else []
            prompt += [token for token in rest if token is not None]
        no_timestamps = config.get("no_timestamps_token_id")
        if no_timestamps is not None and prompt[-1:] != [no_timestamps]:
            prompt.append(no_timestamps)
        return prompt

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
        choices = list(self.language_ids.values())
        return choices[self.raw_table([start]).pick(0, choices).argmax()]

"""A model's generation config: what beamstar applies, and what it only names."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from transformers import GenerationConfig

from beamstar.errors import BeamstarWarning
from beamstar.neural.prefix_tree import PrefixNode
from beamstar.search.scorer import Limits
from beamstar.search.table import Table
from beamstar.steering.rules.no_repeat import repeating

_HONOURED = """
    bad_words_ids begin_suppress_tokens bos_token_id decoder_start_token_id eos_token_id
    forced_bos_token_id forced_eos_token_id max_length max_new_tokens min_length min_new_tokens
    no_repeat_ngram_size renormalize_logits suppress_tokens
"""
_WITHOUT_EFFECT = """
    cache_config cache_implementation compile_config disable_compile max_cache_len pad_token_id
    prefill_chunk_size transformers_version use_cache return_dict_in_generate output_attentions
    output_hidden_states output_logits output_scores
"""
_NEUTRAL = {
    **dict.fromkeys(["num_beams", "num_beam_groups", "num_return_sequences", "guidance_scale"], 1),
    **dict.fromkeys(["repetition_penalty", "encoder_repetition_penalty"], 1),
    **dict.fromkeys(["temperature", "top_p", "typical_p"], 1),
    "top_k": 50,
}
_INSTEAD = {
    "num_beams": "the beam width",
    "length_penalty": "alpha",
    "early_stopping": "the stop rule",
    "num_return_sequences": "n-best",
    "do_sample": "sample",
    "stop_strings": "a stop-string constraint",
}


def ids(setting: int | Sequence[int] | None) -> list[int]:
    """A setting that may be one token id, several or none."""
    return [setting] if isinstance(setting, int) else list(setting or ())


class Rules:
    """Edits each row as transformers' logits processors would, in their order."""

    def __init__(self, config: GenerationConfig, width: int, also_honoured: Sequence[str]) -> None:
        self.config: Any = config
        self.end_ids = tuple(dict.fromkeys(ids(self.config.eos_token_id)))
        words = [list(w) for w in self.config.bad_words_ids or () if w and not self._is_end(w)]
        self.bad_phrases = [word for word in words if len(word) > 1]
        self.bad_tokens = np.array([word[0] for word in words if len(word) == 1], np.int64)
        self.suppressed, self.suppressed_first = (
            np.array([token for token in ids(tokens) if 0 <= token < width], np.int64)
            for tokens in (self.config.suppress_tokens, self.config.begin_suppress_tokens)
        )
        self.forced_first = ids(self.config.forced_bos_token_id)
        self.forced_last = ids(self.config.forced_eos_token_id)
        self.no_repeat = self.config.no_repeat_ngram_size or 0
        self._name_the_rest({*_HONOURED.split(), *_WITHOUT_EFFECT.split(), *also_honoured})

    def limits(self, prompt_length: int, default: int, room: int | None) -> Limits:
        """transformers counts the prompt in `min_length` and `max_length`; beamstar never does."""
        least, most = self.config.min_new_tokens, self.config.max_new_tokens
        if least is None:
            least = max((self.config.min_length or 0) - prompt_length, 0)
        if most is None and (self.config.max_length or 0) > prompt_length:
            most = self.config.max_length - prompt_length
        return Limits(least, most or default, room)

    def apply(self, table: Table, prefixes: Sequence[PrefixNode], room: Sequence[int]) -> None:
        for row, prefix in enumerate(prefixes):
            if self.no_repeat or self.bad_phrases:
                table.ban(row, self._after(prefix.tokens()))
            table.ban(row, self.bad_tokens)
            if self.forced_first and prefix.length == 1:
                table.force(row, self.forced_first)
            if self.forced_last and room[row] == 1:
                table.force(row, self.forced_last)
            table.ban(row, self.suppressed)
            if prefix.length == max(prefix.source.prompt_length, 2 if self.forced_first else 1):
                table.ban(row, self.suppressed_first)
        if self.config.renormalize_logits:
            table.renormalize()

    def _after(self, tokens: list[int]) -> list[int]:
        banned = [word[-1] for word in self.bad_phrases if tokens[1 - len(word) :] == word[:-1]]
        return banned + repeating(tokens, self.no_repeat) if self.no_repeat else banned

    def _is_end(self, word: Sequence[int]) -> bool:
        return len(word) == 1 and word[0] in self.end_ids

    def _name_the_rest(self, handled: set[str]) -> None:
        ignored = [
            f"{name}={value!r:.40}" + (f" (set {_INSTEAD[name]})" if name in _INSTEAD else "")
            for name, value in self.config.to_dict().items()
            if name not in handled
            and not name.startswith("_")
            and (value or (name == "length_penalty" and value is not None))
            and value != _NEUTRAL.get(name)
        ]
        if ignored:
            message = f"not honoured from the model's generation config: {', '.join(ignored)}"
            warnings.warn(message, BeamstarWarning, stacklevel=2)

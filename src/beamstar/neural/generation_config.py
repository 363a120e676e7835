"""A model's generation config: the settings that beamstar applies, and those that it warns of."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from types import UnionType
from typing import TypedDict, cast, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from beamstar._support.options import check_number, check_whole
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.prefix_tree import PrefixNode
from beamstar.search.defaults import USUAL_DEFAULTS, SearchDefaults, Stop
from beamstar.search.loops import repeating
from beamstar.search.options import MAX_WIDTH
from beamstar.search.scorer import Limits
from beamstar.search.table import Table


class HonouredSettings(TypedDict, total=False):
    """The keys of generation_config.json that beamstar applies."""

    bad_words_ids: list[list[int]]
    begin_suppress_tokens: list[int]
    bos_token_id: int
    decoder_start_token_id: int | list[int]
    eos_token_id: int | list[int]
    forced_bos_token_id: int
    forced_eos_token_id: int | list[int]
    max_length: int
    max_new_tokens: int
    min_length: int
    min_new_tokens: int
    no_repeat_ngram_size: int
    renormalize_logits: bool
    suppress_tokens: list[int]


_SEARCH_SETTINGS = ("num_beams", "length_penalty", "early_stopping")
_WITHOUT_EFFECT = """
    cache_config cache_implementation compile_config disable_compile max_cache_len pad_token_id
    prefill_chunk_size transformers_version use_cache return_dict_in_generate output_attentions
    output_hidden_states output_logits output_scores
"""
_NEUTRAL = {
    **dict.fromkeys(["num_beam_groups", "num_return_sequences", "guidance_scale"], 1),
    **dict.fromkeys(["repetition_penalty", "encoder_repetition_penalty"], 1),
    **dict.fromkeys(["temperature", "top_p", "typical_p"], 1),
    "top_k": 50,
}
_INSTEAD = {
    "num_return_sequences": "n-best",
    "do_sample": "sample",
    "stop_strings": "a stop-string constraint",
    "repetition_penalty": "repetition_penalty in load_model",
}


def token_list(setting: int | Sequence[int] | None) -> list[int]:
    """A setting that may be one token id, several or none."""
    return [setting] if isinstance(setting, int) else list(setting or ())


def search_defaults(config: Mapping[str, object], is_chat_model: bool) -> SearchDefaults:
    """What the config says of beam search. One beam is transformers' default, and says nothing."""
    width, alpha, early = map(config.get, _SEARCH_SETTINGS)
    stop: Stop = "reply" if is_chat_model else USUAL_DEFAULTS.stop
    if width in (None, 1):
        width = USUAL_DEFAULTS.beam_width
    if alpha is None:
        alpha = USUAL_DEFAULTS.alpha
    return SearchDefaults(
        check_whole("num_beams in the model's generation config", width, 1, MAX_WIDTH),
        check_number("length_penalty in the model's generation config", alpha, -10, 10),
        "safe" if early == "never" else "first" if early else stop,
    )


def warn_of_ignored(config: Mapping[str, object], also_honoured: Collection[str] = ()) -> None:
    """Name, in one warning, the settings that change `generate`'s output and not ours."""
    handled = {*HonouredSettings.__annotations__, *_WITHOUT_EFFECT.split(), *also_honoured}
    handled.update(_SEARCH_SETTINGS)
    ignored = [
        f"{name}={value!r:.40}" + (f" (set {_INSTEAD[name]})" if name in _INSTEAD else "")
        for name, value in config.items()
        if name not in handled
        and not name.startswith("_")
        and value
        and value != _NEUTRAL.get(name)
    ]
    if ignored:
        message = f"not honoured from the model's generation config: {', '.join(ignored)}"
        warnings.warn(message, BeamstarWarning, stacklevel=2)


def _check_types(config: Mapping[str, object]) -> None:
    for name, kind in HonouredSettings.__annotations__.items():
        if name in config and not _is_of_type(config[name], kind):
            raise BeamstarError(
                f"the model's generation config has {name}={config[name]!r:.40}, and it must be "
                f"of type {kind.__name__ if kind in (int, bool) else kind}"
            )


def _is_of_type(value: object, kind: object) -> bool:
    if get_origin(kind) is UnionType:
        return any(_is_of_type(value, each) for each in get_args(kind))
    if get_origin(kind) is list:
        is_list = isinstance(value, Collection) and not isinstance(value, str)
        return is_list and all(
            _is_of_type(each, *get_args(kind)) for each in cast(list[int], value)
        )
    return isinstance(value, Integral)


class LogitsProcessors:
    """Edits each row of scores as transformers' logits processors would, in their order."""

    def __init__(
        self, config: Mapping[str, object], vocab_size: int, repetition_penalty: float | None = None
    ) -> None:
        self._penalty, self._vocab_size = repetition_penalty or 1.0, vocab_size
        given = {name: value for name, value in config.items() if value is not None}
        _check_types(given)
        self.settings = settings = cast(HonouredSettings, given)
        self.end_ids = tuple(dict.fromkeys(token_list(settings.get("eos_token_id"))))
        self.forced_bos = token_list(settings.get("forced_bos_token_id"))
        self._forced_eos = token_list(settings.get("forced_eos_token_id"))
        self._no_repeat = settings.get("no_repeat_ngram_size", 0)
        self._suppressed = _within(settings.get("suppress_tokens", ()), vocab_size)
        self._suppressed_first = _within(settings.get("begin_suppress_tokens", ()), vocab_size)
        bad_words = [list(word) for word in settings.get("bad_words_ids", ())]
        self._bad_phrases = [word for word in bad_words if len(word) > 1]
        self._bad_tokens = np.array(
            [word[0] for word in bad_words if len(word) == 1 and word[0] not in self.end_ids],
            np.int64,
        )

    def limits(self, prompt_length: int, default: int, tokens_left: int | None) -> Limits:
        """transformers counts the prompt in `min_length` and `max_length`; beamstar never does."""
        settings = self.settings
        least = settings.get("min_new_tokens", settings.get("min_length", 0) - prompt_length)
        most = settings.get("max_new_tokens", settings.get("max_length", 0) - prompt_length)
        return Limits(max(least, 0), most if most > 0 else default, tokens_left)

    def apply(
        self, table: Table, prefixes: Sequence[PrefixNode], tokens_left: Sequence[int]
    ) -> None:
        """`tokens_left` is the number of tokens that each row may still generate."""
        for row, prefix in enumerate(prefixes):
            if self._penalty != 1:
                self._penalize_repeats(table, row, prefix.tokens())
            if self._no_repeat or self._bad_phrases:
                table.ban(row, self._banned_after(prefix.tokens()))
            table.ban(row, self._bad_tokens)
            if self.forced_bos and prefix.length == 1:
                table.force(row, self.forced_bos)
            if self._forced_eos and tokens_left[row] == 1:
                table.force(row, self._forced_eos)
            table.ban(row, self._suppressed)
            if prefix.length == max(prefix.source.prompt_length, 2 if self.forced_bos else 1):
                table.ban(row, self._suppressed_first)
        if self.settings.get("renormalize_logits"):
            self._renormalize(table)

    def _penalize_repeats(self, table: Table, row: int, tokens: list[int]) -> None:
        seen = _within(list(set(tokens)), self._vocab_size)
        log_probs = table.pick(row, seen)
        table.add(row, seen, (self._penalty - 1) * np.where(np.isfinite(log_probs), log_probs, 0))

    def _renormalize(self, table: Table) -> None:
        """transformers applies the minimum length first, and only the search knows that length."""
        table.renormalize()
        if self.end_ids:
            for row, gain in enumerate(_gain_without(table.dense(), list(self.end_ids)).tolist()):
                table.hints[row].gain_without_end = gain

    def _banned_after(self, tokens: list[int]) -> list[int]:
        banned = [word[-1] for word in self._bad_phrases if tokens[1 - len(word) :] == word[:-1]]
        return banned + repeating(tokens, self._no_repeat) if self._no_repeat else banned


def _gain_without(log_probs: NDArray[np.floating], tokens: list[int]) -> NDArray[np.float64]:
    """What each row's other scores would rise by, were it renormalised without `tokens`."""
    log_probs[:, tokens] = -np.inf
    peak = np.nan_to_num(log_probs.max(axis=1), neginf=0.0)
    rest = np.exp(log_probs - peak[:, None]).sum(axis=1, dtype=np.float64)
    return -peak - np.log(np.where(rest > 0, rest, 1))


def _within(tokens: Sequence[int], vocab_size: int) -> NDArray[np.int64]:
    return np.array([token for token in tokens if 0 <= token < vocab_size], np.int64)

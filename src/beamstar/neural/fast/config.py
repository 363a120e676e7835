"""A model's `config.json`, read so that no key is passed over unnoticed."""

from collections.abc import Mapping
from typing import TypeVar, cast

Value = TypeVar("Value")

_PROVENANCE_AND_TRAINING = """
    architectures auto_map model_type name_or_path transformers_version transformers.js_config dtype
    torch_dtype attn_implementation use_cache output_past return_dict output_attentions
    output_hidden_states chunk_size_feed_forward torchscript use_bfloat16 tf_legacy_loss
    gradient_checkpointing pretraining_tp initializer_range initializer_factor init_std
    finetuning_task tokenizer_class prefix task_specific_params unsloth_version unsloth_fixed
    custom_pipelines max_sequence_length
"""
_CLASSIFICATION = "id2label label2id num_labels problem_type"
_GENERATION = """
    bos_token_id eos_token_id pad_token_id sep_token_id decoder_start_token_id forced_bos_token_id
    forced_eos_token_id forced_decoder_ids force_bos_token_to_be_generated suppress_tokens
    begin_suppress_tokens bad_words_ids max_length min_length max_new_tokens min_new_tokens
    do_sample early_stopping num_beams num_beam_groups diversity_penalty temperature top_k top_p
    typical_p repetition_penalty length_penalty no_repeat_ngram_size encoder_no_repeat_ngram_size
    num_return_sequences output_scores return_dict_in_generate remove_invalid_values
    exponential_decay_length_penalty cache_implementation
"""
GENERATION_KEYS = frozenset(_GENERATION.split()) - {
    "sep_token_id",
    "force_bos_token_to_be_generated",
}
"""What older models keep here, and newer ones in generation_config.json."""
_FOR_THE_SCORER = f"{_GENERATION} max_position_embeddings n_positions is_encoder_decoder is_decoder"
_WITHOUT_EFFECT = frozenset(
    f"{_PROVENANCE_AND_TRAINING} {_CLASSIFICATION} {_FOR_THE_SCORER}".split()
)
_DROPOUT = ("dropout", "dropout_rate", "dropout_prob", "pdrop", "layerdrop")


class Unsupported(Exception):
    """The model has something that the fast engine lacks. The message names it."""


class Unreadable(Unsupported):
    """Files that only transformers reads. The fast engine may still run the model then."""


class Config:
    """Remembers which keys a family has read. Any other might change what the model computes."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values = values
        self._known: set[str] = set()
        self._sections: list[Config] = []

    def assume(self, **defaults: object) -> None:
        """A family's own values for keys that are absent. A key that is null stays so."""
        self._values = {**defaults, **self._values}

    def get(self, key: str, default: Value) -> Value:
        """The key's value, which must be of the default's type, or the default if it has none."""
        value = self.optional(key, type(default))
        return default if value is None else value

    def optional(self, key: str, kind: type[Value]) -> Value | None:
        """The key's value, if it has one."""
        self._known.add(key)
        value = self._values.get(key)
        if value is not None and not isinstance(value, (int, float) if kind is float else kind):
            raise Unsupported(f"{key}={value!r:.40}")
        return cast(Value | None, value)

    def required(self, key: str, kind: type[Value]) -> Value:
        if (value := self.optional(key, kind)) is None:
            raise Unsupported(f"a config without {key}")
        return value

    def size(self, key: str, default: int | None = None) -> int:
        """A positive whole number."""
        size = self.required(key, int) if default is None else self.get(key, default)
        if size < 1:
            raise Unsupported(f"{key}={size}")
        return size

    def share(self, width_key: str, heads_key: str) -> int:
        """The width divided by the number of heads, which must leave no remainder."""
        width, n_heads = self.size(width_key), self.size(heads_key)
        if width % n_heads:
            raise Unsupported(f"{n_heads} heads in a width of {width}")
        return width // n_heads

    def section(
        self,
        key: str,
        defaults: Mapping[str, object] | None = None,
        overrides: Mapping[str, object] | None = None,
    ) -> "Config":
        """A nested config, whose keys must be known too."""
        self._sections.append(
            Config({**(defaults or {}), **self.get(key, {}), **(overrides or {})})
        )
        return self._sections[-1]

    def has(self, key: str) -> bool:
        return bool(self._values.get(key))

    def expect(self, **values: object) -> None:
        """These keys are implemented for one value only, which is also their default."""
        for key, expected in values.items():
            self._known.add(key)
            if self._values.get(key) not in (None, expected):
                raise Unsupported(f"{key}={self._values[key]!r:.40}")

    def ignore(self, *keys: str) -> None:
        """These keys have no effect on what transformers computes for this family."""
        self._known.update(keys)

    def unknown_keys(self) -> list[str]:
        """The keys that no one has read, and that are not known to be without effect."""
        unread = [key for key in self._values if key not in self._known | _WITHOUT_EFFECT]
        own = [key for key in unread if not (key.startswith("_") or key.endswith(_DROPOUT))]
        return own + [key for section in self._sections for key in section.unknown_keys()]

"""Inputs as tokenizers and processors give them: tensors, padded batches and their masks."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError, BeamstarWarning

_BATCH_KEYS = frozenset(
    {"attention_mask", "flattened_patches", "input_features", "input_ids", "input_values"}
    | {"inputs_embeds", "pixel_values", "role"}
)
_WITHOUT_EFFECT = frozenset(
    {"attention_mask", "labels", "length", "offset_mapping", "special_tokens_mask"}
)


def to_numpy(values: object) -> NDArray[np.generic]:
    """An array from a list, or from a tensor in any precision and on any device."""
    if hasattr(values, "is_floating_point") and hasattr(values, "detach"):
        tensor = values.detach().cpu()
        return (tensor.float() if values.is_floating_point() else tensor).numpy()
    try:
        return np.asarray(values)
    except ValueError:  # rows of different lengths
        return np.asarray(values, object)


def token_ids(input: object, vocab_size: int) -> list[int]:
    """One input's token ids, checked. It may be what a tokenizer made of one text."""
    if isinstance(input, Mapping):
        rows = split_batch(input, "input_ids", 1)
        if len(rows) != 1:
            raise BeamstarError(
                f"an input holds a batch of {len(rows)}: pass the batch itself as the inputs"
            )
        input = rows[0]
    array = to_numpy(input)
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
        raise BeamstarError(
            f"an input must be text, a list of messages or a list of token ids, not {input!r:.60}"
        )
    tokens: list[int] = array.tolist()
    if outside := [token for token in tokens if not 0 <= token < vocab_size]:
        raise BeamstarError(f"token {outside[0]} is outside the model's vocabulary of {vocab_size}")
    return tokens


def is_batch(inputs: object) -> TypeGuard[Mapping[str, object]]:
    """Whether `inputs` is what a tokenizer or a processor made. Any other mapping is its keys."""
    return isinstance(inputs, Mapping) and not _BATCH_KEYS.isdisjoint(inputs)


def split_batch(
    batch: Mapping[str, object], key: str, dimensions: int, *, masked: bool = True
) -> list[NDArray[np.generic]]:
    """The inputs under `key`, each with that many dimensions, less what the mask hides."""
    if "role" in batch:
        raise BeamstarError("a message must be in a list of messages: write [[message]]")
    if key not in batch:
        raise BeamstarError(
            f"the model reads {key}, and the batch has {', '.join(batch) or 'none'}"
        )
    for name in batch.keys() - _WITHOUT_EFFECT - {key}:
        if name != "token_type_ids" or any(row.any() for row in _rows(batch[name], 1)):
            raise BeamstarError(
                f"a search reads only a batch's {key} and attention_mask, and this one has {name}: "
                "remove it, or use beamstar.generate"
            )
    rows = _rows(batch[key], dimensions)
    if not masked or batch.get("attention_mask") is None:
        return rows
    masks = _rows(batch["attention_mask"], 1)
    if [len(mask) for mask in masks] != [len(row) for row in rows]:
        raise BeamstarError(f"the batch's attention_mask does not have the shape of its {key}")
    return [row[mask.astype(bool)] for row, mask in zip(rows, masks, strict=True)]


def _rows(values: object, dimensions: int) -> list[NDArray[np.generic]]:
    """A tokenizer that is given one text leaves the batch's dimension out."""
    if isinstance(values, Sequence) and (not values or to_numpy(values[0]).ndim == dimensions):
        return [to_numpy(row) for row in values]
    array = to_numpy(values)
    return list(array) if array.ndim > dimensions else [array]


def without_padding(rows: list[list[int]], pad: int, framing: Collection[int]) -> list[list[int]]:
    """The rows of a batch that came with no mask, less the padding at either end.

    Where the token that pads also starts or ends a text, as GPT-2's does, every row keeps as many
    of it as the row with the fewest has. That is a guess, so it gets a note.
    """
    starts = [_run(row, pad) for row in rows]
    ends = [_run(row[::-1], pad) for row in rows]
    if pad in framing:
        starts, ends = ([count - min(counts) for count in counts] for counts in (starts, ends))
        if any(starts + ends):
            warnings.warn(
                f"token {pad} was taken for padding, though it also starts or ends a text: to be "
                "sure, pass the tokenizer's whole batch, with its attention_mask",
                BeamstarWarning,
                stacklevel=4,
            )
    return [row[start : len(row) - end] for row, start, end in zip(rows, starts, ends, strict=True)]


def _run(row: list[int], token: int) -> int:
    return next((place for place, each in enumerate(row) if each != token), len(row))

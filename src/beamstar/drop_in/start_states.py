"""From `generate`'s padded, repeated rows to one prefix for each input.

Our engines have no padding. Leaving it out is right only where the model would not have seen it:
on the left of a prompt whose positions count from its first real token, or on the right of what an
encoder reads. Anything else raises `UnsupportedCall`.
"""

from typing import cast

import numpy as np
import torch
from transformers.utils import ModelOutput

from beamstar.drop_in.request import Request, UnsupportedCall
from beamstar.neural.inputs import to_numpy
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.prefix_tree import PrefixNode, SharedInput
from beamstar.neural.scorer import chain

_RELATIVE_POSITIONS = ("bloom", "mpt", "mt5", "t5", "umt5")
"""Models that take no position_ids, and yet are not moved by padding on the left."""


def start_states(request: Request, info: ModelInfo) -> list[PrefixNode]:
    """Each input's prompt, with what its encoder reads."""
    longest = request.criteria.max_length or request.config.max_length
    if info.context and longest - 1 > info.context:
        raise UnsupportedCall(
            f"{longest} tokens would be over the model's context of {info.context}"
        )
    if (
        not request.is_constrained_or_grouped
        and info.rope_switch
        and longest - 1 > info.rope_switch
    ):
        raise UnsupportedCall(
            f"past {info.rope_switch} tokens, this model's rows affect each other"
        )
    ids = request.input_ids[:: request.copies]
    if info.is_encoder_decoder:
        if not _mask(request, "decoder_attention_mask", ids).all():
            raise UnsupportedCall("the decoder's prompts are padded")
        prompts = _within(ids.tolist(), info.vocab_size)
        sources = _sources(request, info, ids.shape[1])
    else:
        prompts = _within(_unpadded_prompts(request, ids, info), info.input_vocab_size)
        sources = [SharedInput(None, len(prompt)) for prompt in prompts]
    return [chain(source, prompt) for source, prompt in zip(sources, prompts, strict=True)]


def _per_input(request: Request, name: str) -> torch.Tensor | None:
    """One of the model's inputs, with one row for each input."""
    tensor = request.model_kwargs.get(name)
    return tensor[:: request.copies] if isinstance(tensor, torch.Tensor) else None


def _mask(request: Request, name: str, like: torch.Tensor) -> torch.Tensor:
    mask = _per_input(request, name)
    if mask is None:
        return torch.ones(like.shape[:2], dtype=torch.bool, device=like.device)
    if mask.shape != like.shape[:2]:
        raise UnsupportedCall(f"the {name} does not have the shape of the tokens")
    return mask.to(like.device) != 0


def _unpadded_prompts(request: Request, ids: torch.Tensor, info: ModelInfo) -> list[list[int]]:
    mask, positions = _mask(request, "attention_mask", ids), _per_input(request, "position_ids")
    if not mask[:, -1].all() or (mask[:, :-1] > mask[:, 1:]).any():
        raise UnsupportedCall("the prompts are not padded on the left: set padding_side='left'")
    if positions is None:
        if not mask.all() and info.model_type not in _RELATIVE_POSITIONS:
            raise UnsupportedCall("padding moves this model's positions")
    elif positions.ndim != 2 or ((positions.to(ids.device) != mask.cumsum(1) - 1) & mask).any():
        raise UnsupportedCall("it gives the model position_ids")
    if not mask.all() and info.counts_padding:
        raise UnsupportedCall("padding changes this model's attention")
    return [row[kept].tolist() for row, kept in zip(ids, mask, strict=True)]


def _sources(request: Request, info: ModelInfo, prompt_length: int) -> list[SharedInput]:
    hidden = cast(ModelOutput, request.model_kwargs["encoder_outputs"])[0][:: request.copies]
    # Our engine runs the encoder if `generate` skipped it, or ran it in less than float32.
    if not hidden.numel() or not (request.is_float32 or request.has_own_encoder_outputs):
        given = request.main_input
        if info.main_input_name == "input_ids" and given is not None and given.ndim == 2:
            return [SharedInput(text, prompt_length) for text in _unpadded_texts(request, info)]
        if info.model_type == "whisper" and given is not None:
            return [SharedInput(to_numpy(each).astype(np.float32), prompt_length) for each in given]
    if info.main_input_name == "input_ids":
        mask = _mask(request, "attention_mask", hidden)
    else:
        given = _per_input(request, "attention_mask")
        if given is not None and not given.all() and info.model_type != "whisper":
            raise UnsupportedCall("the features are padded")  # Whisper reads its padding.
        mask = torch.ones(hidden.shape[:2], dtype=torch.bool, device=hidden.device)
    if not mask.any(1).all():
        raise UnsupportedCall("an input is empty")
    sources = []
    for states, kept in zip(hidden, mask, strict=True):
        output = to_numpy(states[kept]).astype(np.float32, copy=False)
        sources.append(SharedInput(output, prompt_length))
        sources[-1].encoder_output = output
    return sources


def _unpadded_texts(request: Request, info: ModelInfo) -> list[list[int]]:
    assert request.main_input is not None
    mask = _mask(request, "attention_mask", request.main_input)
    texts = [row[kept].tolist() for row, kept in zip(request.main_input, mask, strict=True)]
    runs = mask[:, :1].sum(1) + (mask[:, 1:] > mask[:, :-1]).sum(1)
    if (runs != 1).any() or not (mask[:, 0].all() or info.model_type in _RELATIVE_POSITIONS):
        raise UnsupportedCall("the inputs are not padded on the right")
    if info.context and max(map(len, texts)) > info.context:
        raise UnsupportedCall(f"an input is over the model's context of {info.context}")
    return _within(texts, info.input_vocab_size)


def _within(rows: list[list[int]], vocab_size: int) -> list[list[int]]:
    if not all(0 <= min(row) <= max(row) < vocab_size for row in rows):
        raise UnsupportedCall(f"a token is outside the model's vocabulary of {vocab_size}")
    return rows

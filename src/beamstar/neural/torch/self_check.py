"""Checks, when a model is loaded, that our way of running it gives `generate`'s scores.

transformers has hundreds of architectures, and a few break what a tree of prefixes assumes: that a
token's keys do not depend on later tokens, or on padding. Those would give wrong results silently.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from transformers import GenerationMixin, PreTrainedModel

from beamstar.neural.prefix_tree import PrefixNode, SharedInput
from beamstar.neural.torch.repository import quietly

_STEPS = 2  # one that reads the prompt, and one that reads the cache
# Shares of the logits' standard deviation. Rounding moves real models by under a tenth of the
# tolerance for their precision, and a broken assumption by about one deviation.
_FLOAT32_TOLERANCE, _HALF_TOLERANCE = 0.01, 0.5


@dataclass(frozen=True)
class GenerateSample:
    """What `generate` computed for one short input."""

    source: list[int] | None  # what the encoder read
    sequence: list[int]  # the decoder's prompt and output
    logits: torch.Tensor  # [steps, vocabulary]
    tolerance: float

    @classmethod
    def of(cls, model: PreTrainedModel) -> Self | None:
        """None if the model reads no text, or `generate` cannot run it on text alone."""
        if model.main_input_name != "input_ids":
            return None
        try:
            with quietly():
                size = model.config.get_text_config(decoder=True).vocab_size
                input = torch.tensor([[size // 2, size // 3, size // 4]], device=model.device)
                output = GenerationMixin.generate(
                    model,
                    input,
                    attention_mask=torch.ones_like(input),
                    **dict.fromkeys(["num_beams", "num_beam_groups", "num_return_sequences"], 1),
                    **dict.fromkeys(["min_new_tokens", "max_new_tokens"], _STEPS),
                    **dict.fromkeys(["return_dict_in_generate", "output_logits"], True),
                    **dict.fromkeys(["stop_strings", "cache_implementation"]),
                    do_sample=False,
                )
        except Exception:  # There is then nothing to agree with.
            return None
        logits = torch.cat(output.logits)
        exact = model.dtype in (torch.float32, torch.float64) and not _is_quantized(model)
        share = _FLOAT32_TOLERANCE if exact else _HALF_TOLERANCE
        source = input[0].tolist() if model.config.is_encoder_decoder else None
        spread = float(logits[logits.abs() < 1e4].std())  # Some models mask tokens with -1e9.
        return cls(source, output.sequences[0].tolist(), logits, share * spread)

    def difference(self, run: Callable[[Sequence[PrefixNode]], torch.Tensor]) -> str | None:
        """How an engine's logits differ, if they do. A longer input shares its calls."""
        prompt = self.sequence[: -len(self.logits)]
        if self.source is None:
            rows = [_prefix(None, prompt), _prefix(None, prompt * 2)]
        else:
            rows = [_prefix(self.source, prompt), _prefix(self.source * 2, prompt)]
        for expected, token in zip(self.logits, self.sequence[len(prompt) :], strict=True):
            try:
                found = run(rows)[0].float()
            except Exception as error:  # whatever the model's forward pass raises
                return f"its forward pass fails on a prefix alone ({type(error).__name__}: {error})"
            if found.shape != expected.shape or ((found - expected).abs() > self.tolerance).any():
                return "its scores after a prefix depend on how generate fed that prefix to it"
            rows = [PrefixNode(row.source, row, token) for row in rows]
        return None


def _prefix(content: list[int] | None, tokens: list[int]) -> PrefixNode:
    prefix = PrefixNode(SharedInput(content, len(tokens)), None, tokens[0])
    for token in tokens[1:]:
        prefix = PrefixNode(prefix.source, prefix, token)
    return prefix


def _is_quantized(model: PreTrainedModel) -> bool:
    return getattr(model, "is_quantized", False) or any(
        "quantized" in type(module).__module__ for module in model.modules()
    )

"""A loaded torch model as a config and named tensors, unless it was changed after loading."""

import copy
from typing import TYPE_CHECKING

import numpy as np

from beamstar.neural.fast.config import Unsupported
from beamstar.neural.fast.families import FAMILIES, describe
from beamstar.neural.fast.layers import Network, Tensor, parts_of
from beamstar.neural.fast.positions import Rotary
from beamstar.neural.fast.weights.store import Mismatch, Weights

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedModel


_WITHOUT_EFFECT = (
    *("training", "gradient_checkpointing", "inplace", "layer_idx", "padding_idx", "vocab_size"),
    *("max_seq_len_cached", "original_max_seq_len", "max_source_positions", "max_target_positions"),
)
"""Settings of modules that may differ from their config's. So may those of dropout."""


def read_torch_model(model: "PreTrainedModel", int8: bool) -> tuple[Network, Weights]:
    """Raises `Unsupported` unless the description computes what the model's modules do."""
    config = model.config.to_dict() | {"architectures": [type(model).__name__]}
    family = FAMILIES.get(model.config.model_type)
    if family is None or type(model).__name__ != family.architecture:
        raise Unsupported(type(model).__name__)
    for module in model.modules():
        _check_unchanged(module)
    head = getattr(model.get_output_embeddings(), "weight", None)
    if head is getattr(model.get_input_embeddings(), "weight", None):
        config["tie_word_embeddings"] = True  # whatever the config says
    network = describe(config)
    tensors = {name: _array(tensor) for name, tensor in model.named_parameters()}
    if (bias := getattr(model, "final_logits_bias", None)) is not None:  # BART's is a buffer.
        tensors["final_logits_bias"] = _array(bias)
    try:
        weights = Weights(network, tensors, int8)
    except Mismatch as mismatch:
        raise Unsupported(f"a model that differs from its config ({mismatch})") from None
    if weights.left_over:
        raise Unsupported(f"the parameter {weights.left_over[0]}")
    _check_as_built(model)
    _match_frequencies(model, network)
    return network, weights


def _check_unchanged(module: "torch.nn.Module") -> None:
    kind = type(module)
    quantized = kind.__module__.startswith("transformers.integrations.")
    if quantized or not kind.__module__.startswith(("torch.nn.modules.", "transformers.")):
        raise Unsupported(f"modules of type {kind.__name__}")
    hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
    # transformers' own hooks only record outputs.
    if "forward" in vars(module) or any(
        not getattr(hook, "__module__", "").startswith("transformers.") for hook in hooks
    ):
        raise Unsupported(f"the hook on {kind.__name__}")


def _check_as_built(model: "PreTrainedModel") -> None:
    """Compare each module's type and settings with those of a new model that has no weights."""
    import torch

    try:
        with torch.device("meta"):
            fresh = type(model)(copy.deepcopy(model.config))
    except Exception as error:  # Each model checks its config in its own way.
        raise Unsupported(f"a config from which transformers builds no model ({error})") from None
    modules = dict(model.named_modules(remove_duplicate=False))
    for name, expected in fresh.named_modules():
        if isinstance(expected, torch.nn.Dropout):
            continue
        found = modules.get(name)
        if type(found) is not type(expected):
            raise Unsupported(f"a model that differs from its config (in {name})")
        for key, value in vars(expected).items():
            matters = not (key.startswith("_") or key in _WITHOUT_EFFECT or "drop" in key)
            if matters and isinstance(value, int | float) and vars(found).get(key) != value:
                raise Unsupported(f"a model that differs from its config (in {name}.{key})")


def _match_frequencies(model: "PreTrainedModel", network: Network) -> None:
    """RoPE's frequencies are buffers, which a model without weights does not have."""
    import torch

    rotaries = set(parts_of(network, Rotary))
    described = [f for r in rotaries for f in (r.frequencies, r.long_frequencies) if f is not None]
    for name, buffer in model.named_buffers():
        if name.endswith("inv_freq") and "vision" not in name:
            found = buffer.double().cpu().numpy()
            # They are rounded if the model was ever cast to 16 bits. We then use the rounded ones.
            rounded = any(
                torch.equal(buffer.to(t).to(buffer), buffer) for t in (torch.half, torch.bfloat16)
            )
            rtol, atol = (2**-8, 2**-24) if rounded else (1e-5, 0)
            same = [
                each
                for each in described
                if each.shape == found.shape and np.allclose(found, each, rtol, atol)
            ]
            if not same:
                raise Unsupported(f"a model that differs from its config (in {name})")
            for each in same if rounded else ():
                each[:] = found


def _array(tensor: "torch.Tensor") -> Tensor:
    """A view of the tensor's memory."""
    import torch

    if tensor.device.type != "cpu":
        raise Unsupported(f"the device {tensor.device}")
    if tensor.dtype not in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        raise Unsupported(f"weights of type {tensor.dtype}")
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()

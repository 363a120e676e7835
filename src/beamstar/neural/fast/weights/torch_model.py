"""A loaded torch model as a config and named tensors, unless it was changed after loading."""

from typing import TYPE_CHECKING

from beamstar.neural.fast.config import Unsupported
from beamstar.neural.fast.families import FAMILIES, describe
from beamstar.neural.fast.layers import Network, Tensor
from beamstar.neural.fast.weights.store import Mismatch, Weights

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedModel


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
    network = describe(config, int8)
    tensors = {name: _array(tensor) for name, tensor in model.named_parameters()}
    if (bias := getattr(model, "final_logits_bias", None)) is not None:  # BART's is a buffer.
        tensors["final_logits_bias"] = _array(bias)
    try:
        weights = Weights(network, tensors, int8)
    except Mismatch as mismatch:
        raise Unsupported(f"a model that differs from its config ({mismatch})") from None
    if weights.left_over:
        raise Unsupported(f"the parameter {weights.left_over[0]}")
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


def _array(tensor: "torch.Tensor") -> Tensor:
    """A view of the tensor's memory."""
    import torch

    if tensor.device.type != "cpu":
        raise Unsupported(f"the device {tensor.device}")
    if tensor.dtype not in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        raise Unsupported(f"weights of type {tensor.dtype}")
    tensor = tensor.detach()
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()

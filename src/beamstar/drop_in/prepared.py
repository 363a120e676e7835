"""Each model's engine, kept from one call to the next for as long as the model stays the same."""

import threading
import weakref
from collections.abc import Sequence

import torch
import xxhash
from transformers import PreTrainedModel

from beamstar.drop_in.request import UnsupportedCall
from beamstar.errors import BeamstarError
from beamstar.neural.fast.config import Unsupported
from beamstar.neural.fast.engine import FastEngine
from beamstar.neural.prefix_tree import PrefixNode
from beamstar.neural.torch.engine import TorchEngine
from beamstar.neural.torch.loading import describe
from beamstar.neural.torch.wrappers import without_wrapped_layers
from beamstar.search.table import Table

_ADAPTER_STATE = ("_active_adapter", "merged_adapters", "scaling")

_prepared: "weakref.WeakKeyDictionary[PreTrainedModel, PreparedModel]" = weakref.WeakKeyDictionary()
_preparing = threading.Lock()


class PreparedModel:
    """It holds no strong reference to the model, so both go when the user drops the model."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.info = describe(model)
        self.engine = _engine_for(model)
        self._structure = _structure(model)
        # The fast engine has its own copy of the weights. The torch engine reads the model's.
        self._checksum = _checksum(model) if isinstance(self.engine, FastEngine) else None

    def is_current(self, model: PreTrainedModel) -> bool:
        if self._structure != _structure(model):
            return False
        return self._checksum is None or self._checksum == _checksum(model)

    def table(self, prefixes: Sequence[PrefixNode]) -> Table:
        return self.engine.run(prefixes)

    def logits(self, prefixes: Sequence[PrefixNode]) -> torch.Tensor:
        """The scores before they are normalised, in float32."""
        if isinstance(self.engine, TorchEngine):
            return self.engine.logits(prefixes).float()
        return torch.from_numpy(self.engine.run(prefixes).values)

    def free_memory(self) -> None:
        """Between calls, an accelerator's memory is better left to the user."""
        if isinstance(self.engine, TorchEngine):
            self.engine.free_memory()


def prepare(model: PreTrainedModel) -> PreparedModel:
    """The model's engine, made anew only if the model has changed."""
    with _preparing:
        if model not in _prepared or not _prepared[model].is_current(model):
            _prepared.pop(model, None)  # Frees the old weights first.
            _prepared[model] = PreparedModel(model)
        return _prepared[model]


def check_arithmetic(model: PreTrainedModel) -> None:
    """Raise `UnsupportedCall` where `generate`'s result depends on how it batches its own work."""
    for module in model.modules():
        hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        if any(not getattr(hook, "__module__", "").startswith("transformers.") for hook in hooks):
            raise UnsupportedCall(f"a hook watches the model's {type(module).__name__}")
        if "quantized" in type(module).__module__:
            raise UnsupportedCall("the model is quantized, and rounds a row by its batch")
        if module.training and _is_random(module):
            raise UnsupportedCall("the model is in training mode, with dropout: call model.eval()")


def _is_random(module: torch.nn.Module) -> bool:
    if isinstance(module, torch.nn.Dropout):
        return module.p > 0
    rates = (value for name, value in vars(module).items() if "drop" in name or "jitter" in name)
    return any(isinstance(rate, float) and rate > 0 for rate in rates)


def _engine_for(model: PreTrainedModel) -> FastEngine | TorchEngine:
    if model.device.type == "cpu":
        try:
            return FastEngine.from_torch(without_wrapped_layers(model))
        except Unsupported:
            pass
    try:
        engine = TorchEngine(model, warn=False)
    except BeamstarError:
        raise UnsupportedCall(f"only generate knows how to feed {type(model).__name__}") from None
    engine.hold_model_weakly()
    return engine


def _structure(model: PreTrainedModel) -> list[object]:
    """All but the weights' values: the config, the layers and their settings, and the threads."""
    structure: list[object] = [model.config.to_dict(), model.device, model.dtype]
    structure.append(torch.get_num_threads())
    for module in model.modules():
        attributes = vars(module)
        structure += [type(module), id(attributes.get("forward")), len(module._forward_hooks)]
        structure += [each for each in attributes.values() if isinstance(each, int | float | str)]
        structure += [repr(attributes[name]) for name in _ADAPTER_STATE if name in attributes]
    return structure


def _checksum(model: PreTrainedModel) -> int:
    """Reads every weight, which takes about as long as one step of decoding.

    Torch's own counter of changes would be free, but misses a write through `.data`, which is how
    PEFT merges an adapter and how most scripts edit an embedding.
    """
    checksum = xxhash.xxh3_64()
    for tensor in (*model.parameters(), *model.buffers()):
        checksum.update(tensor.detach().reshape(-1).view(torch.uint8).numpy().data)
    return checksum.intdigest()

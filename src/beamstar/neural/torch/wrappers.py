"""Finds the plain transformers model in what PEFT and `torch.compile` make of it."""

import copy
import sys
from typing import TypeVar

import torch
from transformers.pytorch_utils import Conv1D

from beamstar.errors import BeamstarError

Model = TypeVar("Model", bound=torch.nn.Module)

_MERGEABLE = (torch.nn.Linear, torch.nn.Embedding, Conv1D)


def unwrap(model: object) -> object:
    """The model inside any wrappers. Its adapters' layers stay in it."""
    if inner := getattr(model, "_modules", {}).get("_orig_mod"):  # torch.compile
        return unwrap(inner)
    if (peft := sys.modules.get("peft")) and isinstance(model, peft.PeftModel):
        if model.active_peft_config.is_prompt_learning:
            raise BeamstarError(
                "a search cannot use a PEFT adapter that adds virtual tokens (prompt or prefix "
                "tuning): call beamstar.generate(model, ...), which hands it to transformers"
            )
        return unwrap(model.get_base_model())
    return model


def without_wrapped_layers(model: Model) -> Model:
    """The same function in plain layers, which the fast engine can read.

    Active adapters are merged, and compiled parts are replaced by their originals. That is done in
    a copy, which shares every weight that stays the same. Layers that cannot be merged exactly,
    such as quantised ones, are left in.
    """
    if not any(_is_adapter(module) or _is_compiled(module) for module in model.modules()):
        return model
    shared = [*model.parameters(), *model.buffers()]
    copied = copy.deepcopy(model, {id(tensor): tensor for tensor in shared})
    with torch.no_grad():
        _replace_layers(copied)
    return copied


def _is_adapter(module: torch.nn.Module) -> bool:
    return type(module).__module__.startswith("peft.")


def _is_compiled(module: torch.nn.Module) -> bool:
    return hasattr(vars(module).get("forward"), "_torchdynamo_orig_callable")


def _replace_layers(parent: torch.nn.Module) -> None:
    if _is_compiled(parent):
        del parent.forward
    for name, child in parent.named_children():
        child = child._modules.get("_orig_mod") or child
        if _is_adapter(child):
            child = _merged(child)
        else:
            _replace_layers(child)
        setattr(parent, name, child)


def _merged(layer: torch.nn.Module) -> torch.nn.Module:
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils import ModulesToSaveWrapper

    if isinstance(layer, ModulesToSaveWrapper):  # a whole module, trained beside the adapter
        active = [name for name in layer.active_adapters if name in layer.modules_to_save]
        in_use = active and not layer.disable_adapters
        return layer.modules_to_save[active[0]] if in_use else layer.original_module
    if not isinstance(layer, BaseTunerLayer):
        return layer
    base = layer.get_base_layer()
    if type(base) not in _MERGEABLE or base.weight.dtype != torch.float32:
        return layer
    for name, weight in base.named_parameters():  # Merging writes to them.
        setattr(base, name, torch.nn.Parameter(weight.clone(), requires_grad=False))
    try:
        if layer.disable_adapters and layer.merged:
            layer.unmerge()
        elif not layer.disable_adapters and not layer.merged:
            layer.merge()
    except NotImplementedError:  # such as an adapter that acts on some tokens only
        return layer
    return base

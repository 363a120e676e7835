"""Whether a model's packed weights will fit in memory."""

import math
from contextlib import suppress
from pathlib import Path

import psutil

from beamstar.errors import BeamstarError
from beamstar.neural.fast.layers import Description, Linear, Weight, parts_of
from beamstar.neural.fast.weights.store import Weights

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def check_fits(name: str, network: Description, weights: Weights | None, int8: bool) -> None:
    """Refuse a model that is too large. Without `weights`, assume 16 bits for each number."""
    if packed_bytes(network, weights, int8) > free_bytes():
        raise too_large(name, network, weights, int8)


def check_fits_on_torch(name: str, numbers: int) -> None:
    if (size := 4 * numbers) > (free := free_bytes()):
        raise BeamstarError(
            f"{name}: torch needs {_shown(size)} of memory to load the model in float32, and "
            f"{_shown(free)} are free: load it yourself in 16 bits or on a GPU, and pass that"
        )


def too_large(
    name: str, network: Description, weights: Weights | None, int8: bool
) -> BeamstarError:
    size, free = packed_bytes(network, weights, int8), free_bytes()
    problem = f"the model needs {'' if weights else 'at least '}{_shown(size)} of memory"
    if int8:
        advice = "even in int8; choose a smaller model"
    else:
        small = packed_bytes(network, weights, int8=True)
        advice = f"with int8=True (--int8) it needs {_shown(small)}"
        advice += "" if small <= free else ", which is still too much"
    return BeamstarError(f"{name}: {problem}, and {_shown(free)} are free: {advice}")


def packed_bytes(network: Description, weights: Weights | None, int8: bool) -> int:
    """The size of the matrices and embeddings. The rest is small."""
    in_products = {weight for layer in parts_of(network, Linear) for weight in layer.weights}
    sizes: dict[object, int] = {}
    for weight in parts_of(network, Weight):
        if len(weight.shape) > 1:
            in_bytes = int8 and weight in in_products
            each = 1 if in_bytes else weights.exact_size(weight) if weights else 2
            tensor = weights.name_of(weight) if weights else min(weight.tied_to or [weight.name])
            sizes[tensor, in_bytes] = each * math.prod(weight.shape)
    return sum(sizes.values())


def free_bytes() -> int:
    """The memory that this process could get, within any limit of its container or `ulimit -v`."""
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            free = min(free, int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    if hasattr(psutil, "RLIMIT_AS") and (most := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        free = min(free, most - psutil.Process().memory_info().vms)
    return int(max(free, 0))


def _shown(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"

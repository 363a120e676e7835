"""A seed made from an input's content, so that its samples do not depend on the batch."""

import zlib
from collections.abc import Mapping, Set

import numpy as np

_DEEPEST = 6  # An object may refer to itself.


def salt_of(input: object, index: int) -> int:
    """A checksum of an input. If its content cannot be read, that of its index in the list."""
    if input is None:
        return 0
    content = _content(input, _DEEPEST)
    return zlib.crc32((content or f"#{index}").encode())


def _content(value: object, depth: int) -> str:
    """Like `ascii`, but with whole arrays, and without addresses."""
    if value is None or isinstance(value, str | bytes | int | float):
        return ascii(value)
    if not depth:
        return ""
    if hasattr(value, "__array__"):
        array = np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value)
        if array.dtype.hasobject:
            return _content(array.tolist(), depth - 1)
        return f"{array.shape}{zlib.crc32(array.tobytes())}"
    if isinstance(value, Mapping):
        return _content(list(value.items()), depth)
    if isinstance(value, list | tuple | Set):
        parts = [_content(item, depth - 1) for item in value]
        if parts and not any(parts):
            return ""
        inside = ", ".join(sorted(parts) if isinstance(value, Set) else parts)
        return f"({inside}{',' * (len(parts) == 1)})" if isinstance(value, tuple) else f"[{inside}]"
    if attributes := getattr(value, "__dict__", None):
        return _content(attributes, depth - 1)
    return "" if " at 0x" in (shown := ascii(value)) else shown

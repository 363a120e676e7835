"""Encodings of position that are computed, and not learned: rotary, sinusoidal, T5's buckets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.config import Config, Unsupported

Float32s: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Rotary:
    """RoPE (Su et al. 2021): each pair of a head's dimensions rotates by position × frequency."""

    frequencies: Float32s
    scale: float = 1.0
    long_frequencies: Float32s | None = None
    """LongRoPE's: every token of a sequence uses them once it has more than `short_length`."""
    short_length: int = 0

    def cos_sin(self, positions: NDArray[np.int64], long: NDArray[np.bool_] | None) -> Float32s:
        """[positions, 2, pairs]. The angles are rounded to float32, as transformers rounds them."""
        frequencies = self.frequencies
        if long is not None and self.long_frequencies is not None:
            frequencies = np.where(long[:, None], self.long_frequencies, frequencies)
        angles = positions[:, None].astype(np.float32) * frequencies
        table = np.empty((len(positions), 2, len(self.frequencies)), np.float32)
        np.cos(angles, out=table[:, 0])
        np.sin(angles, out=table[:, 1])
        return table if self.scale == 1 else table * np.float32(self.scale)


@dataclass(frozen=True, eq=False)
class Sinusoids:
    """The sines, then the cosines, of position × each frequency (Vaswani et al. 2017)."""

    frequencies: NDArray[np.floating]
    pad_id: int | None = None
    """fairseq counts from `pad_id + 1`, and gives the padding token no position."""

    def at(self, positions: NDArray[np.int64], ids: NDArray[np.int64]) -> Float32s:
        first = 0 if self.pad_id is None else self.pad_id + 1
        angles = (positions[:, None] + first).astype(self.frequencies.dtype) * self.frequencies
        table = np.concatenate([np.sin(angles), np.cos(angles)], axis=1, dtype=np.float32)
        table[ids == self.pad_id] = 0
        return table


def relative_buckets(buckets: int, max_distance: int, bidirectional: bool) -> tuple[int, ...]:
    """T5's bucket for a key at each distance from its query, from `-max_distance - 1` up.

    Near distances have a bucket each, and far ones share buckets of logarithmically growing size.
    """
    signed = np.arange(-max_distance - 1, max_distance + 2)
    buckets //= 2 if bidirectional else 1
    distance = np.abs(signed) if bidirectional else np.maximum(-signed, 0)
    exact = buckets // 2
    # In float32, since its rounding decides the distances that fall on a bucket's edge.
    ratio = np.maximum(distance, 1).astype(np.float32) / np.float32(exact)
    share = np.log(ratio, dtype=np.float64).astype(np.float32) / math.log(max_distance / exact)
    far = np.minimum(exact + (share * (buckets - exact)).astype(int), buckets - 1)
    return tuple(np.where(distance < exact, distance, far) + bidirectional * (signed > 0) * buckets)


def rope_settings(config: Config, **defaults: object) -> Config:
    """A config's `rope_parameters`, or the keys in which transformers 4 wrote the same."""
    for key, kind in (("rope_theta", float), ("partial_rotary_factor", float)):
        if (value := config.optional(key, kind)) is not None:
            defaults[key] = value
    config.ignore("rope_scaling", "rope_parameters")
    key = "rope_scaling" if config.has("rope_scaling") else "rope_parameters"
    return config.section(key, defaults)


def rotary(
    config: Config, rope: Config, head_dim: int, *, partial: bool = False, kind: str | None = None
) -> Rotary:
    """`partial` says whether the family can leave a part of each head unrotated."""
    stated = rope.get("rope_type", rope.get("type", "default"))
    if (kind := kind or stated) not in _SCALINGS:  # The rest vary with the length of the batch.
        raise Unsupported(f"rope_type {kind!r}")
    if not partial:
        rope.expect(partial_rotary_factor=1.0)
    size = int(head_dim * rope.get("partial_rotary_factor", 1.0))
    exponents = np.arange(0, size, 2, dtype=np.float32) / np.float32(size)
    periods = (rope.get("rope_theta", 10000.0) ** exponents.astype(np.float64)).astype(np.float32)
    longest = config.size("max_position_embeddings", 2048)
    trained = rope.size("original_max_position_embeddings", longest)
    trained = config.size("original_max_position_embeddings", trained)
    return _SCALINGS[kind](rope, periods, trained, longest / trained)


# Ways of stretching RoPE past the length that was trained. Each takes the settings, the inverse of
# each frequency, that length, and how many times as long the context is.


def _unscaled(rope: Config, periods: Float32s, trained: int, stretch: float) -> Rotary:
    return Rotary(np.reciprocal(periods))


def _linear(rope: Config, periods: Float32s, trained: int, stretch: float) -> Rotary:
    return Rotary(_blend(periods, np.zeros(1), rope.required("factor", float)))


def _llama3(rope: Config, periods: Float32s, trained: int, stretch: float) -> Rotary:
    low, high = rope.required("low_freq_factor", float), rope.required("high_freq_factor", float)
    rotations = trained / (2 * math.pi * periods)
    kept = np.clip((rotations - low) / (high - low), 0, 1) if high > low else rotations > high
    return Rotary(_blend(periods, kept, rope.required("factor", float)))


def _yarn(rope: Config, periods: Float32s, trained: int, stretch: float) -> Rotary:
    """Peng et al. 2023."""
    factor, theta = rope.get("factor", stretch), rope.get("rope_theta", 10000.0)

    def pair_that_rotates(times: float) -> float:
        return len(periods) * math.log(trained / (2 * math.pi * times)) / math.log(theta)

    def gain(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    low = pair_that_rotates(rope.get("beta_fast", 0.0) or 32)
    high = pair_that_rotates(rope.get("beta_slow", 0.0) or 1)
    if rope.get("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, 2 * len(periods) - 1)
    kept = 1 - np.clip((np.arange(len(periods)) - low) / (high - low or 0.001), 0, 1)
    above, below = rope.get("mscale", 0.0), rope.get("mscale_all_dim", 0.0)
    scale = rope.get("attention_factor", gain(above) / gain(below) if above and below else gain(1))
    return Rotary(_blend(periods, kept, factor), scale)


def _longrope(rope: Config, periods: Float32s, trained: int, stretch: float) -> Rotary:
    """Ding et al. 2024."""
    short, long = (rope.required(key, list) for key in ("short_factor", "long_factor"))
    if not len(short) == len(long) == len(periods):
        raise Unsupported(f"longrope without {len(periods)} short and long factors")
    gain = math.sqrt(1 + math.log(max(rope.get("factor", stretch), 1)) / math.log(trained))
    near, far = (1 / (np.array(factors, np.float32) * periods) for factors in (short, long))
    return Rotary(near, rope.get("attention_factor", gain), far, trained)


def _blend(periods: Float32s, kept: NDArray[np.generic], factor: float) -> Float32s:
    """Slow each frequency down by `factor`, except for the fraction of it that is `kept`."""
    share = kept.astype(np.float32)
    return (share / periods + (1 - share) / periods / factor).astype(np.float32)


_SCALINGS: dict[str, Callable[[Config, Float32s, int, float], Rotary]] = {
    "default": _unscaled,
    "linear": _linear,
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _longrope,
}

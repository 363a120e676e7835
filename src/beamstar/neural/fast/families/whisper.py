"""Whisper: BART's blocks with each norm before its sublayer, over two convolutions of audio."""

from dataclasses import replace

import numpy as np

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.families.bart import SIDES, BartParts
from beamstar.neural.fast.layers import MULTIPLE, Convolutions, Linear, Network, Tensor, Weight


def whisper(config: Config) -> Network:
    config.expect(scale_embedding=False)
    config.ignore("use_weighted_layer_sum", "classifier_proj_size", "median_filter_width")
    config.ignore("apply_spec_augment")
    for axis in ("time", "feature"):
        config.ignore(f"mask_{axis}_prob", f"mask_{axis}_length", f"mask_{axis}_min_masks")
    parts = BartParts(config, key_bias=False)
    width, parts.context = parts.width, config.size("max_target_positions", 448)
    lengths = config.size("max_source_positions"), parts.context
    encoder, decoder = (
        replace(
            parts.stack(side),
            positions=Weight(f"{side}.embed_positions.weight", (length, width)),
            last_norm=parts.norm(f"{side}.layer_norm"),
        )
        for side, length in zip(SIDES, lengths, strict=True)
    )
    first = _convolution("encoder.conv1", config.size("num_mel_bins"), width)
    convolutions = Convolutions(first, _convolution("encoder.conv2", width, width))
    encoder = replace(encoder, embedding=convolutions)
    return parts.network(encoder, decoder, logits_bias=False, head_name="proj_out")


def _convolution(name: str, channels: int, outputs: int) -> Linear:
    """A linear layer over three frames, one after another, each padded to whole vectors."""
    padding = -channels % MULTIPLE

    def by_frame(kernel: Tensor) -> Tensor:
        return np.pad(kernel.swapaxes(1, 2), ((0, 0), (0, 0), (0, padding))).reshape(outputs, -1)

    weight = Weight(f"{name}.weight", (outputs, channels, 3), view=by_frame)
    bias = Weight(f"{name}.bias", (outputs,))
    return Linear(3 * (channels + padding), outputs, (weight,), (bias,))

"""Marian (OPUS-MT): BART with sinusoidal positions, and no norm after the embeddings."""

from dataclasses import replace

import numpy as np

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.families.bart import SIDES, BartParts
from beamstar.neural.fast.layers import Network, Weight
from beamstar.neural.fast.positions import Float32s, Sinusoids


def marian(config: Config) -> Network:
    parts = BartParts(config)
    width = parts.width
    sinusoids = Sinusoids(10000.0 ** -(np.arange(0, width, 2) / width))
    shape = parts.context, width

    def fixed_table() -> Float32s:
        positions = np.arange(shape[0])
        return sinusoids.at(positions, positions)

    encoder, decoder = (
        replace(
            parts.stack(side),
            # A checkpoint that holds its own table overrides this one.
            positions=Weight(f"{side}.embed_positions.weight", shape, default=fixed_table),
            post_norm=True,
        )
        for side in SIDES
    )
    targets = config.size("decoder_vocab_size", config.size("vocab_size"))
    if not config.get("share_encoder_decoder_embeddings", True):
        decoder = replace(
            decoder, embedding=Weight("decoder.embed_tokens.weight", (targets, width))
        )
    return parts.network(encoder, decoder, logits_bias=True)

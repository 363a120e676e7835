"""M2M100 and NLLB: BART's blocks with each norm before its sublayer, and fairseq's sinusoids."""

import math
from dataclasses import replace

import numpy as np

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.families.bart import SIDES, BartParts
from beamstar.neural.fast.layers import Network
from beamstar.neural.fast.positions import Sinusoids


def m2m_100(config: Config) -> Network:
    config.assume(activation_function="relu", scale_embedding=True)
    parts = BartParts(config)
    pairs = parts.width // 2
    exponents = np.arange(pairs, dtype=np.float32) * -(math.log(10000) / max(pairs - 1, 1))
    frequencies = np.exp(exponents, dtype=np.float64).astype(np.float32)
    positions = Sinusoids(frequencies, pad_id=config.get("pad_token_id", 1))
    encoder, decoder = (
        replace(parts.stack(side), positions=positions, last_norm=parts.norm(f"{side}.layer_norm"))
        for side in SIDES
    )
    return parts.network(encoder, decoder, logits_bias=False)

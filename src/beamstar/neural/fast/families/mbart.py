"""mBART: BART with each norm before its sublayer, and one more at the end."""

from dataclasses import replace

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.families.bart import SIDES, BartParts
from beamstar.neural.fast.layers import Network


def mbart(config: Config) -> Network:
    parts = BartParts(config)
    encoder, decoder = (
        replace(
            parts.stack(side),
            positions=parts.learned_positions(side),
            first_norm=parts.norm(f"{side}.layernorm_embedding"),
            last_norm=parts.norm(f"{side}.layer_norm"),
        )
        for side in SIDES
    )
    return parts.network(encoder, decoder, logits_bias=True)

"""A Parakeet model as its `config.json` describes it: a conformer, and one of three heads."""

from collections.abc import Mapping
from dataclasses import dataclass

from beamstar._support.jit import JIT_IS_OFF
from beamstar.neural.fast.config import Config, Unsupported
from beamstar.neural.fast.families.fast_conformer import Conformer, fast_conformer, pointwise
from beamstar.neural.fast.layers import Description, Linear, Weight, linear


@dataclass(frozen=True, kw_only=True)
class TransducerHead:
    """The prediction network, which is an LSTM over the tokens so far, and the joint network."""

    embedding: Weight
    lstm: tuple[tuple[Linear, Linear], ...]  # each layer's gates, from its input and its state
    projection: Linear
    joint: Linear  # to the logits of the tokens, and then those of the durations
    durations: tuple[int, ...]  # none for RNN-T
    max_symbols: int


@dataclass(frozen=True, kw_only=True)
class Parakeet(Description):
    encoder: Conformer
    output: Linear
    """From the encoder to a CTC model's logits, or to the joint network."""
    transducer: TransducerHead | None
    vocab_size: int
    blank: int


def describe(values: Mapping[str, object]) -> Parakeet:
    """Raises `Unsupported` rather than guess."""
    if JIT_IS_OFF:
        raise Unsupported("running under NUMBA_DISABLE_JIT")
    config = Config(values)
    config.expect(quantization_config=None)
    encoder = fast_conformer(config.section("encoder_config"))
    if values["model_type"] == "parakeet_ctc":
        config.ignore("ctc_loss_reduction", "ctc_zero_infinity")
        size, blank = config.size("vocab_size", 1025), config.get("pad_token_id", 1024)
        output, head = pointwise("ctc_head", encoder.width, size), None
    else:
        size, blank = config.size("vocab_size", 8193), config.get("blank_token_id", 8192)
        head = _transducer_head(config, size, values["model_type"] == "parakeet_tdt")
        output = linear("encoder_projector", encoder.width, head.joint.inputs)
    if not 0 <= blank < size:
        raise Unsupported(f"a blank token of {blank} in a vocabulary of {size}")
    if unknown := config.unknown_keys():
        raise Unsupported(f"the config key {unknown[0]!r} (delete it if it has no effect)")
    return Parakeet(
        encoder=encoder,
        output=output,
        transducer=head,
        vocab_size=size,
        blank=blank,
        unused=r"\.num_batches_tracked$",
    )


def _transducer_head(config: Config, vocab_size: int, has_durations: bool) -> TransducerHead:
    config.expect(hidden_act="relu")
    width = config.size("decoder_hidden_size", 640)
    durations = config.get("durations", [0, 1, 2, 3, 4]) if has_durations else []
    if not all(type(each) is int and each >= 0 for each in durations):
        raise Unsupported(f"durations={durations!r:.40}")

    def gates(name: str) -> Linear:
        matrix = Weight(f"decoder.lstm.weight_{name}", (4 * width, width))
        bias = Weight(f"decoder.lstm.bias_{name}", (4 * width,))
        return Linear(width, 4 * width, (matrix,), (bias,))

    layers = range(config.size("num_decoder_layers", 2))
    return TransducerHead(
        embedding=Weight("decoder.embedding.weight", (vocab_size, width)),
        lstm=tuple((gates(f"ih_l{layer}"), gates(f"hh_l{layer}")) for layer in layers),
        projection=linear("decoder.decoder_projector", width, width),
        joint=linear("joint.head", width, vocab_size + len(durations)),
        durations=tuple(durations),
        max_symbols=config.size("max_symbols_per_step", 10),
    )

"""Llama and SmolLM2: RMSNorm, rotary positions, grouped queries and a gated feed-forward layer.

Most later decoders are Llama with a change or two, and start from `LlamaParts`.
"""

from collections.abc import Callable

from beamstar.neural.fast.config import Config, Unsupported
from beamstar.neural.fast.layers import (
    Attention,
    Block,
    FeedForward,
    Network,
    Norm,
    Stack,
    Weight,
    fused,
    linear,
    output_layer,
    rms_norm,
)
from beamstar.neural.fast.positions import Rotary, rope_settings, rotary


def llama(config: Config) -> Network:
    parts = LlamaParts(config)
    positions = rotary(config, rope_settings(config), parts.head_dim)
    attention_bias, mlp_bias = config.get("attention_bias", False), config.get("mlp_bias", False)
    config.expect(is_llama_config=True, rope_interleaved=False, sliding_window=None)
    config.expect(layer_types=["full_attention"] * parts.n_layers)
    return parts.network(
        lambda layer: Block(
            parts.attention(layer, positions, qkv_bias=attention_bias, out_bias=attention_bias),
            parts.feed_forward(layer, bias=mlp_bias),
        )
    )


class LlamaParts:
    """Llama's layers, under Llama's names."""

    def __init__(self, config: Config, *, activation: str | None = None) -> None:
        self._config = config
        self.width, self.inner = config.size("hidden_size"), config.size("intermediate_size")
        self.n_layers = config.size("num_hidden_layers")
        self.n_heads = config.size("num_attention_heads")
        self.n_kv_heads = config.size("num_key_value_heads", self.n_heads)
        self.head_dim = config.size("head_dim", self.width // self.n_heads)
        self.epsilon = config.get("rms_norm_eps", 1e-6)
        self.activation = activation or config.get("hidden_act", "silu")

    def norm(self, name: str, size: int | None = None) -> Norm:
        return rms_norm(name, size or self.width, self.epsilon)

    def attention(
        self,
        layer: int,
        positions: Rotary,
        *,
        window: int | None = None,
        qkv_bias: bool = False,
        out_bias: bool = False,
        head_norms: bool = False,
    ) -> Attention:
        name, size = f"layers.{layer}.self_attn", self.head_dim
        if window is not None and window < 1:
            raise Unsupported(f"sliding_window={window}")
        heads = {"q": self.n_heads, "k": self.n_kv_heads, "v": self.n_kv_heads}
        qkv = (linear(f"{name}.{x}_proj", self.width, n * size, qkv_bias) for x, n in heads.items())
        return Attention(
            norm=self.norm(f"layers.{layer}.input_layernorm"),
            projection=fused(*qkv),
            out=linear(f"{name}.o_proj", self.n_heads * size, self.width, out_bias),
            n_heads=self.n_heads,
            n_kv_heads=self.n_kv_heads,
            head_dim=size,
            scale=size**-0.5,
            rotary=positions,
            sliding_window=window,
            query_norm=self.norm(f"{name}.q_norm", size) if head_norms else None,
            key_norm=self.norm(f"{name}.k_norm", size) if head_norms else None,
        )

    def feed_forward(self, layer: int, *, bias: bool = False) -> FeedForward:
        name = f"layers.{layer}.mlp"
        return FeedForward(
            norm=self.norm(f"layers.{layer}.post_attention_layernorm"),
            gate=linear(f"{name}.gate_proj", self.width, self.inner, bias),
            up=linear(f"{name}.up_proj", self.width, self.inner, bias),
            activation=self.activation,
            down=linear(f"{name}.down_proj", self.inner, self.width, bias),
        )

    def sliding_layers(self, by_default: Callable[[int], bool]) -> list[bool]:
        """Whether each layer attends to a window only."""
        kinds = self._config.optional("layer_types", list)
        if kinds is None:
            return [by_default(layer) for layer in range(self.n_layers)]
        known = all(kind in ("full_attention", "sliding_attention") for kind in kinds)
        if not known or len(kinds) != self.n_layers:
            raise Unsupported(f"layer_types={kinds!r:.60}")
        return [kind == "sliding_attention" for kind in kinds]

    def network(self, block: Callable[[int], Block], *, embedding_scale: float = 1.0) -> Network:
        embedding = Weight("embed_tokens.weight", (self._config.size("vocab_size"), self.width))
        decoder = Stack(
            width=self.width,
            embedding=embedding,
            embedding_scale=embedding_scale,
            blocks=tuple(map(block, range(self.n_layers))),
            last_norm=self.norm("norm"),
        )
        head = output_layer(embedding, self._config.get("tie_word_embeddings", False))
        context = self._config.optional("max_position_embeddings", int)
        return Network(
            decoder=decoder,
            head=head,
            context=context,
            prefixes=("model.", ""),
            unused=r"\.inv_freq$",
        )

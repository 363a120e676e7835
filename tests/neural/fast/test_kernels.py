"""Each kernel beside its obvious twin in NumPy."""

import numpy as np
import pytest
from scipy import special

from beamstar.neural.fast.forward import Activations, Pass, lay_out
from beamstar.neural.fast.graph import Graph, Variable
from beamstar.neural.fast.kernels import encoder_attention, matmul
from beamstar.neural.fast.kernels.attention import Attend, scratch_words
from beamstar.neural.fast.kernels.microkernel import BFLOAT16, FLOAT16, FLOAT32, FORMATS, INT8
from beamstar.neural.fast.kernels.rowwise import LogSumExp
from beamstar.neural.fast.kernels.simd import LANES
from beamstar.neural.fast.layers import linear
from beamstar.neural.fast.stacks import Dense
from beamstar.neural.fast.weights.packed import Packer, as_float32
from beamstar.neural.fast.weights.store import Weights
from beamstar.search.top_k import PEAK_BLOCK


def dense(weight, bias=None, *, int8=False, activation=matmul.IDENTITY, threads=1):
    layer = linear("layer", weight.shape[1], len(weight), bias is not None)
    weights = Weights(layer, {"layer.weight": weight, "layer.bias": bias}, int8)
    return Dense(layer, activation, weights, threads)


def run(operation, scratch=0):
    graph = Graph(threads=1)
    graph.need_scratch(scratch)
    graph.add(operation, work=1)
    graph.run()


def padded(bias):
    """T5's terms and their reach, as the kernels take them."""
    reach = bias.shape[1] // 2
    return np.pad(bias, [(0, 0), (LANES, LANES)], mode="edge"), reach and reach + LANES


def as_bfloat16(weight):
    return (weight.view(np.uint32) >> 16).astype(np.uint16)


STORED = {
    "float32": (lambda weight: weight, FLOAT32),
    "bfloat16": (as_bfloat16, BFLOAT16),
    "bfloat16, widened": (lambda weight: as_float32(as_bfloat16(weight)), BFLOAT16),
    "float16": (lambda weight: weight.astype(np.float16), FLOAT16),
    "float16, widened": (lambda weight: weight.astype(np.float16).astype(np.float32), FLOAT16),
    "transposed": (np.asfortranarray, FLOAT32),
}


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("stored", STORED)
def test_products_equal_numpys(stored, int8):
    random = np.random.default_rng(0)
    for inputs, outputs, counts in ((48, 83, range(1, 27)), (3072, 40, [130])):
        weight = random.standard_normal((outputs, inputs), np.float32) / np.float32(inputs**0.5)
        weight, bias = STORED[stored][0](weight), random.standard_normal(outputs, np.float32)
        layer = dense(weight, bias, int8=int8)
        for rows in counts:
            x = random.standard_normal((rows, inputs), np.float32)
            expected = x.astype(float) @ as_float32(weight).T + bias
            np.testing.assert_allclose(layer(x), expected, atol=0.1 if int8 else 2e-5)
            assert (layer(x)[-1] == layer(x[-1:])[0]).all()


@pytest.mark.parametrize("stored", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("density", [0, 0.05, 1])
def test_leaving_zeros_out_changes_no_bit_of_a_short_sum(stored, density):
    random, layer = np.random.default_rng(0), linear("layer", 80, 40, bias=False)
    weight = STORED[stored][0](random.standard_normal((40, 80), np.float32))
    forward = Pass(Weights(layer, {"layer.weight": weight}, int8=False), threads=1)
    x = Activations(Variable(), Variable(), 80)
    out = forward.matmul(forward.stage(x, mostly_zero=True), layer, "out")
    for rows in (*range(1, 14), 50):
        values = random.standard_normal((rows, 80), np.float32) * (
            random.random((rows, 80)) < density
        )
        x.address.set(values)
        x.rows.set(rows)
        forward.graph.need_rows(rows)
        forward.graph.run()
        assert (out.address.array[:rows] == dense(weight)(values)).all()


def test_a_long_sum_of_like_terms_keeps_its_precision():
    """As in Pythia's output layer. One run of additions would be off by 1e-3."""
    random = np.random.default_rng(0)
    weight, x = (1 + random.random((rows, 768), np.float32) / 10 for rows in (512, 8))
    np.testing.assert_allclose(dense(weight)(x), x.astype(float) @ weight.T, rtol=0, atol=5e-4)


@pytest.mark.parametrize("stored", STORED)
def test_a_matrix_takes_the_smallest_exact_format_and_gives_its_rows_back(stored):
    convert, format = STORED[stored]
    weight = convert(np.random.default_rng(0).standard_normal((83, 48), np.float32))
    packed, ids = Packer().pack(weight, in_bytes=False), np.array([82, 0, 17, 31, 17])
    assert packed.format == (format if format in FORMATS else FLOAT32)
    assert (packed.rows(ids) == as_float32(weight)[ids]).all()
    assert Packer().pack(weight, in_bytes=True).format == INT8


def test_one_inexact_weight_keeps_a_matrix_in_float32():
    weight = np.ones((83, 48), np.float32)
    weight[-1, -1] = 1 + 2**-20
    assert Packer().pack(weight, in_bytes=False).format == FLOAT32


@pytest.mark.parametrize("width", [16, 32, 96, 512])
def test_int8_cannot_overflow_at_its_extremes(width):
    """A product is largest between a vector and itself. One spike is flat once it is turned."""
    random = np.random.default_rng(0)
    spikes, signs = np.eye(width)[:64], random.choice([-1, 1], (64, width))
    weight = np.vstack([spikes, signs, np.ones(width), random.standard_normal((200, width))])
    weight = (weight / np.linalg.norm(weight, axis=1, keepdims=True)).astype(np.float32)
    x = np.vstack([weight, -weight, 0 * weight[:1]])
    np.testing.assert_allclose(dense(weight, int8=True)(x), x @ weight.T, atol=0.03)


@pytest.mark.parametrize("int8", [False, True])
def test_nan_is_not_lost(int8):
    weight, x = np.ones((32, 96), np.float32), np.ones((2, 96), np.float32)
    weight[3, 0] = x[0, 0] = np.nan
    assert (np.isnan(dense(weight, int8=int8)(x)) == np.isnan(x @ weight.T)).all()


def test_one_huge_activation_does_not_drown_the_rest_in_int8():
    random = np.random.default_rng(0)
    weight, x = (random.standard_normal((rows, 512), np.float32) for rows in (64, 8))
    x[:, 5], weight[:, 5] = 300, 0
    error = dense(weight, int8=True)(x) - x @ weight.T
    assert error.std() < 0.25 * (x @ weight.T).std()  # Plain rounding would lose a third.


@pytest.mark.parametrize(
    ("activation", "function"),
    [
        (matmul.RELU, lambda x: np.maximum(x, 0)),
        (matmul.GELU, lambda x: x * special.ndtr(x)),
        (
            matmul.GELU_TANH,
            lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
        ),
        (matmul.SILU, lambda x: x * special.expit(x)),
    ],
)
def test_activations_equal_their_formulas(activation, function):
    x = np.concatenate([np.linspace(-12, 12, 1592), [-1e4, -200, -88, 0, 1e-9, 88, 200, 1e4]])
    x = x.astype(np.float32).reshape(-1, 16)
    layer = dense(np.eye(16, dtype=np.float32), activation=activation)
    np.testing.assert_allclose(layer(x), function(x.astype(float)), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("head_dim", "window", "cap", "reach"),
    [(16, 0, 0, 0), (64, 0, 0, 5), (112, 70, 0, 0), (256, 3, 2.0, 0)],
)
@pytest.mark.parametrize(("n_heads", "n_kv_heads"), [(2, 2), (4, 2), (6, 2), (29, 1)])
def test_attention_equals_numpys(n_heads, n_kv_heads, head_dim, window, cap, reach):
    random, capacity = np.random.default_rng(0), 301
    paths = [random.permutation(capacity)[:n].astype(np.int32) for n in [*range(1, 19), 256, 300]]
    trunk = random.permutation(capacity).astype(np.int32)
    paths += [trunk[:n] for n in range(1, 60)]  # a prompt
    for beams in range(2, 14):
        for _ in range(beams):
            own = random.integers(capacity, size=random.integers(6), dtype=np.int32)
            paths.append(np.append(trunk[beams : 5 * beams + random.integers(3)], own))
    cache = random.standard_normal((2, n_kv_heads, capacity, head_dim), np.float32)
    queries = random.standard_normal((len(paths), n_heads, head_dim), np.float32) / 4
    bias = random.standard_normal((n_heads, 2 * reach + 1), np.float32)
    scale = 1.0 if reach else 0.5

    def attend(queries, paths):
        out, sizes = np.empty_like(queries), (n_heads, n_kv_heads, head_dim)
        rows = len(paths), queries, n_heads * head_dim, *lay_out(paths)
        run(
            Attend(*rows, cache, capacity, *sizes, scale, window, cap, *padded(bias), out),
            scratch_words(capacity, head_dim),
        )
        return out

    found = attend(queries, paths)
    for row, path in enumerate(paths):
        kv_heads = np.arange(n_heads) * n_kv_heads // n_heads
        keys, values = cache[:, :, path[-window:]][:, kv_heads].astype(float)
        scores = np.einsum("hd,hkd->hk", queries[row], keys) * scale
        scores = cap * np.tanh(scores / cap) if cap else scores
        if reach:
            scores += bias[:, np.maximum(np.arange(1 - len(path), 1), -reach) + reach]
        expected = np.einsum("hk,hkd->hd", special.softmax(scores, axis=1), values)
        np.testing.assert_allclose(found[row], expected, atol=1e-5)
        assert (attend(queries[row : row + 1], [path])[0] == found[row]).all()


@pytest.mark.parametrize(("head_dim", "reach"), [(16, 0), (48, 5), (64, 0)])
def test_an_encoders_attention_equals_numpys(head_dim, reach):
    random, n_heads, lengths = np.random.default_rng(0), 3, [1, 2, 15, 16, 33, 64, 131]
    spans = np.array([(sum(lengths[:i]), n, at) for i, n in enumerate(lengths) for at in range(n)])
    qkv = random.standard_normal((len(spans), 3, n_heads, head_dim), np.float32)
    bias = random.standard_normal((n_heads, 2 * reach + 1), np.float32) * (reach > 0)
    out, scale = np.empty_like(qkv[:, 0], order="C"), 1.0 if reach else 0.25
    sizes = n_heads, head_dim, scale, *padded(bias)
    operation = encoder_attention.EncoderAttend(len(spans), qkv, spans, *sizes, out)
    run(operation, encoder_attention.scratch_words(max(lengths), head_dim))
    for row, (start, count, position) in enumerate(spans):
        _, keys, values = qkv[start : start + count].astype(float).transpose(1, 2, 0, 3)
        scores = np.einsum("hd,hkd->hk", qkv[row, 0], keys) * scale
        scores += bias[:, np.clip(np.arange(count) - position, -reach, reach) + reach]
        expected = np.einsum("hk,hkd->hd", special.softmax(scores, axis=1), values)
        np.testing.assert_allclose(out[row], expected, atol=2e-5)


@pytest.mark.parametrize("width", [1, 83, 1024, 5003])
def test_the_log_sum_exp_equals_scipys(width):
    logits = 5 * np.random.default_rng(0).standard_normal((4, width), np.float32)
    logits[1] = np.linspace(-300, 300, width)
    logits[2, 1:] = -np.inf
    logits[3, 0], out = np.nan, np.empty(4)
    expected = np.maximum.reduceat(logits, range(0, width, PEAK_BLOCK), axis=1)
    peaks = np.empty_like(expected)
    run(LogSumExp(4, logits, width, out, peaks))
    assert (peaks[:3] == expected[:3]).all()
    np.testing.assert_allclose(out, special.logsumexp(logits.astype(float), axis=1), atol=1e-6)

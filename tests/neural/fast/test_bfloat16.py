"""Products in bfloat16, beside NumPy's of the same rounded numbers."""

import numpy as np
import pytest
from scipy import special

from beamstar.neural.fast.forward import Activations, Pass
from beamstar.neural.fast.graph import Graph, Variable
from beamstar.neural.fast.kernels import encoder_attention
from beamstar.neural.fast.kernels.bfloat16 import HAS_PAIRS
from beamstar.neural.fast.layers import linear
from beamstar.neural.fast.weights.packed import as_float32
from beamstar.neural.fast.weights.store import Weights


def rounded(x):
    """To the nearest bfloat16, and a tie to the even one."""
    bits = x.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16)


def as_computed(x):
    x = as_float32(x)
    return (as_float32(rounded(x)) if HAS_PAIRS else x).astype(float)


def product(weight, x, threads):
    layer = linear("layer", weight.shape[1], len(weight), bias=False)
    forward = Pass(Weights(layer, {"layer.weight": weight}, int8=False), threads, bfloat16=True)
    given = Activations(Variable(), Variable(), layer.inputs)
    out = forward.matmul(forward.stage(given), layer, "out")
    given.address.set(x)
    given.rows.set(len(x))
    forward.graph.need_rows(len(x))
    forward.graph.run()
    return out.address.array[: len(x)]


@pytest.mark.parametrize("stored", [np.float32, np.float16, rounded])
def test_a_product_is_that_of_the_rounded_numbers_whatever_the_batch(stored):
    """On a processor without the instruction, nothing is rounded."""
    random = np.random.default_rng(0)
    for inputs, outputs, counts in ((48, 83, range(1, 27)), (3072, 40, [130])):
        weight = stored(random.standard_normal((outputs, inputs), np.float32) / inputs**0.5)
        for rows in counts:
            x = random.standard_normal((rows, inputs), np.float32)
            found = product(weight, x, threads=2)
            np.testing.assert_allclose(found, as_computed(x) @ as_computed(weight).T, atol=2e-5)
            assert (found[-1] == product(weight, x[-1:], threads=1)[0]).all()


@pytest.mark.parametrize("head_dim", [16, 48, 64])
def test_attention_is_that_of_the_rounded_numbers(head_dim):
    random, n_heads, lengths = np.random.default_rng(0), 3, [1, 2, 15, 16, 33, 64, 131]
    spans = np.array([(sum(lengths[:i]), n, at) for i, n in enumerate(lengths) for at in range(n)])
    qkv = random.standard_normal((len(spans), 3, n_heads, head_dim), np.float32)
    out, graph = np.empty_like(qkv[:, 0], order="C"), Graph(threads=1)
    graph.need_scratch(encoder_attention.scratch_words(max(lengths), head_dim))
    sizes = n_heads, head_dim, 0.25, 0, 0
    graph.add(encoder_attention.EncoderAttend(len(spans), qkv, spans, *sizes, out, in_pairs=1), 1)
    graph.run()
    qkv = as_computed(qkv)
    for row, (start, count, _) in enumerate(spans):
        _, keys, values = qkv[start : start + count].transpose(1, 2, 0, 3)
        weights = special.softmax(np.einsum("hd,hkd->hk", qkv[row, 0], keys) / 4, axis=1)
        expected, size = (np.einsum("hk,hkd->hd", weights, v) for v in (values, np.abs(values)))
        assert (np.abs(out[row] - expected) < size / 240).all()  # Each weight is rounded too.

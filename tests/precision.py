"""How near to a model's exact scores any float32 implementation can be expected to come.

That depends on the model. The tiny "flan" has unscaled attention and logits of 40, and magnifies
each rounding a hundred times more than the tiny "gpt2" does: transformers' own float32 scores are
3e-4 from its float64 ones, in a direction that changes with the processor's order of additions.
So a fixed tolerance is either too tight for one model or too loose for the other.
"""

import copy

import numpy as np
import torch
from tiny_models import true_log_probs

EPSILON = float(np.finfo(np.float32).eps)
# Both engines, and transformers itself, lie within 1.2 times the effect of one rounding on every
# tiny model. The rest is room for other orders of addition.
MARGIN = 10


def disturbed(model, size):
    """A float64 copy of the model, with each weight off by a random share of about `size`."""
    twin, generator = copy.deepcopy(model).double(), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in twin.parameters():
            weight *= 1 + size * torch.randn(weight.shape, generator=generator, dtype=weight.dtype)
    return twin


def next_log_probs(model, rows):
    """A float64 model's scores after each `(input, output)`."""
    inputs = [input.double() if torch.is_tensor(input) else input for input, _ in rows]
    outputs = [output for _, output in rows]
    return np.array([true_log_probs(model, *row)[-1] for row in zip(inputs, outputs, strict=True)])


def exact_and_tolerance(model, rows):
    """The float64 scores after each `(input, output)`, and how far float32 may stray from them.

    A stable float32 computation gives the exact answer for weights that are off by about one
    rounding each. The tolerance is a multiple of what that does to these very scores.
    """
    exact = next_log_probs(disturbed(model, 0), rows)
    return exact, MARGIN * np.abs(next_log_probs(disturbed(model, EPSILON), rows) - exact).max()

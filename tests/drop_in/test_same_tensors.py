"""`beamstar.generate` and `custom_generate` give the tensors of transformers' `generate`."""

import warnings
from functools import cache, partial

import pytest
import torch
import transformers as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import V, tiny

import beamstar

pytestmark = pytest.mark.slow

TOKEN = st.integers(3, V - 1)
BATCH = st.lists(st.lists(TOKEN, min_size=1, max_size=6), min_size=1, max_size=3)


class Alternating(tf.LogitsProcessor):
    """It remembers the step, and goes by the row's place in the batch."""

    calls = 0

    def __call__(self, input_ids, scores):
        self.calls += 1
        rows = torch.arange(len(scores))
        return scores.index_put((rows, (7 * rows + self.calls) % V), torch.tensor(1.5), True)


class StopAtMultiple(tf.StoppingCriteria):
    def __call__(self, input_ids, scores, **kwargs):
        return input_ids[:, -1] % 5 == 0


def allowed(batch_id, ids):
    return [1, *range(3 + batch_id + int(ids[-1]) % 3, V, 4)]


OPTIONS = {
    "eos_token_id": st.sampled_from([[1, *range(60, V)], [1, *range(75, V)], None]),
    "pad_token_id": st.sampled_from([0, 4]),
    "min_new_tokens": st.integers(1, 3),
    "repetition_penalty": st.sampled_from([0.7, 1.6]),
    "encoder_repetition_penalty": st.just(1.5),
    "no_repeat_ngram_size": st.integers(1, 3),
    "sequence_bias": st.just([[[9], 4.0], [[9, 12], 6.0], [[40], -3.0]]),
    "bad_words_ids": st.just([[token] for token in range(10, 30)] + [[9, 12]]),
    "forced_bos_token_id": TOKEN,
    "forced_eos_token_id": st.just(1),
    "suppress_tokens": st.sampled_from([[*range(30, 50)], [*range(5, V)]]),
    "begin_suppress_tokens": st.just([*range(40)]),
    "renormalize_logits": st.just(True),
    "length_penalty": st.sampled_from([0.0, 2.0, -1.0]),
    "early_stopping": st.sampled_from([True, "never", None]),
    "num_return_sequences": st.just(2),
    "return_dict_in_generate": st.just(True),
    "output_scores": st.just(True),
    "output_logits": st.just(True),
    "do_sample": st.just(True),
    "prefix_allowed_tokens_fn": st.just(allowed),
    "logits_processor": st.just(Alternating),
    "stopping_criteria": st.just(StopAtMultiple),
}


@st.composite
def calls(draw):
    names = draw(st.sets(st.sampled_from(list(OPTIONS)), max_size=6))
    options = {name: draw(OPTIONS[name]) for name in sorted(names | {"eos_token_id"})}
    options |= {"num_beams": draw(st.integers(1, 4)), "max_new_tokens": draw(st.integers(3, 8))}
    if options.keys() & {"output_scores", "output_logits"}:
        options["return_dict_in_generate"] = True
    if options["num_beams"] == 1 and "do_sample" not in options:
        options.pop("num_return_sequences", None)
    if options["num_beams"] > 1 and options.keys() & {
        "suppress_tokens",
        "prefix_allowed_tokens_fn",
    }:
        options.pop("do_sample", None)  # With too few tokens to draw, transformers itself fails.
    return options


def padded(rows, left):
    tensors = [torch.tensor(row) for row in rows]
    side = "left" if left else "right"
    ids = torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side=side)
    return {"input_ids": ids, "attention_mask": (ids != 0).long()}


def run(generate, batch, options):
    fresh = dict(options)
    for name, kind in (
        ("logits_processor", tf.LogitsProcessorList),
        ("stopping_criteria", tf.StoppingCriteriaList),
    ):
        if name in fresh:
            fresh[name] = kind([fresh[name]()])
    torch.manual_seed(0)
    try:
        return generate(**batch, **fresh)
    except RuntimeError as error:  # Options may leave nothing to draw.
        return str(error)


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, str):
        assert ours == theirs
    elif isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours, theirs)
    else:
        fields = {name: value for name, value in theirs.items() if not isinstance(value, tf.Cache)}
        torch.testing.assert_close(dict(ours), fields, atol=1e-3, rtol=1e-4, equal_nan=True)


@pytest.mark.parametrize("name", ["gpt2", "llama", "t5", "bart", "alibi"])
@settings(max_examples=settings().max_examples // 2)
@given(BATCH, calls(), st.booleans())
def test_any_call_gives_generates_tensors(name, rows, options, custom):
    model = cached_tiny(name)
    batch = padded(rows, left=not model.config.is_encoder_decoder)
    drop_in = partial(beamstar.generate, model)
    if custom:
        drop_in = partial(model.generate, custom_generate=beamstar.custom_generate)
    with warnings.catch_warnings(action="error", category=beamstar.BeamstarWarning):  # no fallback
        ours = run(drop_in, batch, options)
    assert_same(ours, run(model.generate, batch, options))


cached_tiny = cache(tiny)

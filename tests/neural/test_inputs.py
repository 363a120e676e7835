"""What tokenizers and processors make, as inputs."""

import numpy as np
import pytest
import tiny_tokenizers as kinds
import torch
from tiny_tokenizers import model_for

from beamstar import (
    BeamstarError,
    BeamstarWarning,
    astar_search,
    beam_search,
    constrain,
    iter_beam_search,
    load_model,
)

pytestmark = pytest.mark.slow

TEXTS = ["The review is Positive", "the", "they say so"]


def load(name="gpt2", **options):
    tokenizer = kinds.byte_level(**{"pad_token": "<|end|>"} | options)
    return load_model(model_for(tokenizer, name), tokenizer=tokenizer)


def outputs(scorer, inputs, search=beam_search):
    return [result.hypotheses[0] for result in search(scorer, inputs, max_length=3)]


@pytest.mark.parametrize("name", ["gpt2", "t5"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_batch_gives_the_outputs_of_its_texts(name, side):
    scorer = load(name, padding_side=side)
    tokenizer, expected = scorer.tokenizer, outputs(scorer, TEXTS)
    padded = tokenizer(TEXTS, padding=True, return_tensors="pt")
    for inputs in (
        padded,
        dict(padded),
        dict.fromkeys(TEXTS),
        padded.input_ids,
        padded.input_ids.tolist(),
        tokenizer(TEXTS),
        tokenizer(TEXTS, padding="max_length", max_length=20, return_tensors="np"),
        tokenizer(TEXTS, return_token_type_ids=True),
        [tokenizer(text, return_tensors="pt") for text in TEXTS],
    ):
        assert outputs(scorer, inputs) == expected
    assert outputs(scorer, tokenizer(TEXTS[0])) == expected[:1]


def test_a_batch_reaches_through_constraints_and_astar():
    scorer = load()
    batch = scorer.tokenizer(TEXTS, padding=True, return_tensors="pt")
    constrained = constrain(scorer, allowed=["the", "user"])
    assert outputs(constrained, batch, astar_search) == outputs(constrained, TEXTS, astar_search)


def test_a_bad_row_of_a_padded_batch_fails_alone():
    scorer = load(pad_token="<|endoftext|>")
    pad = scorer.tokenizer.pad_token_id
    with pytest.warns(BeamstarWarning, match="taken for padding"):
        padded, bad, full = iter_beam_search(scorer, [[5, pad], [10**9, 7], [5, 6]], max_length=2)
    assert bad.stop_reason == "error" and "(index 1): token 1000000000" in bad.reason
    alone = iter_beam_search(scorer, [[5], [5, 6]], max_length=2)
    assert [padded.text, full.text] == [result.text for result in alone]


def test_padding_with_the_end_token_and_no_mask_gets_a_note():
    scorer = load(pad_token="<|endoftext|>", padding_side="left")
    texts = [f"<|endoftext|>{text}" for text in TEXTS]
    ids = scorer.tokenizer(texts, padding=True, return_tensors="pt").input_ids
    with pytest.warns(BeamstarWarning, match="taken for padding"):
        assert outputs(scorer, ids) == outputs(scorer, texts)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"pixel_values": [[0.5]]}, "reads input_ids, and the batch has pixel_values"),
        ({"input_ids": [[5, 6]], "attention_mask": [[1]]}, "does not have the shape"),
        ({"input_ids": [[5]], "decoder_input_ids": [[5]]}, "has decoder_input_ids"),
        ({"input_ids": [[5]], "token_type_ids": [[1]]}, "has token_type_ids"),
        ([{"input_ids": [[5], [6]]}], "holds a batch of 2"),
        (np.zeros((2, 3)), "list of token ids"),
        (torch.tensor([5, 6]), "list of token ids"),
    ],
)
def test_a_batch_that_cannot_be_read_is_refused(inputs, cause):
    with pytest.raises(BeamstarError, match=cause):
        beam_search(load(), inputs)

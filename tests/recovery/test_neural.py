"""Neural recovery, with a small real model."""

from collections import Counter
from itertools import pairwise, permutations

import pytest

from beamstar import BeamstarError, Trace, fuse, load_model, recover

pytestmark = pytest.mark.slow

NAME = "hf:distilbert/distilgpt2"


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("transformers")
    return load_model(NAME, threads=1)


@pytest.fixture(scope="module")
def by_transformers(model):
    """A sentence's log-probability, with any end mark after it."""
    import torch
    from transformers import AutoModelForCausalLM

    peer = AutoModelForCausalLM.from_pretrained(NAME.removeprefix("hf:"))

    def score(text):
        ids = torch.tensor([model.tokenizer.bos_token_id, *model.text_tokenizer.encode(text)])
        with torch.no_grad():
            rows = peer(ids[None]).logits[0].log_softmax(-1)
        ending = rows[-1, [model.text_tokenizer.encode(mark)[0] for mark in ".?!"]].logsumexp(0)
        return float(rows[:-1].gather(1, ids[1:, None]).sum() + ending)

    return score


@pytest.mark.parametrize("weight", [0, 0.5])
def test_a_proof_holds_for_the_neural_score(model, by_transformers, weight):
    words, lm = ["Zxqvell", "was", "asleep"], load_model("default")
    texts = [" ".join(order) for order in permutations(words)]
    result = recover(words, neural=model, ngram_weight=weight, n_best=6)
    assert sorted(h.text for h in result.hypotheses) == sorted(texts)
    plain = [h for h in result.hypotheses if h.written.count('"') + h.written.count("(") == 0]
    scores = {h.text: by_transformers(h.written[:-1]) + weight * lm.score(h.text) for h in plain}
    assert result.optimal and result.bound == pytest.approx(max(scores.values()), abs=1e-2)
    assert {h.text: h.score for h in plain} == pytest.approx(scores, abs=1e-2)
    narrow = recover(words, neural=model, ngram_weight=weight, beam_width=2)
    assert (narrow.optimal, narrow.bound) == (False, None)


def test_a_lower_case_index_is_read_with_its_capitals(model, by_transformers):
    best = recover("obama said barack so", neural=model, ngram_weight=0).hypotheses[0]
    assert (best.text, best.written) == ("barack obama said so", "Barack Obama said so.")
    assert best.log_prob == pytest.approx(by_transformers("Barack Obama said so"), abs=1e-2)


def test_the_model_writes_what_the_index_lost_and_its_draft_is_rescored(model, by_transformers):
    words = [
        "however",
        "the",
        "u",
        "s",
        "spent",
        "1",
        "200",
        "on",
        "a",
        "new",
        "iphone",
        "app",
    ]
    best = recover(words, neural=model, starts_with=words).hypotheses[0]
    assert best.written == "However, the U.S. spent $1,200 on a new iPhone app."
    words = "we met at 10 30 p m"
    assert "10:30 p.m" in recover(words, neural=model, starts_with=words).hypotheses[0].written
    best = recover("us gave john smith the book", neural=model, effort="low").hypotheses[0]
    assert best.log_prob == pytest.approx(by_transformers(best.written[:-1]), abs=1e-2)


@pytest.mark.parametrize(("heuristic", "breaks"), [("lagrangian", "on"), ("unigram", "off")])
def test_every_kind_keeps_its_index(model, heuristic, breaks):
    words = ["the", "end", "of", "the", "zxqv", "war"]

    def best(bag, **options):
        options |= {"beam_width": 3, "heuristic": heuristic, "breaks": breaks}
        return recover(bag, neural=model, **options).hypotheses[0]

    assert Counter(best([*words, ",", "."]).tokens) == Counter([*words, ",", "."])
    repeated = best(words, kind="indicator", length=7).tokens
    assert (set(repeated), len(repeated)) == (set(words), 7)
    filled = best("end war", kind="stopwords", length=5)
    assert {t for place, t in enumerate(filled.tokens) if place not in filled.inserted} == {
        "end",
        "war",
    }
    pairs = Counter([*pairwise(words), ("good", "night")])
    assert not pairs - Counter(pairwise(best(pairs, kind="bigrams").tokens))


def test_the_order_of_the_bag_and_an_observer_change_nothing(model):
    trace = Trace()
    one = recover("we won the long war", neural=model, beam_width=4)
    other = recover("war long the won we", neural=model, beam_width=4, observer=trace)
    assert one.hypotheses == other.hypotheses and trace.steps == 6


def test_a_fused_model_is_a_neural_model(model):
    fused = fuse([(model, 1), (load_model("default"), 0.2)])
    assert recover("you thank much very", neural=fused, beam_width=4).text == "thank you very much"


def test_what_cannot_work_is_refused(model):
    with pytest.raises(BeamstarError, match="not with astar"):
        recover("a b", neural=model, search="astar")


def test_the_command(cli, model):
    done = cli("recover", "--neural", NAME, "--written", "you", "thank", "much", "very")
    assert done.stdout == "Thank you very much.\n"


def test_examples_outweigh_the_neural_model_on_their_template(model):
    examples = [f"{n}7{n} paused queue the job_{n}41 by was" for n in range(1, 9)]
    text = "979 paused queue the job_955 by was"
    assert recover(sorted(text.split()), neural=model, examples=examples, effort="low").text == text

import math

import numpy as np
import pytest
import toys
from hypothesis import given
from toys import SEEDS

from beamstar import BeamstarError, FunctionScorer, Tokenizer, astar_search, beam_search, load_model
from beamstar.steering.constrain import constrain
from beamstar.steering.fuse import fuse

ARPA = """\\data\\
ngram 1=4
ngram 2=1

\\1-grams:
-99\t<s>\t0
-1\t</s>
-1\tcat\t0
-2\tcats\t0

\\2-grams:
-0.5\tcat cats

\\end\\
"""


class Even(FunctionScorer):
    """Every subword is as likely as any other."""

    PIECES = (b"", b" cat", b"s", b" dog")

    def __init__(self):
        super().__init__(lambda _, prefixes: np.full((len(prefixes), 4), math.log(0.25)), 0)
        self.text_tokenizer = Tokenizer()
        self.text_tokenizer.pieces = self.PIECES


@pytest.fixture(scope="module")
def arpa(tmp_path_factory):
    path = tmp_path_factory.mktemp("fusion") / "cats.arpa"
    path.write_text(ARPA)
    return load_model(path)


@given(SEEDS)
def test_fusion_is_the_weighted_sum(seed):
    first, second = toys.random_model(4, holes=0.2), toys.random_model(4, ceiling=0.5)
    other = FunctionScorer(
        lambda xs, ps: second.next_log_probs([x + 1 for x in xs], ps), 0, max_log_prob=0.5
    )
    summed = FunctionScorer(
        lambda xs, ps: first.next_log_probs(xs, ps) + 0.3 * other.next_log_probs(xs, ps), 0
    )
    fused = fuse([(first, 1), (constrain(other, require=[[2]]), 0.3)])
    truth = toys.brute_force(summed, seed, max_length=4, keep=lambda tokens: 2 in tokens)
    toys.assert_exact(astar_search(fused, [seed], n_best=3, max_length=4)[0], truth, 3)


def test_an_arpa_model_and_a_natural_log_one_meet_in_natural_logs(arpa):
    size = len(arpa.text_tokenizer.pieces)
    even = FunctionScorer(lambda _, ps: np.full((len(ps), size), -math.log(size)), arpa.end_ids)
    (result,) = beam_search(constrain(fuse([(arpa, 1), (even, 1)]), allowed=["cat"]), [""])
    assert result.hypotheses[0].log_prob == pytest.approx(math.log(0.1 * 0.1 / size**2))


@pytest.mark.parametrize(
    ("tokens", "words"),
    [([1, 1, 2], math.log(10) * (-1 - 0.5 - 1)), ([3, 1], -7 + math.log(10) * (-1 - 1))],
)
def test_a_word_model_scores_a_subword_models_words(arpa, tokens, words):
    scorer = constrain(fuse([(Even(), 1), (arpa, 0.5)], unknown=-7), allowed=[tokens])
    (result,) = beam_search(scorer, [""])
    subwords = (len(tokens) + 1) * math.log(0.25)
    assert result.hypotheses[0].log_prob == pytest.approx(subwords + 0.5 * words, abs=1e-5)


def test_what_cannot_be_fused_is_named(arpa):
    three, four = toys.random_model(3), toys.random_model(4)
    with pytest.raises(BeamstarError, match=r"differ in their number of tokens: \[3, 4\]"):
        beam_search(fuse([(three, 1), (four, 1)]), [0])
    with pytest.raises(BeamstarError, match="same tokens"):
        fuse([(arpa, 1), (Even(), 1)])
    with pytest.raises(BeamstarError, match="weight"):
        fuse([(three, 1), (three, -1)])
    raw = FunctionScorer(lambda _, prefixes: np.full((len(prefixes), 3), 1 / 3), 0)
    with pytest.raises(BeamstarError, match=r"step 1.*no log-probability"):
        beam_search(fuse([(three, 1), (raw, 0.01)]), [0])


def test_constraints_that_fusion_would_lose_are_refused():
    words = constrain(toys.random_model(3, vocabulary=["$", "cat", "cats"]), ban="cats")
    held = constrain(Even(), no_repeat=1)
    for members in ([(Even(), 1), (words, 0.5)], [(Even(), 1), (fuse([(held, 1)]), 0)]):
        with pytest.raises(BeamstarError, match="constrain the fused scorer"):
            fuse(members)
    with pytest.raises(BeamstarError, match="stop_at would overrule"):
        constrain(fuse([(held, 1)]), stop_at="s")

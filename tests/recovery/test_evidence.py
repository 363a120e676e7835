"""The search under mixed evidence, against every permutation."""

from collections import Counter
from itertools import pairwise, permutations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beamstar import NgramModel, load_model, recover
from beamstar.recovery.cancellation import new_halt
from beamstar.recovery.evidence import future_cost
from beamstar.recovery.evidence.constraints import Gaps
from beamstar.recovery.evidence.facts import Evidence
from beamstar.recovery.evidence.solve import recover_from_evidence
from beamstar.recovery.options import RecoveryOptions

LM = NgramModel.train(["a b c a", "b b d", "c a d b a", "d c", "a a c b"], order=3)
WORDS = st.sampled_from("abcd")


def solve(evidence, gaps=None, **options):
    return recover_from_evidence(
        LM, evidence, gaps or Gaps(), RecoveryOptions(**options), new_halt()
    )[0]


def ngrams_of(text, size):
    return Counter(zip(*(text[start:] for start in range(size)), strict=False))


@given(st.lists(WORDS, min_size=1, max_size=6), st.sets(st.tuples(WORDS, WORDS)), st.sets(WORDS))
def test_the_best_text_with_the_same_pruned_index_is_found(text, vocabulary, ordered):
    def index(words):
        pairs = {pair: n for pair, n in ngrams_of(words, 2).items() if pair in vocabulary}
        return pairs, tuple(word for word in dict.fromkeys(words) if word in ordered)

    pairs, order = index(text)
    absent = frozenset(p for p in vocabulary if p not in pairs and set(p) <= set(text))
    found = solve(Evidence(words=Counter(text), ngrams=pairs, absent=absent, order=order))
    possible = {each for each in permutations(text) if index(each) == (pairs, order)}
    best = found.hypotheses[0]
    assert found.optimal and best.tokens in possible
    assert best.log_prob == pytest.approx(max(LM.score(" ".join(each)) for each in possible), 1e-5)
    for start, stop in best.certain:
        assert all("".join(best.tokens[start:stop]) in "".join(each) for each in possible)


@given(st.lists(WORDS, min_size=2, max_size=40), st.data())
def test_the_narrowest_beam_uses_every_word_and_pair(text, data):
    size = data.draw(st.integers(2, 4))
    ngrams = {g: n for g, n in ngrams_of(text, size).items() if data.draw(st.integers(0, 5))}
    words = {w: n for w, n in Counter(text).items() if w == text[0] or data.draw(st.booleans())}
    evidence = Evidence(words=words, ngrams=ngrams)
    gaps = data.draw(st.sampled_from([Gaps(), Gaps(3, ["z"]), Gaps(2, repeats=True)]))
    found = solve(evidence, gaps, beam_width=1)
    tokens = [token for token in found.hypotheses[0].tokens if token != "z"]
    assert Counter(tokens) >= Counter(words) and Counter(pairwise(tokens)) >= evidence.pairs()
    assert len(found.hypotheses[0].tokens) == evidence.counts().total() + gaps.places


@settings(max_examples=12)
@given(st.permutations(["to", "not", "you", "is", "cat", "he", "or", "said"]))
def test_a_proof_with_repeats_does_not_depend_on_the_future_cost(words):
    """From eight entries on, the future cost scores pairs. The reference scores words alone."""
    pairs = dict.fromkeys([*pairwise(words[:3]), tuple(words[3:5]), tuple(words[5:7])], 1)
    posed = Evidence(words=Counter(words), ngrams=pairs), Gaps(2, repeats=True)
    lm, options = load_model("default"), RecoveryOptions(beam_width=20_000)
    found = recover_from_evidence(lm, *posed, options, new_halt())[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(future_cost, "_FEWEST_ENTRIES", 100)
        reference = recover_from_evidence(lm, *posed, options, new_halt())[0]
    assert found.optimal and reference.optimal
    assert found.bound == pytest.approx(reference.bound)


def test_longer_ngrams_settle_what_pairs_leave_open():
    for text in ("abacad", "acabad"):
        found = solve(Evidence(words=Counter(text), ngrams=ngrams_of(text, 3)))
        assert "".join(found.hypotheses[0].tokens) == text


def test_the_model_chooses_among_alternatives_and_stop_words():
    alternatives = {"x": ("a", "b"), "y": ("c", "d")}
    evidence = Evidence(words={"x": 2, "y": 1}, ngrams={("y", "x"): 1}, alternatives=alternatives)
    texts = [
        " ".join([*words[:gap], "d", *words[gap:]])
        for path in ("xyx", "yxx")
        for words in product(*map(alternatives.get, path))
        for gap in range(4)
    ]
    best = solve(evidence, Gaps(1, ["d"])).hypotheses[0]
    assert best.log_prob == pytest.approx(max(map(LM.score, texts)), 1e-5)
    assert len(best.inserted) == 1 and not best.certain


@pytest.mark.parametrize("length", [26, 39, 40])
def test_breaks_are_searched_for_where_recover_searches_for_them(length):
    words = Counter(("dc" * length)[:length])  # The model likes "d c" as a whole sentence.
    found = solve(Evidence(words=words)).hypotheses[0], recover(words, LM).hypotheses[0]
    assert [len(best.sentences) > 1 for best in found] == [length >= 40] * 2

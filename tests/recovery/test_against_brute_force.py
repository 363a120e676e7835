from collections import Counter
from itertools import pairwise

import pytest
import recovery_reference as slow
from hypothesis import given
from hypothesis import strategies as st
from recovery_reference import models, texts

from beamstar import BeamstarError, recover
from beamstar.recovery.bounds import sinkhorn
from beamstar.recovery.solvers import auto, deepening

CLOSE = 1e-7

any_search = st.one_of(
    st.just({"search": "greedy"}),
    st.fixed_dictionaries(
        {
            "search": st.sampled_from(["auto", "beam", "astar"]),
            "heuristic": st.sampled_from(
                ["lagrangian", "admissible", "empirical", "unigram", "none"]
            ),
            "prune": st.sampled_from(["total", "normalized", "shortest"]),
            "beam_width": st.sampled_from([1, 2, 5, 1000]),
            "max_states": st.sampled_from([1, 3, 20, 100_000]),
            "n_best": st.sampled_from([1, 1, 3]),
        }
    ),
)
exact_search = st.sampled_from(
    [
        {},
        {"search": "astar", "heuristic": "lagrangian"},
        {"search": "astar", "heuristic": "admissible"},
        {"search": "beam", "heuristic": "unigram", "beam_width": 50_000},
    ]
)


@st.composite
def cases(draw, kinds=("counts", "stopwords", "indicator", "bigrams", "breaks", "marks")):
    """A model, a bag, its options, and the score of every feasible sequence of tokens."""
    lm, kind = draw(models), draw(st.sampled_from(kinds))
    if kind == "counts":
        words = draw(texts(6))
        return lm, words, {}, {order: slow.score(lm, order) for order in slow.permutations(words)}
    breaks = kind == "breaks" or draw(st.booleans())
    score = slow.best_split if breaks else slow.score
    options = {"breaks": "on" if breaks else "off"}
    if kind in ("bigrams", "one path"):
        sizes = [4, 4] if kind == "bigrams" else [6]
        pairs = [pair for size in sizes for pair in pairwise(draw(texts(size)))][:5] or [("a", "a")]
        scores = {}
        for way in slow.fragmentations(pairs):
            tokens, total = sum(way, ()), sum(score(lm, fragment) for fragment in way)
            scores[tokens] = max(total, scores.get(tokens, total))
        return lm, Counter(pairs), options | {"kind": "bigrams"}, scores
    if kind == "marks":
        words = [*draw(texts(3, least=0)), "d.", "e."]
        orders = [order for order in slow.permutations(words) if order[-1].endswith(".")]
        return lm, words, {}, {order: marked_score(lm, order) for order in orders}
    words = draw(texts(5 if kind == "breaks" else 3))
    if kind == "breaks":
        orders = slow.permutations(words)
    elif kind == "indicator":
        options |= {"kind": kind, "length": len(set(words)) + draw(st.integers(0, 2))}
        orders = slow.with_repeats(words, options["length"])
    else:
        stop_words = draw(st.sampled_from([["d", "e"], ["e"], ["a", "d", "ww"]]))
        length = len(words) + draw(st.integers(0, 2))
        options |= {"kind": kind, "length": length, "stop_words": stop_words}
        orders = slow.with_stop_words(words, stop_words, length)
    return lm, words, options, {order: score(lm, order) for order in orders}


def marked_score(lm, order):
    return sum(map(lm.score, " ".join(order).split(".")[:-1]))


def check_sound(lm, result, scores):
    best = max(scores.values())
    found = [hypothesis.log_prob for hypothesis in result.hypotheses]
    assert found == sorted(found, reverse=True)
    for hypothesis in result.hypotheses:
        assert hypothesis.log_prob <= scores[hypothesis.tokens] + CLOSE
        assert " ".join(hypothesis.sentences) == hypothesis.text
        by_sentence = sum(lm.score(text.replace(".", "")) for text in hypothesis.sentences)
        assert hypothesis.log_prob == pytest.approx(by_sentence, abs=CLOSE)
    assert len({hypothesis.tokens for hypothesis in result.hypotheses}) == len(found) > 0
    assert not result.optimal or found[0] == pytest.approx(best, abs=CLOSE)
    assert result.bound is None or result.bound >= best - CLOSE
    ranks = result.proved_ranks
    assert found[:ranks] == pytest.approx(sorted(scores.values(), reverse=True)[:ranks], abs=CLOSE)
    assert result.stop_reason != "proved" or ranks == len(found)


@pytest.mark.parametrize("kind", ["counts", "stopwords", "indicator", "bigrams", "breaks", "marks"])
class TestEachKind:
    @given(data=st.data(), searches=st.lists(any_search, min_size=4, max_size=4))
    def test_every_search_keeps_the_index_and_claims_only_what_is_true(self, kind, data, searches):
        lm, bag, options, scores = data.draw(cases([kind]))
        for search in searches:
            check_sound(lm, recover(bag, lm, **options, **search), scores)

    @given(data=st.data(), search=exact_search, n_best=st.sampled_from([1, 2, 7]))
    def test_exact_searches_prove_the_n_best(self, kind, data, search, n_best):
        lm, bag, options, scores = data.draw(cases([kind]))
        result = recover(bag, lm, n_best=n_best, **options, **search)
        check_sound(lm, result, scores)
        assert result.optimal and result.stop_reason == "proved"
        is_cut = any("fragments" in note for note in result.notes)  # Fragments give fewer.
        wanted = len(result.hypotheses) if is_cut else n_best
        expected = sorted(scores.values(), reverse=True)[:wanted]
        assert [h.log_prob for h in result.hypotheses] == pytest.approx(expected, abs=CLOSE)


@st.composite
def known_text(draw, orders):
    """Pieces of feasible orders. Those of one order fit together; those of two may conflict."""
    sources = [
        draw(st.sampled_from(sorted(orders))) for _ in range(draw(st.sampled_from([1, 1, 2])))
    ]

    def piece(where):
        order = draw(st.sampled_from(sources))
        size = draw(st.integers(1, min(3, len(order))))
        start = {"start": 0, "end": len(order) - size}.get(where)
        start = draw(st.integers(0, len(order) - size)) if start is None else start
        return order[start : start + size]

    return {
        "starts_with": piece("start") if draw(st.booleans()) else (),
        "ends_with": piece("end") if draw(st.booleans()) else (),
        "keep": [piece("anywhere") for _ in range(draw(st.integers(0, 3)))],
    }


@pytest.mark.parametrize(
    "kind", ["counts", "stopwords", "indicator", "one path", "breaks", "marks"]
)
@given(data=st.data(), rough=any_search, exact=exact_search, n_best=st.sampled_from([1, 3]))
def test_known_text_narrows_the_search_to_the_orders_that_hold_it(kind, data, rough, exact, n_best):
    lm, bag, options, scores = data.draw(cases([kind]))
    known = data.draw(known_text(scores))
    scores = {order: score for order, score in scores.items() if slow.holds(order, **known)}
    if not scores:
        with pytest.raises(BeamstarError, match=r"conflict|no document|needs"):
            recover(bag, lm, **options, **known)
        return
    check_sound(lm, recover(bag, lm, **options, **known, **rough), scores)
    result = recover(bag, lm, n_best=n_best, **options, **known, **exact)
    check_sound(lm, result, scores)
    assert result.optimal
    expected = sorted(scores.values(), reverse=True)[:n_best]
    assert [h.log_prob for h in result.hypotheses] == pytest.approx(expected, abs=CLOSE)


@pytest.mark.parametrize("kind", ["counts", "stopwords", "indicator", "breaks"])
def test_the_search_from_both_ends_proves_what_a_poor_start_leaves(kind, monkeypatch):
    """Small bags never get that far, so the bound, the beam and the local search are spoilt."""
    rounds, meet = [], deepening.meet
    monkeypatch.setattr(deepening, "meet", lambda *given: rounds.append(1) or meet(*given))
    monkeypatch.setattr(sinkhorn, "_COOLING", ((4.0, 0),))
    monkeypatch.setattr(auto, "_FIRST_WIDTH", 1)
    monkeypatch.setattr(auto, "local_search", lambda _space, _future, path, _halt: path)
    monkeypatch.setattr(deepening, "_FIRST_DEPTH", 0.5)
    monkeypatch.setattr(deepening, "_STAGES", [deepening._Stage(1, 1, float("inf"))] * 2)

    @given(data=st.data(), max_states=st.sampled_from([None, None, 12]))
    def check(data, max_states):
        lm, bag, options, scores = data.draw(cases([kind]))
        if data.draw(st.booleans()):
            known = data.draw(known_text([data.draw(st.sampled_from(sorted(scores)))]))
            scores = {order: score for order, score in scores.items() if slow.holds(order, **known)}
            options |= known
        result = recover(bag, lm, max_states=max_states, **options)
        check_sound(lm, result, scores)
        assert result.optimal or max_states

    check()
    assert rounds or kind not in ("counts", "breaks")  # The others seldom make a plain bag.


@given(lm=models, chunks=st.lists(texts(3), min_size=1, max_size=4), data=st.data())
def test_chunks_stay_whole_and_kept_text_may_span_them(lm, chunks, data):
    orders = {sum(order, ()) for order in slow.permutations(map(tuple, chunks))}
    known = data.draw(known_text([data.draw(st.sampled_from(sorted(orders)))]))
    scores = {order: slow.score(lm, order) for order in orders if slow.holds(order, **known)}
    line = "/".join(map(" ".join, chunks))
    check_sound(lm, recover(line, lm, chunks="/", **known, **data.draw(any_search)), scores)
    result = recover(list(map(" ".join, chunks)), lm, **known)
    check_sound(lm, result, scores)
    assert result.optimal


@given(lm=models, words=texts(7), search=any_search, shuffler=st.randoms())
def test_the_order_of_a_bag_changes_nothing(lm, words, search, shuffler):
    shuffled = shuffler.sample(words, len(words))
    results = [recover(bag, lm, **search) for bag in (words, " ".join(shuffled), Counter(shuffled))]
    assert len({(tuple(r.hypotheses), r.optimal, r.bound, r.expanded) for r in results}) == 1

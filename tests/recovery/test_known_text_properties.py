"""Known text with every kind of index, on the compiled path and the neural one."""

from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

import pytest
import recovery_reference as slow
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_scorer import SCORER, neural_score

from beamstar import BeamstarError, recover

pytestmark = [
    pytest.mark.parametrize("kind", ["counts", "stopwords", "indicator", "bigrams"]),
    pytest.mark.parametrize(
        "neural", [None, pytest.param(SCORER, marks=pytest.mark.slow)], ids=["compiled", "neural"]
    ),
]

STOP_WORDS = ["d", "e"]
WEIGHT = 0.4
EXAMPLES = max(10, settings().max_examples // 3)  # There are eight cases of each test.
rough_search = st.sampled_from(
    [
        {"effort": "low"},
        {"beam_width": 2},
        {"search": "greedy"},
        {"search": "beam", "beam_width": 1},
    ]
)


def index_of(document, kind):
    """A document is a tuple of fragments, which only pairs tell apart."""
    words = sum(document, ())
    return {
        "counts": Counter(words),
        "stopwords": Counter(word for word in words if word not in STOP_WORDS),
        "indicator": set(words),
        "bigrams": Counter(pair for fragment in document for pair in pairwise(fragment)),
    }[kind]


def documents_with(index, kind, length):
    if kind == "bigrams":
        return slow.fragmentations(index)
    if kind == "indicator":
        return {(order,) for order in slow.with_repeats(index, length)}
    return {(order,) for order in slow.with_stop_words([*index.elements()], STOP_WORDS, length)}


def holds(document, starts_with, ends_with, keep):
    return (
        slow.holds(document[0], starts_with=starts_with)
        and slow.holds(document[-1], ends_with=ends_with)
        and all(any(slow.holds(fragment, keep=[run]) for fragment in document) for run in keep)
    )


@st.composite
def known_text(draw, documents):
    """Pieces of `documents`. Those of one document fit together; those of two may conflict."""
    sources, size = st.sampled_from(documents), st.integers(0, 3)
    inner = draw(st.lists(sources.flatmap(st.sampled_from), max_size=2))
    return {
        "starts_with": draw(sources)[0][: draw(size)],
        "ends_with": draw(sources)[-1][::-1][: draw(size)][::-1],
        "keep": [words[draw(st.integers(0, len(words) - 2)) :][:3] for words in inner],
    }


def options_for(kind, neural, length):
    options = {"kind": kind, "stop_words": STOP_WORDS, "neural": neural, "jobs": 1}
    return options | {"length": None if kind == "bigrams" else length, "ngram_weight": WEIGHT}


def judge(lm, neural):
    """The objective, in the form of a model."""
    if neural is None:
        return lm
    return SimpleNamespace(score=lambda text: neural_score(text.split()) + WEIGHT * lm.score(text))


@settings(max_examples=EXAMPLES)
@given(lm=slow.models, breaks=st.booleans(), rough=rough_search, data=st.data())
def test_small_cases_equal_brute_force(kind, neural, lm, breaks, rough, data):
    if kind == "bigrams":
        pair = st.tuples(st.sampled_from(["a", "b", "c", "zz"]), st.sampled_from("abcd"))
        original = tuple(data.draw(st.lists(pair, min_size=1, max_size=3 if breaks else 5)))
    else:
        original = (("a", *data.draw(slow.texts(2 if breaks else 3))),)
    index, length = index_of(original, kind), len(original[0])
    every = sorted(documents_with(index, kind, length))
    known = data.draw(
        known_text(data.draw(st.lists(st.sampled_from(every), min_size=1, max_size=2)))
    )
    options = options_for(kind, neural, length) | known | {"breaks": "on" if breaks else "off"}
    score, scores = slow.best_split if breaks else slow.score, {}
    for document in every:
        if holds(document, **known):
            total = sum(score(judge(lm, neural), fragment) for fragment in document)
            scores[sum(document, ())] = max(total, scores.get(sum(document, ()), total))
    if not scores:
        with pytest.raises(BeamstarError, match=r"conflict|no document|needs"):
            recover(index, lm, **options)
        return
    best = max(scores.values())
    exact = recover(index, lm, **options, beam_width=5_000)
    assert exact.optimal
    for result in exact, recover(index, lm, **options, **rough):
        [found] = result.hypotheses
        assert found.score <= scores[found.tokens] + 1e-3
        assert not result.optimal or found.score == pytest.approx(best, abs=1e-3)
        assert result.bound is None or result.bound >= best - 1e-3


@settings(max_examples=EXAMPLES)
@given(
    lm=slow.models,
    words=slow.texts(13, least=6),
    breaks=st.sampled_from(["on", "off"]),
    search=rough_search,
    data=st.data(),
)
def test_every_output_has_the_index_and_the_known_text(
    kind, neural, lm, words, breaks, search, data
):
    original = (("a", *words),)
    known, index = data.draw(known_text([original])), index_of(original, kind)
    options = options_for(kind, neural, len(words) + 1)
    [found] = recover(index, lm, breaks=breaks, **options, **known, **search).hypotheses
    assert index_of((found.tokens,), kind) == index and holds((found.tokens,), **known)
    assert len(found.confidence) == len(words)
    by_sentence = sum(map(judge(lm, neural).score, found.sentences))
    assert found.score == pytest.approx(by_sentence, abs=1e-3)

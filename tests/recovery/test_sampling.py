"""The sampler against exact distributions, and the neural search with a toy model."""

from collections import Counter
from contextlib import nullcontext
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
import recovery_reference as slow
from toy_scorer import SCORER, VOCABULARY, neural_score, trigram_rows

from beamstar import FunctionScorer, recover
from beamstar.recovery.bounds.lagrangian import per_word
from beamstar.recovery.cancellation import new_halt
from beamstar.recovery.graph.automaton import path_score
from beamstar.recovery.graph.stepper import Stepper
from beamstar.recovery.neural.search import all_paths
from beamstar.recovery.neural.surrogate import Surrogate
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.sampling.breaks import cut_run_ons
from beamstar.recovery.sampling.consensus import Agreement
from beamstar.recovery.sampling.context_model import EMPTY, SENTENCE_START, uniform_model
from beamstar.recovery.sampling.metropolis import sample
from beamstar.recovery.sampling.objective import Objective, SymbolWords
from beamstar.recovery.sampling.proposals import proposals_for
from beamstar.search.scorer import Limits


def ngram_objective(bag, **options):
    lm = slow.stupid_backoff_model(1, 3)
    problem = Recoverer(lm, RecoveryOptions(heuristic="none", **options)).compile(bag)
    symbols = SymbolWords(problem.space.label, np.zeros_like(problem.breaks), problem.breaks)
    return Objective(problem.space, 1.0, uniform_model(len(problem.texts)), symbols)


@pytest.mark.parametrize(
    ("bag", "options"),
    [
        ("a a b c d", {}),
        ("a b c", {"breaks": "on"}),
        ("a b c", {"kind": "indicator", "length": 4}),
        ("a a b c d e", {"keep": "c d", "ends_with": "e"}),
        ("a b b a a c c a a d", {"kind": "bigrams"}),
    ],
)
def test_a_chain_visits_each_path_as_often_as_it_is_likely(bag, options):
    objective = ngram_objective(bag, **options)
    paths = all_paths(objective.space, 1000)
    exact = np.exp([path_score(objective.space.automaton, path) / 2 for path in paths])
    proposals = proposals_for(objective, paths[0], 2.0)
    drawn, _ = sample(objective, proposals, paths[0], np.full(20_000, 2.0), 30, 0, new_halt())
    visits = Counter(map(tuple, drawn.tolist()))
    shares = np.array([visits.pop(tuple(path), 0) for path in paths]) / len(drawn)
    assert not visits
    assert np.abs(shares - exact / exact.sum()).sum() < 0.1


def test_the_consensus_joins_what_no_one_sample_has():
    objective = ngram_objective("a b c d e zz")
    texts = [[0, 1, 2, 4, 3, 5], [1, 0, 2, 3, 4, 5], [0, 1, 2, 3, 5, 4], [3, 4, 5, 0, 2, 1]]
    samples = list(map(np.array, texts))
    agreement = Agreement(objective.symbols, 6, samples, [1.0] * 4)
    found = agreement.consensus(objective.space, samples[-1], new_halt())
    assert found.tolist() == [0, 1, 2, 3, 4, 5]
    assert agreement.expected((0, 1), 1) == 0.5


def test_refinement_learns_what_bigrams_cannot_tell():
    lm, words = slow.arpa_model(2, 1), [*slow.WORDS, "yy", "zz"]
    best = max(slow.permutations(words), key=neural_score)
    result = recover(words, lm, neural=SCORER, effort="high", n_best=2)
    assert result.hypotheses[0].tokens == best and not result.optimal and result.bound is None


def test_threads_and_progress_change_nothing_and_effort_is_work():
    lm, words, steps = slow.arpa_model(2, 2), slow.WORDS * 4, []
    one = recover(words, lm, neural=SCORER, jobs=1)
    three = recover(
        words[::-1], lm, neural=SCORER, jobs=3, progress=lambda *_: nullcontext(steps.append)
    )
    assert (one.hypotheses, one.hypotheses[0].confidence) == (
        three.hypotheses,
        three.hypotheses[0].confidence,
    )
    assert sum(steps) == 100 and len(steps) > 2
    assert 2 * recover(words, lm, neural=SCORER, effort="low").expanded < one.expanded


def test_a_sentence_longer_than_the_context_is_read_through_windows():
    class Short(FunctionScorer):
        def limits(self, state):
            return Limits(room=9)

    def rows(inputs, prefixes):
        assert max(map(len, prefixes)) < 9
        return trigram_rows(inputs, prefixes)

    scorer, words = Short(rows, 0, vocabulary=VOCABULARY), slow.WORDS * 6
    best = recover(words, slow.arpa_model(2, 2), neural=scorer, effort="low").hypotheses[0]
    assert Counter(best.tokens) == Counter(words)
    assert best.log_prob == pytest.approx(neural_score(best.tokens), abs=1e-3)


def test_a_time_limit_gives_the_best_so_far():
    words = slow.WORDS * 40
    result = recover(words, slow.arpa_model(2, 2), neural=SCORER, effort="high", time_limit=1e-3)
    assert Counter(result.hypotheses[0].tokens) == Counter(words)
    assert (result.stop_reason, result.optimal) == ("time_limit", False)


@pytest.mark.parametrize("kind", ["counts", "bigrams"])
def test_run_on_sentences_are_cut_and_no_word_moves(kind):
    words = slow.WORDS * 16
    bag = words if kind == "counts" else list(pairwise(words))
    objective = ngram_objective(bag, kind=kind, keep="a b c")
    space, symbols = objective.space, objective.symbols
    path = first_path(space)
    cut = cut_run_ons(objective, path, 32)
    assert max(map(len, symbols.sentences(path))) > 32 >= max(map(len, symbols.sentences(cut)))
    assert (space.label[cut] == space.label[path]).all()
    assert path_score(space.automaton, cut) > -np.inf


def first_path(space):
    """The path that always takes its lowest symbol, which is one with no break."""
    multipliers = np.zeros(len(space.counters.counts))
    stepper = Stepper(
        space, per_word(space.automaton, space.counters, multipliers, 0.0, admissible=False)
    )
    state, path = stepper.start, []
    for left in range(space.counters.length, 0, -1):
        moves = stepper.moves([state], left)
        path.append(int(np.isfinite(moves.weight[0]).argmax()))
        state = stepper.after(state, moves, (0, path[-1]))
    return np.array(path)


def test_the_surrogate_does_not_learn_that_a_word_was_primed():
    bigrams = np.full((3, 4), 0.01, np.float32)
    surrogate, contexts = Surrogate(bigrams, bigrams[:1], 0), []
    prefixes = [(0, *[2] * gap, 1) for gap in range(9)] + [(*[2] * gap, 1) for gap in range(9)]
    for words in prefixes:
        contexts.append(reduce(surrogate.contexts.extend, words, (EMPTY, SENTENCE_START)))
    probs = np.full((len(prefixes), 4), 0.01, np.float32)
    probs[:9, 0] = 0.9  # wherever word 0 has been read before
    surrogate.observe(prefixes, prefixes, contexts, probs)
    model = surrogate.model()
    after_one = model.shared[model.states["shared_row"][contexts[0][1]]]
    assert 0.002 < np.exp(after_one[0]) < 0.011


def test_the_surrogate_doubts_a_word_that_follows_itself():
    probs = np.full((3, 4), 0.1, np.float32)
    surrogate = Surrogate(probs, probs[:1], 0)
    contexts = surrogate.contexts.extend((EMPTY, SENTENCE_START), 1)
    surrogate.observe(["read"], [(1,)], [contexts], probs[:1])
    for key in (1, "read"):
        assert np.exp(surrogate.row(key)) == pytest.approx([0.1, 0.005, 0.1, 0.1], abs=1e-3)

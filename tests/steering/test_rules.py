"""A user's own rule, special tokens, and long lists of phrases."""

from types import MappingProxyType

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import LATTICE, SEEDS, WORDS, subword_model, texts

from beamstar import (
    BeamstarError,
    BeamstarWarning,
    ConstraintProgress,
    FunctionScorer,
    Rule,
    astar_search,
    beam_search,
    constrain,
    fuse,
)


class Balanced(Rule):
    """Token 1 opens a bracket, and 2 closes it. The input is how deep they may nest."""

    description = "balances its brackets"

    def start(self, input):
        return 0, input % 3

    def advance(self, state, token):
        return state[0] + (token == 1) - (token == 2), state[1]

    def allowed(self, state):
        return np.arange(4) != 1 if state[0] == state[1] else None

    def banned(self, state):
        return {2} if state[0] == 0 else None

    def complete(self, state):
        return state[0] == 0


@given(SEEDS)
def test_a_users_rule_equals_brute_force(seed):
    def balanced(tokens):
        depths = np.cumsum([0] + [(token == 1) - (token == 2) for token in tokens])
        return depths.min() == depths[-1] == 0 and depths.max() <= seed % 3

    model = toys.random_model(4)
    truth = toys.brute_force(model, seed, max_length=5, keep=balanced)
    scorer = constrain(model, rules=[Balanced()])
    toys.assert_exact(astar_search(scorer, [seed], n_best=3, max_length=5)[0], truth, 3)


def test_a_users_rule_is_named_and_checked():
    scorer = constrain(toys.random_model(4), rules=Balanced(), prefix=[2])
    assert "balances its brackets" in beam_search(scorer, [1])[0].reason
    with pytest.raises(BeamstarError, match=r"instances of beamstar\.Rule"):
        constrain(LATTICE, rules=[Balanced])


@pytest.mark.parametrize("answer", [[1, 0, 1], np.array([1, 0, 1]), np.array([1.0, 0.0, 1.0])])
def test_an_answer_that_could_be_ids_or_a_mask_is_refused(answer):
    with pytest.raises(BeamstarError, match="ids or a mask"):
        beam_search(constrain(toys.random_model(3), function=lambda *_: answer), [0])


@pytest.mark.parametrize("answer", [np.array([0, -np.inf, 0]), [0.5, 0.2, 0.3]])
def test_scores_are_not_taken_for_ids(answer):
    with pytest.raises(BeamstarError, match="expected token ids"):
        beam_search(constrain(toys.random_model(3), function=lambda *_: answer), [0])


@pytest.mark.parametrize("answer", [[True, False, True], [0, 2], {0, 2}, np.array([2, 0])])
def test_a_plain_answer_is_taken(answer):
    scorer = constrain(toys.random_model(3), function=lambda *_: answer)
    (result,) = beam_search(scorer, [0], n_best=3, max_length=3)
    assert {token for found in result.hypotheses for token in found.tokens} == {0, 2}


class WithSpecials(toys.LongestMatch):
    special_tokens = MappingProxyType({"</s>": 0, "<s>": 5, "<x1>": 6})

    def __init__(self):
        super().__init__([b" a", b"a", b"1", b">", b"", b""])

    def encode(self, text):
        for name, token in self.special_tokens.items():
            before, found, after = text.partition(name)
            if found:
                return [*self.encode(before), token, *self.encode(after)]
        return super().encode(text)


def best_tokens(path, opening=(), **rules):
    """The best output of a model that wants to write `path`."""

    def next_log_probs(_, prefixes):
        rows = np.full((len(prefixes), 7), -9.0) - np.arange(7)
        for row, prefix in zip(rows, prefixes, strict=True):
            row[[*path, 0][min(len(prefix), len(path))]] = 0
        return rows

    model = FunctionScorer(next_log_probs, 0)
    model.text_tokenizer, model.continues_input = WithSpecials(), False
    model.text_tokenizer.opening = opening
    return (
        beam_search(constrain(model, **rules), [0], alpha=0, max_length=8)[0].hypotheses[0].tokens
    )


def test_a_special_tokens_name_means_that_token():
    assert best_tokens([2, 6, 2, 2], stop_at="<x1>") == (2, 6, 0)
    assert best_tokens([6, 2, 6, 2], stop_at="a<x1>") == (6, 2, 6, 0)
    assert best_tokens([6, 5, 2], stop_at=["1", ">", "a<x1>"]) == (6, 5, 2, 0)
    assert 6 not in best_tokens([2, 6, 2], ban="<x1>")
    assert 6 in best_tokens([2, 2], require="<x1>")
    assert best_tokens([2], prefix="<x1>a") == (6, 2, 0)


@pytest.mark.parametrize("entry", ["a", "<s>a", "<s>a</s>"])
def test_an_opening_or_end_token_comes_once(entry):
    assert best_tokens([], opening=[5], allowed=[entry]) == (5, 2, 0)


def test_a_grammar_lets_the_opening_through():
    assert best_tokens([5], opening=[5], regex="1>") == (5, 3, 4, 0)


@pytest.mark.parametrize("search", [beam_search, astar_search])
def test_an_output_is_spelled_for_its_context_and_shown_as_it_was_allowed(search):
    model = subword_model([b" yes", b"yes", b",", b" "])
    prompts = ["Say:", "Say:\n", "Say: ", 'Say "']
    results = search(constrain(model, allowed=["yes, yes"]), prompts)
    assert [result.text for result in results] == ["yes, yes"] * 4
    assert [result.hypotheses[0].tokens[0] for result in results] == [1, 2, 2, 2]


def test_entries_that_cannot_be_spelled_are_named_and_left_out():
    model = toys.random_model(10, vocabulary=WORDS)
    with pytest.warns(BeamstarWarning, match="1 of the allowed outputs left out.*'Łódź'"):
        scorer = constrain(model, allowed=["a", "Łódź", "b c"])
    assert sorted(texts(beam_search(scorer, [0], n_best=3)[0])) == ["a", "b c"]
    with pytest.warns(BeamstarWarning, match="'Łódź'"):
        scorer = constrain(model, one_of=[["Łódź", "x"]], ban=["Łódź"])
    assert "x" in beam_search(scorer, [0])[0].text
    with pytest.raises(BeamstarError, match="cannot spell 'Łódź'"):
        constrain(model, allowed=["Łódź"])


@pytest.mark.parametrize("search", [beam_search, astar_search])
def test_too_many_required_words_fail_without_a_model_call(search):
    words = [f"w{number}" for number in range(1001)]
    model = FunctionScorer(lambda *_: pytest.fail("it was called"), 0, vocabulary=words)
    (result,) = search(constrain(model, require=words[1:]), [0], max_length=3)
    assert result.stop_reason == "infeasible" and "995 more" in result.reason


OVERLAPPING = st.sampled_from(["a", "b", "a b", "b a", "c", "a-c", (1,), (1, 2), (4,)])


@given(st.lists(st.lists(OVERLAPPING, min_size=1, max_size=2), min_size=4, max_size=5))
def test_the_least_length_is_never_too_high(sets):
    scorer = constrain(subword_model([b" a", b" b", b" c", b" a-c", b" b a"]), one_of=sets)
    states = scorer.start([0])
    for _ in range(scorer.constraint_progress(states[0]).fewest_tokens):
        assert not any(scorer.constraint_progress(state).complete for state in states)
        states = [after for s in states for after in scorer.advance([s] * 5, range(1, 6))]


def test_a_steps_work_does_not_grow_with_the_required_words():
    def advanced(count):
        model, sizes = toys.random_model(250), []
        advance = model.advance
        model.advance = lambda states, tokens: sizes.append(len(tokens)) or advance(states, tokens)
        scorer = constrain(model, require=[[token] for token in range(1, count + 1)])
        (result,) = beam_search(scorer, [0], max_length=count + 5)
        assert set(result.hypotheses[0].tokens) >= set(range(1, count + 1))
        return max(sizes)

    assert advanced(100) < 1.3 * advanced(10)


def test_fusion_keeps_the_end_score_that_a_members_constraint_masked():
    model = toys.random_model(4)
    fused = fuse([(model, 0.5), (constrain(model, require=[[1]]), 2)])
    masked = fused.table(fused.start([7]), [9]).hints[0].masked_end_score
    assert masked == pytest.approx(2.5 * model.next_log_probs([7], [()])[0, 0])


@given(SEEDS)
def test_a_longer_alternative_is_taken_where_the_shortest_is_banned(seed):
    scorer = constrain(toys.random_model(50), one_of=[[[30], [31, 32, 33]]], ban=[[30]])
    assert "31 32 33" in beam_search(scorer, [seed], beam_width=3, max_length=7)[0].text


def test_a_rule_that_names_no_phrases_still_leads_the_beam():
    class NeedsRareToken(Rule):
        def complete(self, state):
            return 5 in state

        def progress(self, state):
            if self.complete(state):
                return ConstraintProgress()
            return ConstraintProgress(complete=False, tokens_left=1, next_tokens=[5])

    row = np.log([0.4, 0.2, 0.2, 0.1, 0.0999, 0.0001])
    model = FunctionScorer(lambda inputs, prefixes: np.tile(row, (len(prefixes), 1)), end_ids=[0])
    scorer = constrain(model, rules=[NeedsRareToken()])
    (result,) = beam_search(scorer, [0], beam_width=2, max_length=6, alpha=0)
    assert list(result.hypotheses[0].tokens) == [5, 0]

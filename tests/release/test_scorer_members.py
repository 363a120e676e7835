"""The optional members of release 0.1.0's Scorer work, whether overridden or called."""

import numpy as np
import pytest
from release import toy

import beamstar
from beamstar.search.scorer import Limits, Scorer, TableScorer
from beamstar.search.table import Table

END, THE, A, CAT, DOG, SLEEPS = range(6)
SEARCHES = [beamstar.beam_search, beamstar.astar_search]


class Bare(Scorer):
    """The three methods alone. A state is the input and the tokens after it."""

    end_ids = (END,)

    def __init__(self):  # It does not call Scorer's.
        self.started, self.calls = [], []

    def start(self, inputs):
        self.started += inputs
        return [(input, ()) for input in inputs]

    def advance(self, states, tokens):
        return [(s[0], (*s[1], token)) for s, token in zip(states, tokens, strict=True)]

    def log_probs(self, states):
        self.calls.append(states)
        return toy.next_log_probs(None, [state[1] for state in states])


class Full(Bare):
    """Every optional member. It writes capitals, and insists on the unlikely CAT twice."""

    max_log_prob, continuous, continues_input = 1.0, False, False

    def __init__(self):
        super().__init__()
        Scorer.__init__(self)
        self.asked_missing = False

    def table(self, states, room):
        values = self.log_probs(states) + 0.125  # Some scores are above zero.
        values[[not self.complete(state) for state in states], END] = -np.inf
        return Table.checked(values, len(states), self.max_log_prob, extras=list(room))

    def limits(self, state):
        return Limits(min_length=0, max_length=5, room=6)

    def size(self, input):
        return len(input)

    def text(self, tokens):
        return " ".join(toy.WORDS[token].upper() for token in tokens if token != END)

    def encode(self, text):
        return [toy.WORDS.index(word.lower()) for word in text.split()]

    def opening(self):
        return [A]

    def pieces(self):
        return [b"", *(f" {word.upper()}".encode() for word in toy.WORDS[1:])]

    def complete(self, state):
        return state[1].count(CAT) >= 2

    def conditions(self, state):
        return ["has two cats"]

    def owed(self, state):
        return max(0, 2 - state[1].count(CAT))

    def missing(self, state):
        self.asked_missing = True
        return self.owed(state), 0

    def wanted(self, state):
        return [CAT] if self.owed(state) else []


WRAPS = {
    "alone": lambda scorer: scorer,
    "constrained": lambda scorer: beamstar.constrain(scorer, no_repeat=4),
    "fused": lambda scorer: beamstar.fuse([(scorer, 1.0)]),
}


@pytest.fixture(params=WRAPS)
def wrap(request):
    return WRAPS[request.param]


@pytest.mark.parametrize("search", SEARCHES)
def test_three_methods_are_enough(search, wrap):
    (result,) = search(wrap(Bare()), [""], max_length=6)
    assert result.text == "2 4 5"


@pytest.mark.parametrize("search", SEARCHES)
def test_table_text_limits_and_max_log_prob_are_used(search, wrap):
    (result,) = search(wrap(Full()), [""])
    best = result.hypotheses[0]
    assert best.text == Full().text(best.tokens) and best.text.count("CAT") == 2
    assert best.extras == (5, 4, 3, 2, 1)[: len(best.tokens)]
    (roomy,) = search(wrap(Full()), [""], max_length=50)
    assert roomy.hypotheses[0].extras[0] == 6


def test_owed_missing_and_wanted_steer_a_narrow_beam(wrap):
    own = Full()
    (result,) = beamstar.beam_search(wrap(own), [""], beam_width=1)
    assert result.hypotheses[0].finished and result.text.count("CAT") == 2
    assert own.asked_missing


def test_conditions_explain_a_failure(wrap):
    (result,) = beamstar.beam_search(beamstar.constrain(wrap(Full()), allowed=["DOG"]), [""])
    assert not result.hypotheses and "has two cats" in result.reason


def test_complete_decides_whether_a_stop_string_may_end_an_output():
    class Wordy(Bare):
        text, encode, pieces = Full.text, Full.encode, Full.pieces

    class Fussy(Wordy):
        def complete(self, state):
            return CAT in state[1]

    def best(scorer):
        return beamstar.beam_search(beamstar.constrain(scorer, stop_at="DOG"), [""])[0].text

    assert (best(Wordy()), best(Fussy())) == ("A DOG", "THE CAT SLEEPS")


def test_encode_and_opening_spell_a_prefix(wrap):
    (result,) = beamstar.beam_search(beamstar.constrain(wrap(Full()), prefix="DOG"), [""])
    assert result.hypotheses[0].tokens[:2] == (A, DOG)


def test_pieces_find_a_banned_text(wrap):
    steered = beamstar.constrain(wrap(Full()), ban=["THE", "SLEEPS"])
    assert "THE" in beamstar.beam_search(wrap(Full()), [""])[0].text
    words = beamstar.beam_search(steered, [""])[0].text.split()
    assert "CAT" in words and not {"THE", "SLEEPS"} & set(words)


def test_size_sorts_the_inputs(wrap):
    own = Full()
    beamstar.beam_search(wrap(own), ["xx", "x", "xxx"], batch_size=2)
    assert own.started == ["xxx", "xx", "x"]


@pytest.mark.parametrize("joins", [True, False])
def test_continuous_decides_whether_ages_mix_in_a_call(joins, wrap):
    class Uneven(Bare):
        continuous = joins

        def limits(self, state):
            return Limits(state[0] - 1, state[0])

    own = Uneven()
    beamstar.beam_search(wrap(own), [2, 6, 6], batch_size=2)
    assert any(len({len(state[1]) for state in call}) > 1 for call in own.calls) == joins


def test_continues_input_decides_what_a_fused_model_reads():
    beside_answer, beside_text = Bare(), Bare()
    beamstar.beam_search(beamstar.fuse([(Full(), 1), (beside_answer, 1)]), ["source"])
    beamstar.beam_search(beamstar.fuse([(Bare(), 1), (beside_text, 1)]), ["source"])
    assert (beside_answer.started, beside_text.started) == ([""], ["source"])


def test_a_later_members_constraint_holds_in_a_fusion():
    fused = beamstar.fuse([(Bare(), 1), (Full(), 1)])
    (result,) = beamstar.beam_search(fused, [""], beam_width=1)
    assert result.hypotheses[0].finished and result.hypotheses[0].tokens.count(CAT) == 2


def test_an_override_may_call_the_default(wrap):
    class Bracketed(Bare):
        def text(self, tokens):
            return f"[{super().text(tokens)}]"

    class Loud(beamstar.FunctionScorer):
        def text(self, tokens):
            return super().text(tokens).upper()

    loud = Loud(toy.next_log_probs, END, vocabulary=toy.WORDS)
    texts = [beamstar.beam_search(wrap(own), [""])[0].text for own in (Bracketed(), loud)]
    assert texts == ["[2 4 5]", "A DOG SLEEPS"]


def test_a_table_scorer_needs_no_log_probs():
    class Tabled(TableScorer):
        end_ids, __init__, start, advance = (END,), Bare.__init__, Bare.start, Bare.advance

        def table(self, states, room):
            return Table(toy.next_log_probs(None, [state[1] for state in states]))

    own = Tabled()
    assert beamstar.beam_search(own, [""])[0].text == "2 4 5"
    assert own.log_probs(own.start([""])) == pytest.approx(np.log(toy.CHANCES[:1]))


def test_a_wrapper_answers_for_its_scorer(wrap):
    scorer = wrap(Full())
    (state,) = scorer.start([""])
    assert (scorer.max_log_prob, scorer.continuous, scorer.continues_input) == (1.0, False, False)
    assert (scorer.limits(state), scorer.size("xyz"), scorer.opening()) == ((0, 5, 6), 3, [A])
    assert (scorer.owed(state), scorer.missing(state)) == (2, (2, 0))
    assert (list(scorer.wanted(state)), scorer.complete(state)) == ([CAT], False)
    assert scorer.conditions(state)[0] == "has two cats"


@pytest.mark.parametrize("make", [toy.scorer, toy.ngram])
def test_each_member_can_be_called_on_a_built_in_scorer(make, wrap):
    scorer = wrap(make())
    (state,), tokens = scorer.start([""]), scorer.encode("the cat")
    assert scorer.text([*tokens, *scorer.end_ids]) == "the cat"
    assert [scorer.pieces()[token] for token in tokens] == [b" the", b" cat"]
    assert scorer.table([state], [9]).dense() == pytest.approx(scorer.log_probs([state]))
    assert (scorer.limits(state), scorer.size(""), scorer.opening()) == ((0, 100, None), 0, [])
    assert (scorer.owed(state), scorer.missing(state), [*scorer.wanted(state)]) == (0, (0, 0), [])
    assert scorer.complete(state) and all(isinstance(c, str) for c in scorer.conditions(state))
    assert scorer.continuous and scorer.continues_input
    assert scorer.max_log_prob >= scorer.log_probs([state]).max()


def test_a_constrained_scorer_tells_its_progress():
    scorer = beamstar.constrain(toy.scorer(), require=["the cat"])
    states = scorer.start([""])
    for token in (THE, CAT):
        states += scorer.advance(states[-1:], [token])
    assert [scorer.owed(state) for state in states] == [2, 1, 0]
    assert [scorer.missing(state) for state in states] == [(1, 0), (0, 1), (0, 0)]
    assert [scorer.complete(state) for state in states] == [False, False, True]
    assert THE in scorer.wanted(states[0]) and CAT in scorer.wanted(states[1])
    assert "the cat" in scorer.conditions(states[0])[0]


def test_text_needs_a_vocabulary():
    with pytest.raises(beamstar.BeamstarError, match="vocabulary"):
        Bare().encode("cat")
    with pytest.raises(beamstar.BeamstarError, match="vocabulary"):
        Bare().pieces()

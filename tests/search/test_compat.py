"""Ways to build on a Scorer that release 0.1.0 allowed."""

from release import toy

import beamstar


class Delegating(beamstar.Scorer):
    start = advance = log_probs = None

    def __init__(self, inner):
        names = "end_ids start advance log_probs table text encode pieces complete owed wanted"
        for name in names.split():
            setattr(self, name, getattr(inner, name))


def best(scorer, **options):
    return beamstar.beam_search(scorer, [""], max_length=6, **options)[0].text


def test_the_bound_members_of_another_scorer_are_overrides():
    assert "cat" in best(beamstar.constrain(Delegating(toy.scorer()), require=["cat"]))
    steered = beamstar.constrain(toy.scorer(), require=["a cat"])
    assert "a cat" in best(Delegating(steered), beam_width=1)


def test_a_vocabulary_may_be_a_class_attribute():
    class Own(beamstar.FunctionScorer):
        vocabulary, end_ids, next_log_probs = toy.WORDS, (0,), staticmethod(toy.next_log_probs)

        def __init__(self):
            pass

    assert best(Own()) == best(toy.scorer())


def test_the_keys_of_a_mapping_are_inputs():
    words_of = {"first": ["cat"], "second": ["dog"]}
    scorer = beamstar.constrain(toy.scorer(), require=words_of.get)
    first, second = beamstar.beam_search(scorer, words_of, max_length=6)
    assert "cat" in first.text and "dog" in second.text

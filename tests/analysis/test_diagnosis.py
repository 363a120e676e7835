import math

import pytest
import sacrebleu
import toys
from toys import LATTICE, M2, M3, WORDS

from beamstar import BeamstarError, FunctionScorer, beam_search
from beamstar.analysis.diagnose import diagnose
from beamstar.analysis.tune import tune
from beamstar.steering.constrain import constrain

# Greedy search takes `a`, and ends at .3; `b` ends at .4.
TRAP = {"": {"a": 0.6, "b": 0.4}, "a": {"c": 0.5, "d": 0.3, "x": 0.2}}


def test_planted_errors_get_their_known_verdicts():
    planted = [
        (TRAP, "b", "search_error", "better_found"),
        (TRAP, "a d", "model_error", "better_found"),
        (M2, "a", "model_error", "proved_best"),
        (M2, "a b", "correct", "proved_best"),
        (M2, "z", "out_of_reach", "proved_best"),
    ]
    models, references, verdicts, outcomes = zip(*planted, strict=True)
    found = diagnose(LATTICE, models, references, beam_width=1, alpha=0)
    assert [(case.verdict, case.astar) for case in found.cases] == [
        *zip(verdicts, outcomes, strict=True)
    ]
    first = found.cases[0]
    assert (first.output, first.better) == ("a c", "b")
    assert (first.output_score, first.reference_score) == pytest.approx(
        [*map(math.log, (0.3, 0.4))]
    )
    assert found.shares["model_error"] == found.shares["better_found"] == 0.4
    assert found.advice[0].startswith("For 40% of inputs, the model prefers its own output")


def test_a_wider_beam_cures_a_search_error():
    assert diagnose(LATTICE, [TRAP], ["b"], beam_width=2, alpha=0).shares["correct"] == 1


def test_the_reference_is_scored_under_the_searchs_objective():
    (case,) = diagnose(LATTICE, [M3], ["a d"], alpha=1, reward=0.5).cases
    assert case.reference_score == pytest.approx(math.log(0.175) / 3 + 1.5)
    assert diagnose(LATTICE, [M3], ["a d"], max_length=2).cases[0].verdict == "out_of_reach"


def test_a_better_output_is_found_where_the_budget_is_too_small_to_reach_its_end():
    long_trap = TRAP | {"b" + "a" * count: {"a": 1} for count in range(20)}
    found = diagnose(LATTICE, [long_trap], ["a d"], beam_width=1, alpha=0, max_expanded=3)
    assert found.cases[0].better == "b" + " a" * 20
    assert "mostly a much longer one" in found.advice[-1]


def test_a_reference_ends_with_its_likeliest_end_token():
    model = FunctionScorer(LATTICE.next_log_probs, [9, 0], vocabulary=WORDS)
    assert diagnose(model, [M3], ["a d"]).cases[0].verdict == "model_error"


def test_a_cut_output_is_named_first():
    found = diagnose(LATTICE, [toys.chain(5)], ["a"], max_length=3)
    assert found.cases[0].cut and "cut at the maximum length" in found.advice[0]


def test_a_spent_budget_decides_nothing():
    model = toys.random_model(10, vocabulary=WORDS)
    found = diagnose(model, [1], ["a b c d"], min_length=4, max_expanded=1, max_length=9)
    assert found.cases[0].astar == "undecided"


@pytest.mark.parametrize("tool", [diagnose, tune])
def test_inputs_and_references_must_pair_up(tool):
    with pytest.raises(BeamstarError, match="3 inputs and 2 references"):
        tool(LATTICE, [M2] * 3, ["a"] * 2)


@pytest.mark.parametrize("required", [[], ["x y"]])
def test_tune_equals_separate_runs_and_scores_no_prefix_twice(required):
    model, asked = toys.random_model(10), []

    def counted(seeds, prefixes):
        asked.extend(zip(seeds, prefixes, strict=True))
        return model.next_log_probs(seeds, prefixes)

    scorer = constrain(FunctionScorer(counted, 0, vocabulary=WORDS), require=required)
    seeds, options = list(range(12)), {"min_length": 4, "max_length": 9}
    references = [result.text for result in beam_search(scorer, seeds, beam_width=3, **options)]
    asked.clear()
    found = tune(scorer, seeds, references, widths=[1, 2, 3], alphas=[0, 0.7], **options)
    assert len(asked) == len(set(asked)) == found.expanded
    assert found.expanded < sum(trial.expanded for trial in found.trials) / 2
    for trial in found.trials:
        setting = {"beam_width": trial.beam_width, "alpha": trial.alpha}
        results = beam_search(scorer, seeds, **setting, **options)
        outputs = [result.text for result in results]
        assert trial.bleu == pytest.approx(sacrebleu.corpus_bleu(outputs, [references]).score)
        assert trial.expanded == sum(result.expanded for result in results)
    assert (found.best.beam_width, found.best.alpha, round(found.best.bleu)) == (3, 0.7, 100)


@pytest.mark.parametrize(("traps", "width"), [(1, 1), (15, 2)])
def test_tune_recommends_a_wider_beam_only_for_a_gain_beyond_noise(traps, width):
    def spelling(word):
        return {word[:i]: {word[i]: 1} for i in range(len(word))}

    trap = spelling("bcdpq") | TRAP
    models = [trap] * traps + [spelling("bcdpq")] * (30 - traps)
    found = tune(LATTICE, models, ["b c d p q"] * 30, widths=[1, 2, 4], alphas=[0])
    assert (found.best.beam_width, found.recommended.beam_width) == (2, width)


def test_tune_sweeps_iterators_and_shows_each_inputs_place():
    model, seen = toys.random_model(10, vocabulary=toys.WORDS), set()
    sweep = {"widths": iter([1, 2]), "alphas": iter([0, 1]), "max_length": 4}
    found = tune(model, [5, 6, 7], ["a"] * 3, observer=lambda step: seen.add(step.input), **sweep)
    assert [(t.beam_width, t.alpha) for t in found.trials] == [(1, 0), (1, 1), (2, 0), (2, 1)]
    assert seen == {0, 1, 2}


@pytest.mark.parametrize("word", ["b", "bc", "bcd"])
def test_tune_prefers_the_width_that_is_right_on_short_outputs(word):
    model = {word[:i]: {word[i]: 1} for i in range(len(word))} | TRAP
    found = tune(LATTICE, [model] * 5, [" ".join(word)] * 5, widths=[1, 2, 4], alphas=[0])
    assert (found.measure, found.best.beam_width, found.recommended.beam_width) == ("chrf", 2, 2)
    assert found.best.bleu == pytest.approx(100)

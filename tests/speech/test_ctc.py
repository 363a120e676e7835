"""The CTC decoder against the enumeration of every path."""

import itertools
import math
import re
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beamstar import BeamstarError, BeamstarWarning, NgramModel, ctc
from beamstar.speech.ctc import beam as beam_module

pytestmark = pytest.mark.filterwarnings(
    "ignore:the text is too small", "ignore:the labels can spell"
)
LINES = ["a b", "ab a", "b ab b", "a a b", "ba"]
ALPHABETS = {  # The labels, and what each writes.
    "characters": (["<pad>", "|", "a", "b"], ["", " ", "a", "b"]),
    "blank last": (["a", "b", " "], ["a", "b", " ", ""]),
    "sentencepiece": (["▁a", "b", "▁ab", "▁", "<unk>"], [" a", "b", " ab", " ", " ⁇ ", ""]),
    "wordpiece": (["[PAD]", "a", "b", "##a", "##b"], ["", " a", " b", "a", "b"]),
    "marks": (["", " ", "a", "-", "."], ["", " ", "a", "-", "."]),
    "marks in subwords": (["▁a", "a-", "-a.", "b", "?"], [" a", "a-", "-a.", "b", "?", ""]),
    "chinese": (["", "北", "京", "a", "京北"], ["", "北", "京", "a", "京北"]),
}
with warnings.catch_warnings(action="ignore"):
    MODELS = [None, *(NgramModel.train(LINES, 3, s) for s in ("kneser-ney", "stupid-backoff"))]
    MODELS.append(
        NgramModel.train(["A a-a. B a.", "A-a-b aa-a a?"], 3, "kneser-ney", lowercase=True)
    )
    MODELS.append(
        NgramModel.train(["北京 北 a", "北京北a 京a a- 北"], 2, "kneser-ney", "whitespace")
    )
MODELS.append(NgramModel.load(Path(__file__).parents[1] / "ngram/fixtures/kenlm/odd-trie.bin"))
BOOSTS = [{}, {"ab": 2.0, "bb": 1.0}, {"a b": 3.0, "b": 0.5, "a a b": 1.0}]
BOOSTS += [{"a": 1.0, "a-a": 2.0}, {"北京": 2.0, "京": 4.0, "a北": 1.0}]
UNIT = re.compile(r"[ab⁇]+|\S")


def words_of(text, lm):
    """The longest rows of units that the model knows; and for each, how many units have passed."""
    passed = 0
    for run in text.split():
        units = UNIT.findall(run)
        while units:
            known = (n for n in range(len(units), 0, -1) if "".join(units[:n]) in lm.vocabulary)
            count = next(known, 1)
            word, units, passed = "".join(units[:count]), units[count:], passed + count
            if word in lm.vocabulary or word not in "-.?":
                yield word, passed


def lm_log_prob(words, lm):
    """To a model of prose, a word after a full stop starts another sentence."""
    sentences = [[]]
    for word in words:
        if lm.tokenizer == "words" and word[0] not in "-.?" and {".", "?"} & set(sentences[-1]):
            sentences.append([])
        sentences[-1].append(word)
    return sum(lm.with_tokenizer("whitespace").score(" ".join(each)) for each in sentences)


def brute_force(log_probs, writes, lm, boost, alpha=0.5, beta=1.5):
    """{text: (score, acoustic log-probability)}"""
    mass = defaultdict(float)
    for path in itertools.product(range(len(writes)), repeat=len(log_probs)):
        text = " ".join("".join(writes[label] for label, _ in itertools.groupby(path)).split())
        mass[text] += math.exp(sum(row[label] for row, label in zip(log_probs, path, strict=True)))
    scores = {}
    for text in filter(mass.get, mass):
        score, units, boosted = math.log(mass[text]), list(UNIT.finditer(text)), set()
        for phrase, weight in boost.items():
            ends = {
                n
                for n, last in enumerate(units, 1)
                if any(text[first.start() : last.end()] == phrase for first in units)
            }
            score, boosted = score + weight * len(ends), boosted | ends
        if lm:
            words = list(words_of(text, lm))
            unknown = sum(word not in lm.vocabulary and n not in boosted for word, n in words)
            log_prob = lm_log_prob([word for word, _ in words], lm) - 10 * math.log(10) * unknown
            score += alpha * log_prob + beta * len(words)
        scores[text] = score, math.log(mass[text])
    return scores


def random_frames(seed, frames, width, sharpness=2.0):
    chance = np.random.default_rng(seed)
    logits = sharpness * chance.normal(size=(frames, width))
    logits[:, 1:][chance.random((frames, width - 1)) < 0.1] = -np.inf
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


@st.composite
def problems(draw):
    labels, writes = ALPHABETS[draw(st.sampled_from(sorted(ALPHABETS)))]
    frames = draw(st.integers(0, 9 - len(writes) + (len(writes) > 5)))
    seed, sharpness = draw(st.integers(0, 10**6)), draw(st.sampled_from([1.0, 4.0]))
    log_probs = random_frames(seed, frames, len(writes), sharpness)
    lm, boost = draw(st.sampled_from(MODELS)), draw(st.sampled_from(BOOSTS))
    boost = {text: w for text, w in boost.items() if ctc.Alphabet(labels).can_spell_all([text])}
    return log_probs, labels, lm, boost, brute_force(log_probs.tolist(), writes, lm, boost)


@given(problems())
def test_a_small_matrix_is_searched_whole(problem):
    log_probs, labels, lm, boost, truth = problem
    result = ctc.search(log_probs, labels, lm, boost=boost, n_best=5)
    best = sorted((score for score, _ in truth.values()), reverse=True)[:5]
    assert [found.score for found in result.hypotheses] == pytest.approx(best)
    for found in result.hypotheses:
        assert (found.score, found.log_prob) == pytest.approx(truth[found.text])
    assert result.optimal and result.bound == pytest.approx(best[0])
    assert result.proved_ranks == len(best)


@given(problems(), st.integers(1, 4), st.sampled_from([-1, -3, -20]), st.sampled_from([-1, -4]))
def test_a_pruned_search_tells_the_truth(problem, width, margin, least):
    log_probs, labels, lm, boost, truth = problem
    pruning = {"beam_width": width, "beam_prune_logp": margin, "token_min_logp": least}
    decoder = ctc.CtcDecoder(labels, lm, boost=boost, **pruning)
    best, result = max(truth.values())[0], decoder.search(log_probs)
    assert result.hypotheses[0].score == pytest.approx(truth[result.text][0])
    (stream := decoder.stream()).feed(log_probs)
    for each in (result, stream.result()):
        assert each.hypotheses[0].score <= truth[each.text][0] + 1e-6
        assert each.bound >= best - 1e-6
        assert not each.optimal or truth[each.text][0] == pytest.approx(best)


@given(problems(), st.integers(2, 12), st.sampled_from([-3, -20]), st.sampled_from([-4, -9]))
def test_proved_ranks_are_the_best_texts_in_order(problem, width, margin, least):
    log_probs, labels, lm, boost, truth = problem
    pruning = {"beam_width": width, "beam_prune_logp": margin, "token_min_logp": least}
    decoder = ctc.CtcDecoder(labels, lm, boost=boost, n_best=4, **pruning)
    (stream := decoder.stream()).feed(log_probs)
    best = sorted((score for score, _ in truth.values()), reverse=True)
    for result in (decoder.search(log_probs), stream.result()):
        proved = [truth[found.text][0] for found in result.hypotheses[: result.proved_ranks]]
        assert proved == pytest.approx(best[: result.proved_ranks])


@given(problems(), st.integers(1, 4))
def test_the_bound_holds_under_a_tempered_model(problem, width):
    log_probs, labels, lm, boost, _ = problem
    whole, pruned = (
        ctc.search(log_probs, labels, lm, boost=boost, temper_lm=True, beam_width=each)
        for each in (None, width)
    )
    assert pruned.bound >= whole.hypotheses[0].score - 1e-6


def test_a_pruned_search_is_proved_only_where_little_was_dropped():
    labels = ALPHABETS["characters"][0]
    results = [ctc.search(random_frames(3, 30, 4, sharpness), labels) for sharpness in (30, 1)]
    assert [result.optimal for result in results] == [True, False]


@given(st.integers(0, 10**6), st.lists(st.integers(0, 200), max_size=5))
def test_chunks_and_tight_memory_change_nothing(seed, cuts):
    frames = random_frames(seed, 200, 4)
    decoder = ctc.CtcDecoder(ALPHABETS["characters"][0], MODELS[1], boost=BOOSTS[2], beam_width=20)
    (whole := decoder.stream()).feed(frames)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(beam_module, "_FIRST_CANDIDATES", 1)
        patch.setattr(beam_module, "_FIRST_ENTRIES", 1)
        stream = decoder.stream()
    for chunk in np.split(frames, sorted(cuts)):
        stream.feed(chunk)
        result = stream.result()
    assert (result.hypotheses, result.bound) == (whole.result().hypotheses, whole.result().bound)


def said(path, labels, sure=0.97):
    """Frames in which each character of `path` is the likeliest label. `_` is the blank."""
    frames = np.full((len(path), len(labels)), (1 - sure) / (len(labels) - 1))
    frames[range(len(path)), [labels.index(c.replace("_", "")) for c in path]] = sure
    return frames


def test_words_have_their_frames():
    labels = ["", " ", "a", "b"]
    (found,) = ctc.search(said("__aa_b_  _b_bb__", labels), labels).hypotheses
    assert found.words == (("ab", 2, 6), ("bb", 10, 14))
    assert found.to_dict()["words"][0] == {"word": "ab", "start": 2, "stop": 6}


def test_probabilities_logits_and_batches_give_the_same():
    labels, frames = ALPHABETS["characters"][0], random_frames(1, 40, 4)
    decoder = ctc.CtcDecoder({label: id for id, label in reversed(list(enumerate(labels)))})
    forms = [frames, np.exp(frames).astype(np.float32), frames + 7, np.asfortranarray(frames)]
    found = [result.hypotheses[0] for result in decoder.search_batch([*forms, frames.tolist()], 2)]
    assert {each.text for each in found} == {ctc.search(frames, labels).text}
    assert [each.score for each in found] == pytest.approx([found[0].score] * 5, abs=1e-4)


@pytest.mark.parametrize(("labels", "lines"), [("AB", LINES), ("ab", [t.upper() for t in LINES])])
def test_the_model_and_the_boosts_may_be_in_another_case(labels, lines):
    frames, model = random_frames(5, 30, 4), NgramModel.train(lines, 3, "kneser-ney")
    expected = ctc.search(frames, ["", " ", "a", "b"], MODELS[1], boost=["a b"]).hypotheses[0]
    found = ctc.search(frames, ["", " ", *labels], model, boost=["A b"]).hypotheses[0]
    assert (found.text.lower(), found.score) == (expected.text, pytest.approx(expected.score))


def test_a_boost_that_cannot_be_spelled_is_named_and_left_out():
    for labels, bad, good in [
        (["", " ", "a", "b"], "Łódź", "ab"),
        (["", "▁a", "ba", "▁b"], "ab", "a b"),
    ]:
        with pytest.warns(BeamstarWarning, match=f"cannot spell them: '{bad}'$"):
            assert ctc.search(np.zeros((2, 4)), labels, boost=[bad, good]).text == good


@pytest.mark.parametrize(
    ("frames", "labels", "cause"),
    [
        ([[0, math.nan, 0]], "ab", "frame 0 holds NaN"),
        ([[0, 0, 0], [0, math.inf, 0]], "ab", "frame 1 holds inf"),
        ([[-math.inf] * 3], "ab", "-inf for every label"),
        (np.zeros((3, 50)), "ab", "transposed"),
        (random_frames(0, 3, 3).T, "ab", "transposed"),
        (np.zeros((9, 2)), "ab", "2 columns, but there are 2 labels and a blank"),
        (np.zeros((9, 5)), ["", "a"], "5 columns, but there are 2 labels;"),
        (np.zeros((1, 9, 3)), "ab", r"not \(1, 9, 3\); decode a batch"),
        ([["a"]], "ab", "array of numbers"),
        (np.zeros((9, 3)), "aa", "'a' is listed twice"),
        (np.zeros((9, 3)), [1, 2], "list of strings"),
    ],
)
def test_bad_input_is_refused_with_the_cause(frames, labels, cause):
    with pytest.raises(BeamstarError, match=cause):
        ctc.search(frames, labels)
    with pytest.raises(BeamstarError, match=cause):
        ctc.build_ctcdecoder(labels).decode(frames)


def unsure_of(path, labels, doubts):
    """`said`, with a blank after each character, and some shares for the characters at `doubts`."""
    frames = said("_".join(path), labels, sure=0.9999)
    for place, shares in doubts.items():
        frames[2 * place] = [shares.get(label, 1e-6) for label in labels]
    return frames


def test_a_model_keeps_marks_and_a_mark_hides_no_boost():
    labels, text = ["", " ", *"abcdefghijklmnopqrstuvwxyz,?"], "so, a cat?"
    doubts = {2: {",": 0.9, "": 0.1}, 7: {"u": 0.6, "a": 0.4}, 9: {"?": 0.9, "": 0.1}}
    frames = unsure_of(text, labels, doubts)
    assert ctc.search(frames, labels).text == "so, a cut?"
    assert ctc.search(frames, labels, boost=["cat"]).text == text
    for line in (text, "so a cat"):
        assert ctc.search(frames, labels, NgramModel.train([line], 2)).text == text


def test_a_script_without_spaces_is_boosted_and_scored():
    labels, text = ["", *"去北背京景了"], "去北京了"
    frames = unsure_of(text, labels, {1: {"背": 0.6, "北": 0.4}, 2: {"景": 0.6, "京": 0.4}})
    assert ctc.search(frames, labels, boost=["北京"]).text == text
    for line in ("去 北 京 了", "去 北京 了"):
        assert ctc.search(frames, labels, NgramModel.train([line], 2)).text == text


def test_a_boost_counts_in_the_plural():
    labels = ["", " ", *"aeilmsty"]
    frames = unsure_of("missals", labels, {4: {"i": 0.8, "a": 0.2}})
    assert ctc.search(frames, labels, boost=["missal"]).text == "missals"
    frames = unsure_of("allies", labels, {0: {"e": 0.8, "a": 0.2}})
    assert ctc.search(frames, labels, boost=["ally"]).text == "allies"


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 100]), st.sampled_from(MODELS[:2]))
def test_boosts_that_are_never_finished_lose_no_text(seed, width, lm):
    labels, frames = ["", " ", "a", "b", "c"], random_frames(seed, 25, 5, sharpness=4)
    frames[:, 4] = -np.inf
    boost = {f"{''.join(start)}c": 30 for start in itertools.product("ab", repeat=3)}
    boost = dict(list(boost.items())[seed % 3 :: 3])
    plain, boosted = (
        ctc.search(frames, labels, lm, boost=each, beam_width=width, n_best=1).hypotheses[0]
        for each in ({}, boost)
    )
    assert boosted.text == plain.text or boosted.score > plain.score


def test_tune_finds_the_weights_that_mend_an_error():
    pytest.importorskip("jiwer")
    labels = ["", " ", "a", "b"]
    frames = said("a_ b_", labels)
    frames[3] = [0.01, 0.01, 0.58, 0.4]
    decoder = ctc.CtcDecoder(labels, NgramModel.train(["a b"] * 9 + ["a a"], 2))
    tuning = ctc.tune(decoder, [frames], ["A, b."], alphas=[0, 0.01, 1], betas=[0])
    assert [trial.word_error_rate for trial in tuning.trials] == [50, 50, 0]
    assert tuning.best.alpha == 1 and tuning.decoder.text(frames) == "a b"
    theirs, frames = ctc.build_ctcdecoder(labels, decoder.lm, alpha=0), frames[:4] ** 2
    tuned = ctc.tune(theirs, [frames], ["a b"], alphas=[0, 1], betas=[0]).decoder
    assert (theirs.decode(frames), tuned.decode(frames)) == ("a a", "a b")


@pytest.mark.parametrize(("scale", "padding"), [(np.log, -100), (np.log, 0), (np.array, 0)])
def test_the_padding_of_a_batch_is_dropped(scale, padding):
    labels = ["a", "b", "<space>", "<eps>"]
    frames = scale(said("ab a_", ["a", "b", " ", ""]))
    padded = np.pad(frames, [(0, 30), (0, 0)], constant_values=padding)
    found = ctc.search(padded, dict(enumerate(labels)))
    assert found.text == "ab a" and found.hypotheses == ctc.search(frames, labels).hypotheses


def test_a_blank_of_another_name_is_pointed_out():
    frames = said("a__b__" * 5, ["", "-", "a", "b"])
    with pytest.warns(BeamstarWarning, match="'<s>' is the likeliest"):
        ctc.search(frames, ["<s>", "<pad>", "a", "b"])
    with pytest.raises(BeamstarError, match="rename it"):
        ctc.search(frames, ["-", "|", "a", "b"])

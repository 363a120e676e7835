import json
import pickle
import random
import re
from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
import recovery_reference as reference
from hypothesis import given
from hypothesis import strategies as st
from recovery_reference import WORDS, models

from beamstar import BeamstarError, recover, recover_all
from beamstar.ngram.default import default_model
from beamstar.recovery.adaptation import examples as adaptation
from beamstar.recovery.adaptation.adapted import NO_EXAMPLES, NO_SHARED_WORD
from beamstar.recovery.adaptation.examples import Examples
from beamstar.recovery.bag.index import index_of
from beamstar.recovery.cancellation import new_halt
from beamstar.recovery.evidence.facts import Evidence
from beamstar.recovery.evidence.positions import choose_words
from beamstar.recovery.evidence.recoverer import EvidenceRecoverer
from beamstar.recovery.options import RecoveryOptions

CLOSE = 1e-4
tokens = st.sampled_from([*WORDS, "a", "b", "zz", "17", "42", "x9"])
bags = st.lists(tokens, min_size=1, max_size=6)
example_lists = st.lists(st.lists(tokens, min_size=1, max_size=7).map(" ".join), max_size=5)
searches = st.sampled_from(
    [{}, {"search": "astar"}, {"search": "greedy"}, {"search": "beam", "beam_width": 2}]
)


def check(result, scores, is_exact):
    """`scores` are those of every document that has the index."""
    best, found = max(scores.values()), result.hypotheses[0]
    assert found.score == pytest.approx(scores[found.tokens], abs=CLOSE)
    assert result.optimal or not is_exact
    assert not result.optimal or found.score == pytest.approx(best, abs=CLOSE)
    assert result.bound is None or result.bound >= best - CLOSE


@given(models, bags, example_lists, st.lists(st.sampled_from(WORDS), max_size=2, unique=True))
def test_a_bags_model_is_the_base_model_plus_the_bonuses(lm, bag, examples, fillers):
    with pytest.MonkeyPatch.context() as patch:
        seen, bag_model = [], adaptation.bag_model
        patch.setattr(
            adaptation, "bag_model", lambda *given: seen.append(given) or bag_model(*given)
        )
        adapted = Examples(lm, examples).adapt(Counter(bag), fillers).lm
    if not seen:
        assert adapted is lm
        return
    [(_, numbers, _, bonuses)] = seen
    bonus = dict(zip(bonuses.table.ngrams.view(np.uint64).tolist(), bonuses.bonus, strict=False))

    def surplus(words):
        text = [1, *map(numbers.get, words), 2]
        ngrams = (text[at : at + n] for n in (2, 3, 4) for at in range(len(text) - n + 1))
        packed = (sum(word << 16 * back for back, word in enumerate(g[::-1])) for g in ngrams)
        gained = reference.score(adapted, words) - reference.score(lm, words)
        return gained - sum(bonus.get(ngram, 0) for ngram in packed)

    # Stupid backoff charges each word for the orders that the adapted model adds.
    added = sum(min(at, adapted.order - 1) - min(at, lm.order - 1) for at in range(1, 9))
    rng = random.Random(0)
    for _ in range(30):
        words = rng.choices([*bag, *fillers], k=7)
        assert surplus(words) == pytest.approx(added * lm.trie.log_factor, abs=CLOSE)


@given(models, bags, example_lists, searches, st.data())
def test_counts_and_known_text_equal_brute_force(lm, bag, examples, search, data):
    known = data.draw(
        st.sampled_from([{}, {}, {"starts_with": bag[:2]}, {"keep": [bag[1:3] or bag]}])
    )
    adapted = Examples(lm, examples).adapt(Counter(bag)).lm
    orders = [order for order in reference.permutations(bag) if reference.holds(order, **known)]
    result = recover(bag, lm, examples=examples, **search, **known)
    check(result, {order: reference.score(adapted, order) for order in orders}, not search)


@given(models, st.lists(tokens, min_size=1, max_size=4), example_lists, searches)
def test_sentence_breaks_equal_brute_force(lm, bag, examples, search):
    adapted = Examples(lm, examples).adapt(Counter(bag)).lm
    result = recover(bag, lm, examples=examples, breaks="on", **search)
    best = max(reference.best_split(adapted, order) for order in reference.permutations(bag))
    assert result.bound is None or result.bound >= best - CLOSE
    assert result.optimal or search
    assert not result.optimal or result.hypotheses[0].score == pytest.approx(best, abs=CLOSE)


@given(models, st.lists(tokens, min_size=1, max_size=3, unique=True), example_lists, searches)
def test_hidden_lengths_equal_brute_force(lm, bag, examples, search):
    length, stop_words = len(bag) + 2, [word for word in "cde" if word not in bag][:2]
    options = {"examples": examples, "length": length, **search}
    adapted = Examples(lm, examples).adapt(Counter(bag)).lm
    scores = {o: reference.score(adapted, o) for o in reference.with_repeats(bag, length)}
    check(recover(bag, lm, kind="indicator", **options), scores, not search)
    if stop_words:
        adapted = Examples(lm, examples).adapt(Counter(bag), stop_words).lm
        orders = reference.with_stop_words(bag, stop_words, length)
        result = recover(bag, lm, kind="stopwords", stop_words=stop_words, **options)
        check(result, {o: reference.score(adapted, o) for o in orders}, not search)


@given(models, st.lists(tokens, min_size=2, max_size=6), example_lists, searches)
def test_pairs_equal_brute_force(lm, text, examples, search):
    ends = Counter(word for pair in pairwise(text) for word in pair)
    adapted = Examples(lm, examples).adapt({word: (n + 1) // 2 for word, n in ends.items()}).lm
    orders = [order for (order,) in reference.fragmentations(pairwise(text))]
    result = recover(list(pairwise(text)), lm, kind="bigrams", examples=examples, **search)
    check(result, {order: reference.score(adapted, order) for order in orders}, not search)


@given(models, st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=2), max_size=4))
def test_the_words_of_known_positions_equal_brute_force(lm, choices):
    if lm.factor is None and choices:  # Stupid backoff scores a sentence's first words apart.
        best = max(reference.best_split(lm, words) for words in product(*choices))
        chosen = choose_words(lm, list(map(tuple, choices)))
        assert all(map(list.__contains__, choices, chosen))
        assert reference.best_split(lm, chosen) == pytest.approx(best, abs=CLOSE)


def records(count, seed):
    """Texts of two templates, whose ids and names vary."""
    rng, names = random.Random(seed), ["okafor", "petrova", "larsen", "demir", "mensah", "silva"]
    for _ in range(count):
        job, host = f"job_{rng.randint(10**5, 10**6)}", f"node{rng.randint(10, 99)}"
        yield rng.choice(
            [
                f"WARN [{host}] {job} of {rng.choice(names)}: quota exceeded, to the queue "
                f"{rng.getrandbits(40):010x} queue paused",
                f"INFO [{host}] scheduler started {job} for user {rng.choice(names)}: "
                f"{rng.randint(1000, 9999)} rows in, the rest skipped",
            ]
        )


def words_of(text):
    return re.findall(r"\w\w+", text.lower())


EXAMPLES, NEW = list(records(20, 0)), list(records(8, 1))


@pytest.mark.parametrize("kind", ["counts", "stopwords", "indicator", "bigrams"])
def test_unseen_ids_and_names_take_their_places_in_each_kind_of_index(kind):
    texts, stop_words = list(map(words_of, NEW)), ["of", "to", "the", "for", "in", "and", "is"]
    indexes = [index_of(words, kind, stop_words) for words in texts]
    found = recover_all(indexes, kind=kind, stop_words=stop_words, examples=EXAMPLES)
    assert [result.text.split() for result in found] == texts


@pytest.mark.parametrize("split", [str.split, default_model().tokenize, words_of])
def test_examples_are_cut_as_the_bag_was_and_place_its_marks(split):
    for text in NEW:
        result = recover(sorted(split(text)), examples=EXAMPLES)
        assert result.text.split() == split(text)
        assert not result.unknown and not result.notes


def test_sentences_end_where_the_examples_end_them():
    examples = [f"Disk sd{n} failed. Fan {n}00 replaced. Ticket open." for n in range(1, 9)]
    result = recover(". . . 900 Disk Fan Ticket failed open replaced sd9", examples=examples)
    expected = {"Disk sd9 failed .", "Fan 900 replaced .", "Ticket open ."}
    assert set(result.hypotheses[0].sentences) == expected


def test_stems_and_gaps_follow_the_examples():
    options = RecoveryOptions(examples=EXAMPLES, stop_words=["of", "to", "the", "for", "in", "is"])
    recoverer = EvidenceRecoverer(default_model(), options, 1)
    forms = {"start": ("start", "starts", "started"), "row": ("row", "rows")}
    text = words_of(next(text for text in NEW if "rows" in text))
    stems = [{"started": "start", "rows": "row"}.get(word, word) for word in text]
    evidence = Evidence(words=Counter(stems), alternatives=forms)
    found = recoverer(evidence, new_halt(), is_binary=False, drops_stop_words=False, length=None)
    assert found.result.text.split() == text
    gapped = [None if word in options.stop_words else word for word in stems]
    assert recoverer.in_order(gapped, forms, new_halt()).result.text.split() == text


def test_the_model_fills_the_gaps_between_positions():
    recoverer = EvidenceRecoverer(default_model(), RecoveryOptions(), 1)
    found = recoverer.in_order([None, "president", None, None, "united", "states"], {}, new_halt())
    best = found.result.hypotheses[0]
    assert best.text == "the president of the united states"
    assert best.inserted == (0, 2, 3) and not best.certain and not found.result.optimal
    assert found.adjacency_prior == [0, 0, 0, 0, 1]


def test_results_depend_on_neither_batch_nor_threads_nor_order():
    def summary(result):
        return result.text, result.hypotheses[0].score, list(result.hypotheses[0].confidence)

    texts = [
        words_of(NEW[0]),
        NEW[1].split(),
        ["send", "the", "report", "to", "the", "queue"],
        ["zebra"],
    ]
    together = list(map(summary, recover_all(texts, examples=EXAMPLES, jobs=3)))
    for words, expected in zip(texts, together, strict=True):
        adaptation._cached.cache_clear()
        assert summary(recover(words[::-1], examples=EXAMPLES[::-1] * 2)) == expected


@pytest.mark.parametrize(
    ("examples", "note"),
    [([], NO_EXAMPLES), (["", " ... "], NO_EXAMPLES), (["zebra 17 giraffe"], NO_SHARED_WORD)],
)
def test_examples_that_say_nothing_get_a_note_and_change_nothing(examples, note):
    for kind in ("counts", "stopwords"):
        plain, found = (recover("report 42 send", kind=kind, examples=e) for e in (None, examples))
        assert found.hypotheses == plain.hypotheses and found.notes == (*plain.notes, note)


def test_examples_of_another_kind_leave_prose_alone():
    for text in ["please send me the report by friday", "the rest of the day was for the children"]:
        assert recover(text, examples=EXAMPLES).text == recover(text).text


def test_examples_may_be_tokens_an_iterator_or_a_file(tmp_path):
    path, bag = tmp_path / "known.jsonl", words_of(NEW[0])
    path.write_text("\n".join(json.dumps({"text": text}) for text in EXAMPLES))
    for examples in (map(words_of, EXAMPLES), path, str(path)):
        result = recover(sorted(bag), examples=examples)
        assert pickle.loads(pickle.dumps(result)).text.split() == bag


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ("one text", "no such file; examples are a file, or a list"),
        ([3], "each example is a text"),
        ({"text": ["a b"]}, "must be a list of texts"),
        (3, "must be a list"),
    ],
)
def test_bad_examples_are_refused(examples, message):
    with pytest.raises(BeamstarError, match=message):
        recover("a b", examples=examples)


@pytest.mark.slow
def test_the_commands_take_examples(cli, tmp_path):
    known, texts = tmp_path / "known.txt", tmp_path / "texts.txt"
    known.write_text("\n".join(EXAMPLES))
    texts.write_text("\n".join([EXAMPLES[0].upper(), *NEW, "zebras graze"]))
    words = words_of(NEW[0])
    assert cli("recover", "--examples", known, *sorted(words)).stdout.split() == words
    done = cli("evaluate", texts, "--examples", known, "--json")
    figures = json.loads(done.stdout)
    assert figures["documents"] == 9 and figures["bleu"] > 95 and figures["outscored"] == 0
    assert "left out 1 of the texts" in done.stderr and "no word with 1 of the 9" in done.stderr

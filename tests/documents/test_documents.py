"""Sentences, their joined results, and glossaries."""

import csv
import itertools
import json
import warnings

import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import SEEDS

from beamstar import BeamstarError, astar_search, beam_search
from beamstar.documents.glossary import Glossary, with_glossary
from beamstar.documents.sentences import Source, SourceReader, joined
from beamstar.io.glossaries import read_glossary


def sentences(text, language="en"):
    return Source("", text, language, True).sentences()


@given(
    st.lists(
        st.sampled_from(
            [*"\"'“”«».?!。()A\u3000\udc80\n  ", "Dr.", "Go", "on", "你好", "é", "😀", "3"]
        )
    )
)
def test_sentences_lose_no_character(parts):
    found = sentences(text := "".join(parts))
    assert "".join(found) == text.lstrip() and all(map(str.strip, found))


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", 'Dr. Lee said: "It is fine. |Go home." |"Why?" she asked. |It cost $3.50.'),
        ("en", "A heading\n|Text.\n\n|More."),
        (
            "en",
            "He left. |(She stayed. |[It rained. |Hard.]) |Then (see Fig. 2. Or 3.) it stopped.",
        ),
        ("en", '"(One. |Two.)" |Three.[1] |Four.'),
        ("fr", "Voir A\u00a0. Martin\u202f! |Oui."),
        ("de", "Am 3. Mai kam er. |„Ja. |Nein.“ |Gut."),
        ("fr", "Il dit : « Oui. |Non. » |« Bon. »"),
        ("zh", "他说：“你好。|我很好。”|“再见。”"),
    ],
)
def test_sentences_keep_their_quotation_marks(language, marked):
    assert sentences(marked.replace("|", ""), language) == marked.split("|")


@given(st.lists(SEEDS, min_size=2, max_size=3), st.integers(1, 4))
def test_a_joined_list_holds_the_best_combinations(seeds, n_best):
    model = toys.random_model(3)
    results = astar_search(model, seeds, max_length=4, n_best=n_best)
    whole = joined(results, ["One. "] * len(seeds), n_best)
    truths = [[score for score, _ in toys.brute_force(model, s, max_length=4)] for s in seeds]
    best = sorted(map(sum, itertools.product(*truths)), reverse=True)[:n_best]
    assert [each.score for each in whole.hypotheses] == pytest.approx(best)
    assert whole.optimal and whole.bound == pytest.approx(best[0])
    assert whole.text.split() == " ".join(result.text for result in results).split()


def test_joining_keeps_line_breaks_and_adds_no_space_after_wide_marks():
    model = toys.subword_model(["好。".encode()])
    results = beam_search(model, [0] * 3, min_length=1, max_length=2)
    assert joined(results, ["A. ", "B.\n\n", "C."], 1).text == "好。好。\n\n好。"


TERMS = [("cat", "Kater"), ("US", "USA"), ("police", "Polizei"), ("police car", "Streife")]
TERMS += [("box", "Kiste"), ("box", "Kästen"), ("C++", "C++"), ("猫", "cat"), ("red", "rot")]


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("a category of bobcat, for us", []),
        ("The Cat and the US, the cat's", [["Kater"], ["USA"]]),
        ("two police  cars", [["Streife"]]),
        ("the police carry boxes", [["Polizei"], ["Kiste", "Kästen"]]),
        ("in C++, 我的猫很好", [["C++"], ["cat"]]),
        ('"Red is', [["rot", "Rot"]]),
    ],
)
def test_a_term_counts_only_where_it_stands(text, targets):
    assert Glossary(TERMS).targets_in(text, "en") == targets


@pytest.mark.parametrize("seed", range(6))
def test_a_target_starts_a_word_and_may_take_an_ending(seed):
    model, prompt = toys.subword_model([b" a", b"b", b"s", b" "]), "cat: " + " " * seed
    scorer = with_glossary(model, Glossary([("cat", "ab")]), SourceReader(model, prompt))
    inputs, options = [prompt + "my cat", prompt + "my dog"], {"max_length": 5, "n_best": 5}
    held, free = astar_search(scorer, inputs, **options)
    assert free.hypotheses == astar_search(model, inputs[1:], **options)[0].hypotheses
    truth = toys.brute_force(model, inputs[0], keep=lambda t: " ab" in model.text(t), **options)
    toys.assert_exact(held, truth, 5)


PAIRS = [("cat", "Kater, alt"), ('27" screen', "Bildschirm"), ("cat", "Katze"), ("target", "Ziel")]


def written(path, rows, separator, encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    return path


@pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
def test_a_glossary_is_read_as_people_save_it(tmp_path):
    heading, records = ("Source", "Target"), [{"target": t, "source": s} for s, t in PAIRS]
    texts = {
        "a.json": json.dumps(records),
        "a.jsonl": "\n".join(map(json.dumps, records)),
        "b.json": json.dumps({s: [t for each, t in PAIRS if each == s] for s, _ in PAIRS}),
        "a.txt": "\n".join(map("\t".join, [heading, *PAIRS, ()])),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    written(tmp_path / "a.csv", [heading, *PAIRS], ",", "utf-8-sig")
    written(tmp_path / "b.csv", [(t, "x", s) for s, t in [heading, *PAIRS]], ";", "utf-16")
    written(tmp_path / "a.tsv", PAIRS[:3] + PAIRS[:1], "\t")
    for path in tmp_path.iterdir():
        expected = PAIRS[:3] + PAIRS[:1] if path.name == "a.tsv" else PAIRS
        assert sorted(read_glossary(path)) == sorted(expected), path.name


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "source,target\ncat,Kater\ndog,\n", "line 3: expected a source term and"),
        ("a.csv", "source,target\n", "has no terms"),
        ("a.csv", "en,de,fr\ncat,Kater,chat\n", "line 1: expected"),
        ("a.txt", "cat Kater\n", "line 1: expected"),
        ("a.json", '[{"source": "cat", "target": {"de": "Kater"}}]', "item 1: expected"),
    ],
)
def test_a_bad_glossary_is_refused_with_its_line(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with warnings.catch_warnings(action="ignore"), pytest.raises(BeamstarError, match=cause):
        read_glossary(tmp_path / name)

import json
from collections import Counter
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
import pytest
from audit_corpus import TEXTS, vectorize
from hypothesis import given
from hypothesis import strategies as st

import beamstar
from beamstar import BeamstarError
from beamstar._support.bleu import corpus_bleu
from beamstar.auditing.measures.overlap import (
    OverlapTotals,
    compare,
    matching_lengths,
    matching_runs,
)

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
texts = st.lists(st.sampled_from("abc"), min_size=4, max_size=14)


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=4))
def test_measures_equal_sacrebleus_and_difflibs(pairs):
    tally = OverlapTotals()
    for tokens, original in pairs:
        lengths = matching_lengths(tokens, original)
        tally.add(found := compare(tokens, original, lengths), len(original))
        runs = matching_runs(lengths, original)
        assert (
            found["longest_run"]
            == SequenceMatcher(None, tokens, original).find_longest_match().size
        )
        assert all("".join(tokens[start:stop]) in "".join(original) for start, stop in runs)
        assert all(left[1] <= right[0] for left, right in pairwise(runs))
        if found["longest_run"] >= 3:
            assert found["longest_run"] == max(stop - start for start, stop in runs)
    outputs, originals = ([" ".join(pair[side]) for pair in pairs] for side in (0, 1))
    assert tally.bleu() == pytest.approx(corpus_bleu(outputs, originals, tokenized=True))


def test_the_summary_measures_against_the_originals():
    found = beamstar.audit(*vectorize(), [f"{text.title()}!" for text in TEXTS])
    summary, pairs = found.summary, [p for p in zip(found.texts(), TEXTS, strict=True) if p[1]]
    assert (summary["documents"], summary["recovered"], summary["empty"]) == (14, 12, 2)
    assert summary["exact"] == sum(text == original for text, original in pairs) / 12
    assert summary["bleu"] == pytest.approx(corpus_bleu(*zip(*pairs, strict=True), tokenized=True))
    assert summary["bleu"] > 50 > 20 > summary["baseline"]["bleu"]
    groups = [(g["shortest"], g["longest"], g["documents"]) for g in summary["by_length"]]
    assert groups == [(1, 5, 1), (6, 10, 10), (11, 15, 1)]
    scores = {row["defence"]: row["bleu"] for row in summary["defences"]}
    assert scores["none"] == scores["counts"] == summary["bleu"]
    assert all(
        scores[name] < scores["none"] for name in ("stopwords", "indicator", "rare", "merged")
    )


def test_originals_on_disk_are_cut_as_the_index_was(tmp_path):
    raw = ["Please, send me a report by Friday.", "I don't know what U.S. banks want."]
    (tmp_path / "texts").write_text("\n\n".join(raw) + "\n\n")
    for settings in ({}, {"token_pattern": r"\S+"}, {"token_pattern": r"\w+|[^\w\s]"}):
        matrix, vectorizer = vectorize(raw, **settings)
        words = list(vectorizer.get_feature_names_out())
        found = beamstar.audit(matrix, words, tmp_path / "texts", defence_sample=0)
        cut = [record["original"].lower().split() for record in found.documents()]
        assert cut == list(map(vectorizer.build_analyzer(), raw))


@pytest.mark.parametrize(
    ("originals", "cause"),
    [(TEXTS[:5], "5 texts for the index's 14"), (TEXTS[::-1], "hold only"), ([1] * 14, "a str")],
)
def test_the_wrong_originals_are_refused(originals, cause):
    with pytest.raises(BeamstarError, match=cause):
        beamstar.audit(*vectorize(), originals)


def test_without_originals_each_pair_has_an_estimate():
    found = beamstar.audit(*vectorize([*TEXTS, "zork blarg quux wug snark"]))
    *records, nonsense = found.documents()
    for record in records:
        chances = record["estimated_confidence"]
        assert len(chances) == max(0, len(record["hypotheses"][0]["tokens"]) - 1)
        assert all(0 < chance < 1 for chance in chances)
    assert max(nonsense["estimated_confidence"]) < 0.4 < np.mean(records[3]["estimated_confidence"])
    assert "bleu" not in found.summary and "estimate" in str(found)


@pytest.mark.slow
def test_the_estimates_are_calibrated_on_text_that_they_were_not_fitted_to(data):
    lines = (data / "text/news-short.txt").read_text().splitlines()[:200]
    chances, right = [], []
    found = beamstar.audit(*vectorize(lines, token_pattern=r"\S+"), beam_width=64)
    for record, line in zip(found.documents(), lines, strict=True):
        true = Counter(pairwise(line.split()))
        right += [pair in true for pair in pairwise(record["hypotheses"][0]["tokens"])]
        chances += record["estimated_confidence"]
    chances, right = np.array(chances), np.array(right)
    for group in (chances < 0.3, (chances >= 0.3) & (chances < 0.6), chances >= 0.6):
        assert right[group].mean() == pytest.approx(chances[group].mean(), abs=0.08)


def test_originals_are_matched_by_id_or_by_line(tmp_path):
    rows = [(n, word) for n, text in enumerate(TEXTS) for word in sorted(text.split())]
    (tmp_path / "index").write_text("doc,word\n" + "".join(f"{n},{w}\n" for n, w in rows), "utf-8")
    records = [json.dumps({"id": n, "body": text}) for n, text in enumerate(TEXTS)]
    (tmp_path / "texts.jsonl").write_text("\n".join(records[::-1]))
    for originals in (tmp_path / "texts.jsonl", [text or "!" for text in TEXTS]):
        found = beamstar.audit(tmp_path / "index", None, originals, defence_sample=0)
        assert [record["original_text"] for record in found.documents()] == [*filter(None, TEXTS)]


def test_originals_in_another_encoding_are_noticed(tmp_path):
    (tmp_path / "index").write_bytes("at,café,see,the,you\n1,1,1,1,1\n".encode("cp1252"))
    (tmp_path / "texts").write_bytes("see you at the café".encode())
    files = {"matrix": tmp_path / "index", "originals": tmp_path / "texts", "defence_sample": 0}
    assert "--originals-encoding" in str(beamstar.audit(**files, encoding="cp1252"))
    summary = beamstar.audit(**files, encoding="cp1252", originals_encoding="utf-8").summary
    assert not summary["understated"]

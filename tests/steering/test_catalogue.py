"""A catalogue gives what the same list does, whether it was just built or opened again."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from toys import SEEDS, outcome, subword_model, texts

from beamstar import (
    BeamstarError,
    BeamstarWarning,
    Catalogue,
    astar_search,
    beam_search,
    constrain,
    rank,
)

PIECES = [b"a", b"b", b"ab", b" a", b" b", b" ", "é".encode()]
MODEL = subword_model(PIECES)
ENTRIES = ["ab", "a", "ba b", "é", "abab"]
STORED = Path(__file__).parent / "fixtures" / "version-1.catalogue"
"""`Catalogue(MODEL, ENTRIES)`, as the first version of the format holds it."""


@given(SEEDS, st.lists(st.text("abé ", max_size=4), min_size=1, max_size=20), st.integers(1, 6))
def test_the_proved_ranks_are_those_of_scoring_every_entry(tmp_path_factory, seed, entries, n_best):
    path = tmp_path_factory.getbasetemp() / "random.catalogue"
    Catalogue(MODEL, entries).save(path)
    catalogue = Catalogue.load(path, MODEL)
    assert list(catalogue) == list(dict.fromkeys(entries)) and catalogue[-1] == [*catalogue][-1]
    inputs, options = [seed, "a\n"], {"n_best": n_best, "alpha": 0, "max_length": 6}
    for search in (beam_search, astar_search):
        found, expected = (
            search(constrain(MODEL, allowed=each), inputs, **options)
            for each in (catalogue, entries)
        )
        assert list(map(outcome, found)) == list(map(outcome, expected))
        for result, ranked in zip(found, rank(MODEL, inputs, catalogue), strict=True):
            best = sorted({choice.log_prob for choice in ranked}, reverse=True)
            proved = [each.score for each in result.hypotheses[: result.proved_ranks]]
            assert proved == pytest.approx(best[: len(proved)])
            assert search is beam_search or len(proved) == min(n_best, len(best))


def test_the_first_version_of_the_format_opens():
    catalogue = Catalogue.load(STORED, MODEL)
    (result,) = astar_search(constrain(MODEL, allowed=catalogue), [0], n_best=9)
    assert list(catalogue) == ENTRIES and sorted(texts(result)) == sorted(ENTRIES)


def test_opening_and_searching_spell_only_a_sample(tmp_path, monkeypatch):
    entries = [f"{n:b}".replace("0", "a").replace("1", "b") for n in range(2000)]
    Catalogue(MODEL, entries, example="a\n").save(tmp_path / "many.catalogue.gz")
    spelled, encode = [], MODEL.text_tokenizer.encode
    monkeypatch.setattr(MODEL.text_tokenizer, "encode", lambda t: spelled.append(t) or encode(t))
    catalogue = Catalogue.load(tmp_path / "many.catalogue.gz", MODEL)
    assert beam_search(constrain(MODEL, allowed=catalogue), ["b\n"])[0].text in entries
    assert len(spelled) <= 100


def test_unspellable_entries_are_named_and_never_given():
    with pytest.warns(BeamstarWarning, match="1 of the catalogue's entries left out.*'ax'"):
        catalogue = Catalogue(MODEL, ["ax", "a"])
    assert texts(astar_search(constrain(MODEL, allowed=catalogue), [0], n_best=2)[0]) == ["a"]


class ShortestMatch(toys.LongestMatch):
    def encode(self, text):
        return [self.pieces.index(character.encode()) for character in text]


def test_another_tokenizer_is_refused():
    same_tokens = subword_model(PIECES)
    same_tokens.text_tokenizer = ShortestMatch(PIECES)
    for other in (subword_model([*PIECES, b"bb"]), same_tokens):
        with pytest.raises(BeamstarError, match=r"version-1\.catalogue was made for another token"):
            Catalogue.load(STORED, other)
        with pytest.raises(BeamstarError, match="another tokenizer"):
            constrain(other, allowed=Catalogue(MODEL, ENTRIES))
    assert constrain(subword_model(PIECES), allowed=Catalogue(MODEL, ENTRIES))


def changed(**arrays):
    np.savez(data := io.BytesIO(), **dict(np.load(STORED)) | arrays)
    return data.getvalue()


def test_a_damaged_file_is_refused_or_unharmed(tmp_path):
    data, path = STORED.read_bytes(), tmp_path / "bad.catalogue"
    refused = [b"", b"ab\na\n", data[:-30], pickle.dumps(ENTRIES)]
    refused += [
        changed(texts_values=np.array([ENTRIES], object)),
        changed(texts_starts=np.arange(6)),
    ]
    for bad in refused:
        path.write_bytes(bad)
        with pytest.raises(BeamstarError, match=r"bad\.catalogue is not a catalogue"):
            Catalogue.load(path, MODEL)
    for place in range(0, len(data), 3):
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x51]) + data[place + 1 :])
        try:
            assert list(Catalogue.load(path, MODEL)) == ENTRIES
        except BeamstarError as error:
            assert "bad.catalogue" in str(error)


def test_a_later_version_is_named(tmp_path):
    header = json.dumps({"format": "beamstar catalogue", "version": 2}).encode()
    (path := tmp_path / "new.catalogue").write_bytes(
        changed(header=np.frombuffer(header, np.uint8))
    )
    with pytest.raises(BeamstarError, match="later release"):
        Catalogue.load(path, MODEL)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [([], "at least one"), ("ab", "entries"), ([[1]], "texts"), (["x"], "cannot spell 'x'")],
)
def test_bad_entries_are_refused(entries, cause):
    with pytest.raises(BeamstarError, match=cause):
        Catalogue(MODEL, entries)

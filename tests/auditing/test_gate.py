"""A gate passes only if everything in the file was examined, and originals only add findings."""

import json
import os
import random
import sqlite3
import unicodedata
import warnings
from contextlib import closing

import pytest
from audit_corpus import TEXTS, quick_audit, vectorize
from audit_formats import WRITERS
from sklearn.feature_extraction.text import HashingVectorizer

import beamstar
from beamstar import BeamstarError

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
FILLED = [text for text in TEXTS if " " in text and "café" not in text]
MESSAGE = "Call Maria Lopez on 555-0142"
SEEDS = range(int(os.environ.get("BEAMSTAR_AUDIT_SEEDS", "2")))
PLANTED = ["Zorblatt", "Núñez", "falcon", "layoffs", "5550142"]


def exposed(found):
    details = [detail for record in found.documents() for detail in record["exposed"]]
    details += [detail for part in found.summary["elsewhere"] for detail in part["exposed"]]
    return {(detail["kind"], word) for detail in details for word in detail["words"]}


@pytest.mark.slow
@pytest.mark.parametrize("place", ["row", "erased"])
@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_planted_word_never_passes(tmp_path, seed, write, place):
    rng = random.Random(f"{seed} {write.__name__} {place}")
    word, texts = rng.choice(PLANTED), rng.sample(FILLED, 8)
    planted, redacted = f"ask {word}{rng.choice(['', ','])} about the plan", list(texts)
    texts[rng.randrange(8)] += f" {planted}" * (place == "row")
    arguments = write(rng, tmp_path, texts, planted * (place == "erased"))
    options = {"watch": [word], "sample": rng.choice([None, 2]), "beam_width": 1}
    try:
        found = quick_audit(*arguments, **options, originals=rng.choice([None, texts, redacted]))
    except BeamstarError as error:  # Such as where an erased row is left as an empty one.
        assert "originals" in str(error)
        found = quick_audit(*arguments, **options)
    assert found.failures("watched>0")
    assert found.summary["watch"][0]["places"] or found.summary["blind_spots"]


@pytest.mark.slow
@pytest.mark.parametrize("write", WRITERS[2:])
def test_a_clean_index_passes(tmp_path, write):
    arguments = write(random.Random(5), tmp_path, FILLED, "")
    found = quick_audit(*arguments, watch=PLANTED)
    assert found.failures("watched>0", "names>0", "numbers>0", "exposed>0") == []


@pytest.mark.slow
@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_figures_hold_no_word_of_any_document(tmp_path, caplog, seed, write):
    rng = random.Random(f"{seed} {write.__name__}")
    secrets = [
        "".join(rng.choices("bcdfgklmnprstvz", k=3)) + end for end in ("qaso", "xeru", "qimo")
    ]
    texts = [f"{text} {rng.choice(secrets).title()} 987654" for text in FILLED[:6]]
    (folder := tmp_path / secrets[0]).mkdir()
    arguments = write(rng, folder, texts, f"{secrets[1]} told {secrets[2]} about the plan")
    options = {"watch": secrets, "output": tmp_path / "out", "figures_only": True}
    with warnings.catch_warnings(record=True, action="always") as notes, caplog.at_level("INFO"):
        try:
            found = quick_audit(*arguments, originals=rng.choice([None, texts]), **options)
        except BeamstarError:
            found = quick_audit(*arguments, **options)
    files = {path.name: path.read_text("utf-8") for path in found.folder.iterdir()}
    assert files.keys() == {"report.html", "summary.json"} and found.failures("watched>0")
    said = [str(found), *found.failures("watched>0", "bleu>0", "dates>9"), caplog.text]
    output = " ".join([*files.values(), *said, *(str(note.message) for note in notes)]).lower()
    assert [word for word in [*secrets, "987654 "] if word in output] == []
    assert beamstar.Audit.open(found.folder).summary == found.summary


def test_figures_are_never_put_beside_recovered_text(tmp_path):
    quick_audit(*vectorize(), output=tmp_path / "whole")
    with pytest.raises(BeamstarError, match="may hold text"):
        quick_audit(*vectorize(), output=tmp_path / "whole", figures_only=True)
    for _ in range(2):
        found = quick_audit(*vectorize(), TEXTS, output=tmp_path / "figures", figures_only=True)
    assert found.summary["bleu"] > 50
    with pytest.raises(BeamstarError, match="only its figures"):
        found.texts()


@pytest.mark.parametrize("seed", range(4))
def test_originals_only_add_findings(seed):
    rng = random.Random(seed)
    details = [
        "Maria Lopez",
        "tom baker",
        "3 May 2020",
        "12 Elm Road",
        "ann@example.org",
        "dr young",
    ]
    texts = [f"{text} {rng.choice(details)}" for text in FILLED]
    redacted = [
        rng.choice([text, text.lower(), f"{plain} [removed]"])
        for text, plain in zip(texts, FILLED, strict=True)
    ]
    index = vectorize(texts, lowercase=seed < 2, ngram_range=(1, 1 + seed % 2))
    alone, measured = (quick_audit(*index, originals) for originals in (None, redacted))
    assert exposed(alone) and exposed(alone) <= exposed(measured)


def test_a_row_that_was_dropped_or_zeroed_is_exposed_by_the_vocabulary():
    matrix, vectorizer = vectorize([*FILLED, MESSAGE])
    zeroed = matrix.copy()
    zeroed.data[zeroed.indptr[-2] :] = 0
    for left in (matrix[:-1], zeroed):
        found = quick_audit(left, vectorizer)
        assert exposed(found) == {
            ("name", "maria"),
            ("name", "lopez"),
            ("number", "555"),
            ("number", "0142"),
        }
        assert str(found).startswith("This index shows names and numbers outside its documents.")
        assert found.failures("exposed>0")


@pytest.mark.parametrize("content", ["", ", content=''"])
@pytest.mark.parametrize("then", ["", "INSERT INTO m(m) VALUES ('optimize')"])
def test_a_deleted_fts5_row_is_exposed_until_the_file_is_vacuumed(tmp_path, content, then):
    with closing(sqlite3.connect(path := tmp_path / "db", isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute(f"CREATE VIRTUAL TABLE m USING fts5(body{content})")
        with database:
            database.execute("BEGIN")
            rows = enumerate([MESSAGE, "the long march", *FILLED * 30])
            database.executemany("INSERT INTO m(rowid, body) VALUES (?, ?)", rows)
        contentless = f"INSERT INTO m(m, rowid, body) VALUES ('delete', 0, '{MESSAGE}')"
        database.executescript(
            f"{contentless if content else 'DELETE FROM m WHERE rowid = 0'}; {then}"
        )
        found = quick_audit(path, watch=["Lopez"], sample=1)
        assert exposed(found) >= {("watched", "lopez"), ("name", "maria"), ("number", "0142")}
        database.executescript("INSERT INTO m(m) VALUES ('optimize'); VACUUM")
        assert quick_audit(path, watch=["Lopez"], sample=1).failures("exposed>0") == []


@pytest.mark.parametrize(
    ("term", "text", "complete"),
    [
        ("Falcon, HIV, layoffs", "he has hiv", True),
        ("Dr. Maria Lopez", MESSAGE, True),
        ("Maria Elena Lopez", MESSAGE, False),
        ("Project Falcon", "the falcon deal", False),
        ("Falcon  # the merger", "the falcon deal", True),
        ("diabet*", "she is diabetic", True),
        ("layoff", "more layoffs soon", True),
        ("layoffs", "one layoff soon", True),
        ("4111111111111111", "card 4111 1111 1111 1111", True),
        ("4111-1111-1111-1111", "card 4111111111111111", True),
        ("+1 202 555 0142", "ring 2025550142", True),
        ("Lopez", "write to mlopez77", True),
        ("ProjectFalcon", "the falcon project", True),
        ("ＳＴＲＡẞE", "the strasse", True),
        ("Мария", "письмо Марии", True),
        ("张伟", "请 联系 张伟", True),
        ('"Maria Baker"', MESSAGE, None),
        ("Project Falcon", "the project is late", None),
        ("May 5, 2020", "it is the plan", None),
        ("HIV", "the archive", None),
        ("4111111111111111", "ring 411", None),
    ],
)
def test_how_a_watched_term_is_found(term, text, complete):
    found = quick_audit(*vectorize([text, *FILLED[:2]]), watch=[term])
    seen = [row for row in found.summary["watch"] if row["places"]]
    assert [bool(row["complete"]) for row in seen] == ([] if complete is None else [complete])
    assert bool(found.failures("watched>0")) == bool(seen)
    assert all(row["read_as"] and row["matched"][0] in str(found) for row in seen)


def test_a_sample_limits_only_the_recovery():
    texts = [*FILLED * 3, MESSAGE]
    found = quick_audit(*vectorize(texts), texts, sample=2, watch=["Lopez"])
    assert found.failures("watched>0", "names>0") == ["watched>0: it is 1", "names>0: it is 1"]
    assert "in 1 of 31 documents" in str(found) and not found.failures("dates>0", "bleu>100")
    assert "only a sample" in found.failures("longest_run>99")[0]


def test_a_name_counts_once_and_words_that_are_no_names_do_not():
    texts = ["I'll see the ATM, but I dont know.", "Once he had a subdural hematoma, said the MD."]
    texts += ["Ask Maria Lopez about it."] * 3
    found = quick_audit(*vectorize(texts), texts)
    assert found.summary["exposure"]["shown"]["name"] == 1
    assert found.summary["exposure"]["documents"] == 3


@pytest.mark.parametrize("has_originals", [False, True])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_a_name_is_found_however_its_accents_are_encoded(form, has_originals):
    texts = [unicodedata.normalize(form, "we paid Núñez"), *FILLED[:2]]
    found = quick_audit(*vectorize(texts, token_pattern=r"\S+"), texts if has_originals else None)
    assert exposed(found) == {("name", "nunez")}


@pytest.mark.parametrize("has_originals", [False, True])
def test_an_allowed_term_excuses_only_itself(has_originals):
    def audit(text, **options):
        texts = [text, *FILLED]
        return quick_audit(*vectorize(texts), texts if has_originals else None, **options)

    allow = ["Maria Lopez  # our speaker", "555-0142"]
    assert audit(MESSAGE, allow=allow).failures("exposed>0") == []
    assert audit("Call Maria Baker on 555-0199", allow=allow).failures("names>0", "numbers>0")[1]
    assert audit(MESSAGE, allow=allow, watch=["Lopez"]).failures("watched>0")


@pytest.mark.parametrize("text", ["иванов пришёл домой", "请 联系 张伟"])
def test_a_script_that_the_finder_does_not_know_fails_the_gate(text):
    found = quick_audit(*vectorize([text, *FILLED]), watch=["Zorblatt"])
    assert "cannot tell" in found.failures("names>0")[0] and "not English" in str(found)
    assert found.failures("numbers>0", "watched>0") == []


def test_hashed_columns_pass_only_if_the_originals_account_for_them():
    texts = [*FILLED, "ask zorblatt about the plan"]
    index = vectorize(texts, HashingVectorizer, ngram_range=(1, 2), stop_words="english")
    assert quick_audit(*index, texts).failures("dates>0") == []
    for originals in (None, [*FILLED, "ask about the plan"]):
        assert "cannot tell" in quick_audit(*index, originals).failures("dates>0")[0]


def test_what_cannot_be_read_fails_the_gate_or_says_that_it_shows_nothing(tmp_path):
    (tmp_path / "index").write_text('{"call": 1}\n{"me": \n{"now": 1}\n')
    assert "could not be read" in quick_audit(tmp_path / "index").failures("names>0")[0]
    (tmp_path / "index").write_text(json.dumps({"call": 0}))
    with pytest.raises(BeamstarError, match="shows nothing about whether it is safe"):
        quick_audit(tmp_path / "index")


def test_positions_in_a_long_table_are_an_order_leak(tmp_path):
    (tmp_path / "index").write_text("doc,term,position\n1,call,0\n1,me,1\n1,now,2\n")
    assert quick_audit(tmp_path / "index").failures("order_leak>0")

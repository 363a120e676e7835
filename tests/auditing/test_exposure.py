"""The names, numbers, dates and addresses that an index shows, and limits on them."""

import json
import random
import re

import pytest
from audit_corpus import TEXTS, vectorize

import beamstar
from beamstar import BeamstarError
from beamstar.auditing.exposure.finder import find_details
from beamstar.auditing.exposure.names import name_lists
from beamstar.auditing.measures.limits import MeasureLimit

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")

FIRST = "Maria Wei Tom Aisha Olga Ravi Grace Kwame Chloé Hiro Mark Fatima Liam Noor Diego Rose"
LAST = "Baker Okafor Nguyen Smith O'Neill Haddad Kowalski Young Tanaka García Lindqvist Patel"
STREETS = ["Elm Street", "Harbour View Road", "Kings Ave", "Mill Lane", "Juniper Court"]
TEMPLATES = [
    "{name} asked me to call {number} before noon.",
    "Please send the parcel to {name}, {address}.",
    "The results for {name} are ready; her account is {number}.",
    "We moved to {address} last year, so ring {number} instead.",
    "Tell {name} that the hearing is on {date}.",
]


def planted_messages():
    """100 made-up messages, each with the details that were put in it."""
    chance = random.Random(0)
    for template in TEMPLATES * 20:
        first, last, n = (
            *(chance.choice(s.split()) for s in (FIRST, LAST)),
            chance.randrange(1000, 9999),
        )
        details = {
            "name": f"{first} {last}",
            "number": chance.choice(
                [f"555-{n}", f"(020) 7946 {n}", f"GB29-{n}", f"+1 202 555 {n}"]
            ),
            "address": chance.choice(
                [f"{n % 90 + 10} {chance.choice(STREETS)}", f"k{n}@example.org"]
            ),
            "date": chance.choice(
                [f"{n % 18 + 10} March 2019", f"2021-04-{n % 18 + 10}", "June 30th"]
            ),
        }
        yield template.format(**details), [v for key, v in details.items() if key in template]


def words(text):
    return set(re.findall(r"\w\w+", text.lower().translate(str.maketrans("éí", "ei"))))


@pytest.mark.slow
@pytest.mark.parametrize("form", [str, str.lower, None])
def test_planted_details_are_listed(form):
    """With originals, every word of a detail must be listed; without, its order is not known."""
    texts, planted = zip(*planted_messages(), strict=True)
    originals = form and list(map(form, texts))
    found = beamstar.audit(*vectorize(texts), originals, defence_sample=0, beam_width=8)
    listed = [{w for d in record["exposed"] for w in d["words"]} for record in found.documents()]
    rows = [
        (words(d), shown) for details, shown in zip(planted, listed, strict=True) for d in details
    ]
    hits = [wanted <= shown if form else bool(wanted & shown) for wanted, shown in rows]
    print(f"{sum(hits)} of {len(hits)}")
    assert sum(hits) >= 0.95 * len(hits)


@pytest.mark.parametrize(
    ("text", "details"),
    [
        ("Please send me the report by Friday. I will hope for the best.", []),
        ("we will mark the price in the young baker's book", []),
        ("ask john baker or dr young", [("name", "john baker"), ("name", "young")]),
        (
            "Dear Will, Mary's at 4 Elm St. now",
            [("name", "Will"), ("name", "Mary"), ("address", "4 Elm St")],
        ),
        (
            "card 4111 1111 1111 1111, 3 May 2020",
            [("number", "4111 1111 1111 1111"), ("date", "3 May 2020")],
        ),
        ("to a.b@c.org from SW1A 1AA", [("address", "a.b@c.org"), ("address", "SW1A 1AA")]),
    ],
)
def test_the_finder(text, details):
    found = find_details(text, name_lists())
    assert [(kind, text[start:stop]) for start, stop, kind in found] == details


def test_a_detail_is_exposed_whatever_its_order_and_only_if_the_index_has_it():
    texts = ["Call Zork Blarg on 555-0142.", "Call Zork Quux on 555-0199."]
    record = next(beamstar.audit(*vectorize(texts, ngram_range=(1, 2)), texts).documents())
    assert [(d["text"], d["whole"]) for d in record["exposed"]] == [
        ("Zork Blarg", True),
        ("555-0142", True),
    ]
    found = beamstar.audit(*vectorize(texts), texts)
    assert str(found).startswith("This index shows names and numbers in 2 of 2 documents.")
    shown = {row["defence"]: row["details_shown"] for row in found.summary["defences"]}
    assert shown == {"none": 1, "counts": 1, "stopwords": 1, "indicator": 1, "rare": 0, "merged": 1}
    record = next(beamstar.audit(*vectorize(texts, min_df=2), texts).documents())
    assert [(d["words"], d["whole"]) for d in record["exposed"]] == [
        (["zork"], False),
        (["555"], False),
    ]


def test_a_skipped_document_still_shows_its_details(tmp_path):
    (tmp_path / "index").write_text(json.dumps({"the": 6000, "5550142": 1}))
    found = beamstar.audit(tmp_path / "index")
    assert found.texts() == [None] and found.failures("numbers>0")


@pytest.mark.parametrize("originals", [TEXTS, None])
def test_watched_terms(originals):
    watch = ["The test was NEGATIVE", "bank", "bank holiday"]
    found = beamstar.audit(*vectorize(), originals, watch=watch, defence_sample=0)
    listed = [
        d["text"]
        for record in found.documents()
        for d in record["exposed"]
        if d["kind"] == "watched"
    ]
    assert listed == ["bank", watch[0]]
    assert found.failures("watched>2", "exposed>50%") == []
    assert found.failures("watched >= 2") == ["watched >= 2: it is 2"]
    assert len(found.failures("bleu>1", "estimated_pairs_right>1%")) == 2  # One has no figure.


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("bleu", "such as"),
        ("blue>3", "did you mean bleu"),
        ("exact>5", "percentage"),
        ("bleu>5%", "no %"),
    ],
)
def test_a_bad_limit_is_refused(limit, cause):
    with pytest.raises(BeamstarError, match=cause):
        MeasureLimit.parse(limit)


@pytest.mark.slow
def test_a_passed_limit_has_its_own_status(cli, tmp_path):
    (tmp_path / "index").write_bytes("id,call,josé,now\nm1,1,1,1\n".encode("cp1252"))
    command = ["audit", tmp_path / "index", "-o", tmp_path / "out", "--encoding", "cp1252"]
    assert "needs --originals" in cli(*command, "--fail-if", "bleu>1", status=2).stderr
    assert not (tmp_path / "out").exists()
    assert "names>0: it is 1" in cli(*command, "--fail-if", "names>0", status=3).stderr
    cli(*command, "--fail-if", "numbers>0")

"""A recipient who knows some of the documents."""

import random

import pytest
from audit_corpus import TEXTS, quick_audit, vectorize

pytestmark = pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")
rng = random.Random(0)
LOGS = [
    f"warn disk node{rng.randrange(99)} volume sync retry queue depth {rng.randrange(10, 99)} done"
    for _ in range(50)
]


@pytest.mark.slow
def test_the_verdict_and_the_gate_take_the_worse_case():
    found = quick_audit(*vectorize(LOGS), LOGS, recipient_sample=10)
    rows = found.summary["recipients"]
    assert [(row["known"], row["documents"]) for row in rows] == [(3, 10), (5, 10)]
    assert found.summary["bleu"] < 30 < 80 < min(row["bleu"] for row in rows)
    assert str(found).startswith("A recipient who knows") and found.failures("bleu>50")


@pytest.mark.slow
def test_examples_help_and_are_left_out_of_the_figures(tmp_path):
    examples = [text.upper() for text in LOGS[:3]]
    options = {"examples": examples, "output": tmp_path, "recipient_sample": 12}
    found = quick_audit(*vectorize(LOGS[:12]), LOGS[:12], **options)
    assert found.summary["recipients"][0]["documents"] < 9
    assert "Only the examples" in found.report.read_text("utf-8")
    assert (found.summary["known_documents"], found.summary["recovered"]) == (3, 9)
    assert found.summary["bleu"] > 80 and found.summary["exposure"]["documents"] == 12
    assert "retry" not in (tmp_path / "run.json").read_text().lower()
    assert (
        "no figure"
        in quick_audit(*vectorize(LOGS[:3]), LOGS[:3], examples=LOGS).failures("bleu>100")[0]
    )


@pytest.mark.parametrize(("examples", "note"), [([""], "no words"), (["zork blarg"], "share no")])
def test_useless_examples_get_a_note_and_change_nothing(examples, note):
    found = quick_audit(*vectorize(), examples=examples)
    assert found.texts() == quick_audit(*vectorize()).texts() and note in found.summary["notes"][-1]


def test_without_originals_templated_rows_are_noticed():
    found = quick_audit(*vectorize(LOGS), sample=2)
    assert "look templated" in str(found) and found.failures("estimated_pairs_right>99%")
    assert "templated" not in str(quick_audit(*vectorize(TEXTS), sample=2))

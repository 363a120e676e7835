import json
from collections import Counter

import pytest
from audit_corpus import TEXTS, vectorize

import beamstar

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::beamstar.BeamstarWarning")]
MARKUP = "<img/src=x/onerror=alert(1)> </script><b>bold</b> &amp; {{7*7}}"


@pytest.fixture
def visit(browser):
    """Opens a report, and checks afterwards that it raised nothing and fetched nothing else."""
    page, events = browser.new_page(), []
    for name in ("pageerror", "dialog", "request"):
        page.on(name, events.append)

    def open_report(audit):
        page.goto(audit.report.as_uri())
        return page

    yield open_report
    assert len(events) == 1 and events[0].url.endswith("report.html")


def test_the_report_can_be_read_searched_and_sorted(visit):
    texts = [*TEXTS, "Call Priya Nair, on 555-0142!"]
    found = beamstar.audit(*vectorize(texts, keeps_order=True), texts)
    page = visit(found)
    text = page.inner_text("body")
    for wanted in ("does not show that an index is safe", "holds recovered text"):
        assert wanted in text[:700]
    assert "names and numbers in 1 of 15 documents" in page.inner_text("h1")
    worst = page.locator("#worst article").first
    assert worst.locator(".original").inner_text() == texts[-1]
    assert worst.locator(".original em").all_inner_texts() == ["Priya Nair", "555-0142"]
    assert "counts" in page.inner_text("#read")
    assert "sort_indices()" in text and page.locator("#defences tr").count() == 7
    assert page.locator("#plot rect.recovered").count() == len(found.summary["by_length"])
    assert sorted(page.locator("#documents .recovery").all_inner_texts()) == sorted(
        filter(None, found.texts())
    )
    marks = page.locator("article mark").all_inner_texts()
    assert max(len(mark.split()) for mark in marks) == found.summary["longest_run"]
    assert all(any(mark in record["original"] for record in found.documents()) for mark in marks)
    page.select_option("#sort", "length")
    assert "party" in page.locator("#documents article").first.inner_text()
    page.fill("#search", "FRIDAY")
    assert page.locator("#documents article:visible .recovery").all_inner_texts() == [TEXTS[0]]
    assert page.inner_text("#count") == "1 shown"


@pytest.mark.parametrize("measured", [True, False])
def test_markup_stays_text_even_on_a_phone(visit, tmp_path, measured):
    texts = [f"{MARKUP} {'x' * 200}", *TEXTS[:2]]
    records = [{"id": f"<b>{n}", "counts": Counter(text.split())} for n, text in enumerate(texts)]
    (tmp_path / "<b>").write_text(
        "\n".join(map(json.dumps, [*records, {"id": "<b>", "counts": {MARKUP: -1}}]))
    )
    found = beamstar.audit(tmp_path / "<b>", None, [*texts, ""] if measured else None)
    page = visit(found)
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator("img, b").count() == 0 and page.locator("script").count() == 1
    assert all(word in page.inner_text("#documents") for word in MARKUP.split())
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert ("estimate" in page.inner_text("#findings")) != measured

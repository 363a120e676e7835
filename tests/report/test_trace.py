import pytest
import toys
from toys import LATTICE, M3, WORDS

from beamstar import FunctionScorer, NgramModel, astar_search, beam_search
from beamstar.report.trace import Trace

ATTACK = "<img src=x onerror=alert(1)>"


@pytest.fixture
def visit(browser, tmp_path):
    """Opens the page, and checks afterwards that it raised nothing and fetched nothing."""
    page, events = browser.new_page(), []
    page.on("pageerror", lambda error: events.append(error))
    page.on("request", lambda request: events.append(request.url))

    def open_page(trace=None):
        if trace:
            trace.save(tmp_path / "trace.html")
        page.goto((tmp_path / "trace.html").as_uri())
        return page

    yield open_page
    assert events == [(tmp_path / "trace.html").as_uri()]


def traced(scorer, input, reference=None, find=beam_search, **options):
    trace = Trace.of(scorer, input, reference)
    (trace.result,) = find(scorer, [input], observer=trace, **options)
    return trace


def labels(page, selector):
    return [node.get_attribute("data-label").strip() for node in page.locator(selector).all()]


@pytest.mark.slow
def test_the_page_draws_the_search_step_by_step(visit):
    page = visit(traced(LATTICE, M3, "a d", beam_width=2, n_best=2, alpha=1))
    assert labels(page, ".best") == ["a", "b", "⟨end⟩"]
    assert labels(page, ".pruned") == labels(page, ".lost") == ["d"]
    assert "fell off at token 2 of 3, “d”" in page.locator(".verdict").inner_text()
    page.locator(".lost text").first.click()
    assert page.locator(".detail").inner_text().startswith("“a d”: pruned; log-probability -1.743")
    page.get_by_label("Step").fill("1")
    assert labels(page, ".node:not(.later)") == ["a", "⟨end⟩"]
    assert not page.locator(".lost").is_visible()
    page.get_by_role("button", name="Play").click()
    page.get_by_text("Step 3 of 3").wait_for()
    assert page.locator(".lost").is_visible()


@pytest.mark.slow
def test_a_large_search_is_summarised(visit, tmp_path):
    scorer = toys.random_model(60)
    page = visit(traced(scorer, 1, [1] * 9, beam_width=300, min_length=9, max_length=10))
    assert page.locator(".node").count() <= 10 * 17
    assert page.locator(".more").count() == 10
    assert (page.locator(".best").count(), page.locator(".lost").count()) == (10, 1)
    assert (tmp_path / "trace.html").stat().st_size < 120_000


@pytest.mark.slow
def test_text_stays_text(visit):
    scorer = FunctionScorer(lambda _, ps: LATTICE.next_log_probs([M3] * len(ps), ps), 0)
    scorer.vocabulary = ["$", ATTACK, '"></g></svg></script>', *WORDS[3:]]
    trace = traced(scorer, ATTACK, [1, 2], alpha=1)
    page = visit(trace)
    page.locator(".best").nth(1).focus()
    assert page.locator("h2").inner_text() == ATTACK
    assert f'{ATTACK} "></g>' in page.locator(".detail").inner_text()
    assert page.locator("img").count() == 0
    assert "<img" not in trace.result._repr_html_() + trace._repr_html_()
    assert "&lt;img" in trace.result._repr_html_()


@pytest.mark.slow
def test_the_command_writes_a_section_for_each_input(cli, visit, tmp_path):
    NgramModel.train(["the cat sat", "the cat sat", "the dog ran"], 2).save(tmp_path / "lm")
    flags = ["--reference", "dog ran", "--reference", "ran", "--trace", tmp_path / "trace.html"]
    cli("decode", "--model", tmp_path / "lm", "--search", "greedy", *flags, stdin="the\n\ndog\n")
    assert visit().locator(".verdict").all_inner_texts() == [
        "The reference fell off at token 1 of 3, “dog”, with log-probability -1.10; "
        "the lowest kept there had -0.41.",
        "The reference is the best output.",
    ]


def test_astar_is_drawn_too():
    trace = traced(LATTICE, M3, "a c", astar_search, beam_width=0, alpha=1)
    assert [box.label for box in trace.drawing().boxes if "best" in box.marks][:2] == [" a", " b"]
    assert trace.verdict() == "The reference stayed to the end, and lost."

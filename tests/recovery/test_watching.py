from itertools import pairwise

import pytest

from beamstar import recover

BAG = "friday by report the me send please"


@pytest.mark.parametrize("search", ["auto", "greedy", "beam", "astar"])
def test_an_observer_sees_the_answer_grow_and_changes_nothing(search):
    steps, options = [], {"search": search, "beam_width": 4, "max_states": 40}
    result = recover(BAG, observer=steps.append, **options)
    assert result.hypotheses == recover(BAG, **options).hypotheses
    assert [prefix.tokens for prefix in steps[-1].finished] == [result.hypotheses[0].tokens]
    kept = {prefix.tokens for step in steps for prefix in step.kept}
    assert all(len(tokens) == 1 or tokens[:-1] in kept for tokens in kept)
    if search != "auto":  # Its answer may come from local search, which is not shown.
        assert result.hypotheses[0].tokens[:-1] in kept


def test_a_beam_shows_what_it_kept_and_pruned():
    steps = []
    recover(BAG, search="beam", beam_width=3, observer=steps.append)
    first = steps[0]
    assert (len(first.kept), len(first.pruned)) == (3, 4)
    assert all(a.score >= b.score for a, b in pairwise([*first.kept, *first.pruned]))


@pytest.mark.slow
def test_the_page_follows_a_reference(cli, tmp_path):
    flags = ["--trace", tmp_path / "page.html", "--reference", "please by friday"]
    cli("recover", "--search", "greedy", *flags, "friday", "by", "please", "<b>")
    page = (tmp_path / "page.html").read_text()
    assert "The reference fell off" in page and "&lt;b&gt;" in page and "<b> by" not in page

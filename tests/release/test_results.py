"""The calls of the last release give the answers that they gave then."""

import pytest
from release import toy
from release.calls import CALLS
from release.compare import differences, plain

import beamstar
from beamstar import errors
from beamstar.recovery.problem import Recovery
from beamstar.report.tuning import write_tuning
from beamstar.search import result

RESULTS = toy.stored("results")


@pytest.mark.parametrize("name", RESULTS)
def test_a_call_gives_the_released_answer(name):
    assert differences(RESULTS[name], plain(CALLS[name]())) == []


def test_results_are_of_the_released_types():
    recovery = beamstar.recover("sang a bird", toy.ngram())
    assert isinstance(recovery, Recovery) and isinstance(recovery, result.Result)
    assert isinstance(recovery.hypotheses[0], result.Hypothesis)
    assert (beamstar.Result, beamstar.Hypothesis) == (result.Result, result.Hypothesis)
    assert recovery.hypotheses[0].tokens == ("a", "bird", "sang")


def test_bad_input_raises_the_released_error():
    with pytest.raises(errors.BeamstarError, match="beam_width") as raised:
        beamstar.beam_search(toy.scorer(), [None], beam_width=0)
    assert isinstance(raised.value, ValueError) and isinstance(raised.value, beamstar.BeamstarError)
    assert beamstar.BeamstarWarning is errors.BeamstarWarning
    assert issubclass(errors.BeamstarWarning, UserWarning)


@pytest.mark.parametrize("name", ["plot.svg", "plot.html"])
def test_a_tuning_is_drawn(name, tmp_path):
    tuning = beamstar.tune(toy.scorer(), [None], ["a dog"], widths=[1, 2], max_length=6)
    write_tuning(tmp_path / name, tuning)
    assert "<svg" in (tmp_path / name).read_text(encoding="utf-8")


def test_a_trace_is_saved(tmp_path):
    trace = beamstar.Trace.of(toy.scorer(), "my title", reference="a dog sleeps")
    (trace.result,) = beamstar.beam_search(toy.scorer(), [""], beam_width=1, observer=trace)
    trace.save(tmp_path / "trace.html")
    page = (tmp_path / "trace.html").read_text(encoding="utf-8")
    assert "my title" in page and "sleeps" in page

"""Boosts and language models change Whisper's text only through the scores that they add."""

import numpy as np
import pytest
from spoken import SENTENCES, samples_of

import beamstar

pytestmark = pytest.mark.slow
NEARLY_0 = 1e-9


@pytest.mark.parametrize(
    ("beam_width", "steering"),
    [
        (5, {"boost": ["station", "Catelyn"], "boost_weight": NEARLY_0}),
        (5, {"lm": beamstar.NgramModel.train(SENTENCES, 2), "lm_weight": NEARLY_0}),
        (1, {"boost": ["station"], "boost_weight": 0}),
    ],
)
def test_what_adds_nothing_changes_no_finalist(say, whisper, beam_width, steering):
    speech = samples_of(say("Yesterday I met Catelyn at the station."))
    speech += np.random.default_rng(0).normal(0, 0.02, len(speech)).astype(np.float32)
    options = {"beam_width": beam_width, "n_best": beam_width, "language": "en"}
    plain, steered = (
        beamstar.transcribe(speech, whisper, **options, **each).searches[0].result.hypotheses
        for each in ({}, steering)
    )
    assert [each.tokens for each in steered] == [each.tokens for each in plain]
    assert [each.score for each in steered] == pytest.approx([h.score for h in plain], abs=1e-4)

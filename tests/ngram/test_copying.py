import copy
import pickle

from release import toy

import beamstar


def test_a_scorer_that_wraps_a_model_can_be_copied_and_pickled():
    model = toy.ngram()
    fused = beamstar.fuse([(toy.scorer(), 1), (model, 0.3)])
    steered = beamstar.constrain(model, require=["cat"])
    for scorer, twin in [
        (fused, pickle.loads(pickle.dumps(fused))),
        (steered, copy.deepcopy(steered)),
    ]:
        [first], [second] = (beamstar.beam_search(s, [""], max_length=6) for s in (scorer, twin))
        assert first.hypotheses and first.hypotheses == second.hypotheses

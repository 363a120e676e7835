import numpy as np
import pytest

import beamstar
from beamstar.recovery.options import RecoveryOptions


@pytest.mark.parametrize("make", [RecoveryOptions.of, RecoveryOptions.among])
def test_numpy_scalars_become_pythons(make):
    given = {"beam_width": np.uint8(200), "time_limit": np.float32(0.5), "n_best": np.array(2)}
    options = make(given)
    values = [getattr(options, name) for name in given]
    assert values == [200, 0.5, 2] and list(map(type, values)) == [int, float, int]


def test_a_sweep_over_an_array_of_widths():
    texts = [beamstar.recover("you thank", search="beam", beam_width=w).text for w in np.r_[4, 8]]
    assert texts == ["thank you"] * 2

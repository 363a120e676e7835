"""Every name that the last release's reference showed is still there, in its place."""

from pathlib import Path

import pytest
from release import surface, toy

RELEASED = toy.stored("names")
TODAY = surface.python_names(Path(__file__).parents[2])


@pytest.mark.parametrize("name", RELEASED)
def test_a_name_keeps_its_parameters_and_attributes(name):
    released, today = RELEASED[name], TODAY[name]
    assert today["positional"][: len(released["positional"])] == released["positional"]
    assert set(released["names"]) - {*today["names"], *today["positional"]} == set()

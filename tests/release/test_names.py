"""Every name that release 0.1.0 made public is still there, in its place."""

import inspect

import pytest
from release import surface, toy

import beamstar

SIGNATURES, MEMBERS = toy.stored("signatures"), toy.stored("members")


@pytest.fixture(scope="module")
def instances():
    return surface.instances()


def test_the_package_exports_what_it_did():
    released = {n.split(":")[1].split(".")[0] for n in SIGNATURES if n.startswith("beamstar:")}
    assert released | {"BeamstarError", "BeamstarWarning"} <= set(beamstar.__all__)
    assert callable(beamstar.classic.beam_search)


@pytest.mark.parametrize("name", SIGNATURES)
def test_arguments_keep_their_names_and_places(name):
    function, released = surface.find(name), SIGNATURES[name]
    assert surface.positional(function)[: len(released["positional"])] == released["positional"]
    parameters = inspect.signature(function).parameters
    # `test_keywords.py` tries those that stand behind `**options`.
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        assert set(released["keywords"]) - set(parameters) == set()


@pytest.mark.parametrize("name", MEMBERS)
def test_an_object_keeps_its_members(name, instances):
    assert [member for member in MEMBERS[name] if not hasattr(instances[name], member)] == []

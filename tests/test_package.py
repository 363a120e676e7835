import subprocess
import sys
from graphlib import TopologicalSorter

import pytest
import typer

import beamstar
from beamstar.cli import app


@pytest.mark.parametrize("name", beamstar.__all__)
def test_each_public_name_loads_and_is_documented(name):
    assert getattr(beamstar, name).__doc__


def test_the_command_line_starts_without_heavy_imports():
    code = "import sys; from beamstar.cli import app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "torch", "scipy", "sklearn"} & set(loaded)


def test_no_module_imports_itself_however_indirectly():
    """Imports inside functions and under TYPE_CHECKING count too."""
    graph = pytest.importorskip("grimp").build_graph("beamstar", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "beamstar.errors" in imports["beamstar.models"]
    TopologicalSorter(imports).prepare()  # Raises CycleError, which names the modules.


def test_help_explains_every_command_and_option():
    commands = [typer.main.get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
    parameters = [parameter for command in commands for parameter in command.params]
    assert len(commands) > 10 and len(parameters) > 100
    assert [each.name for each in commands + parameters if not each.help] == []

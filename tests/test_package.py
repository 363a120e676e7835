import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import beamstar
from beamstar.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", beamstar.__all__)
def test_each_public_name_loads_and_is_documented(name):
    assert getattr(beamstar, name).__doc__
    assert f"`{name}" in (ROOT / "docs/api.md").read_text()


def test_the_command_line_starts_without_heavy_imports():
    code = "import sys, beamstar.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "torch", "scipy", "sklearn"} & set(loaded)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.parametrize(
    "name", ["../README", "constraints", "ngram-models", "recovery", "scorers", "search", "tracing"]
)
def test_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / f"docs/{name}.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})


def test_help_explains_every_command_and_option():
    commands = [typer.main.get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
    parameters = [parameter for command in commands for parameter in command.params]
    assert len(commands) > 10 and len(parameters) > 100
    assert [each.name for each in commands + parameters if not each.help] == []

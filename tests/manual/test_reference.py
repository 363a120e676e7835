"""The generated pages of the manual agree with the source."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RENEW = "is out of date. Renew it with: python scripts/write_reference.py"


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")


@pytest.mark.parametrize(
    ("name", "generator"), [("python.md", "python_api"), ("command-line.md", "command_line")]
)
def test_the_reference_is_up_to_date(name, generator):
    if generator == "python_api":
        pytest.importorskip("griffe")
    current = importlib.import_module(f"reference.{generator}").page()
    committed = (ROOT / "docs/reference" / name).read_text(encoding="utf-8")
    assert committed.splitlines() == current.splitlines(), f"docs/reference/{name} {RENEW}"

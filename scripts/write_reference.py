"""Write the manual's generated pages, from the public signatures, docstrings and flags.

    python scripts/write_reference.py

tests/manual/test_reference.py fails while the pages are out of date.
"""

from pathlib import Path

from reference import command_line, python_api

FOLDER = Path(__file__).parents[1] / "docs" / "reference"

if __name__ == "__main__":
    for name, module in (("python.md", python_api), ("command-line.md", command_line)):
        (FOLDER / name).write_text(module.page(), encoding="utf-8", newline="\n")
        print(f"wrote {FOLDER / name}")

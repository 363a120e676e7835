"""Record what the last release showed to programs: its names, flags, JSON fields and answers.

Only that release may run this. With it installed, from the folder `tests`:
`python -m release.record CHECKOUT`.
"""

import json
import sys
import tempfile
from pathlib import Path

from release import calls, commands, compare, surface, toy


def write(name, record):
    """One entry a line."""
    lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in record.items())
    (toy.FIXTURES / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(checkout):
    write("names", surface.python_names(checkout))
    write("flags", surface.flags(checkout))
    written = {name: commands.printed(name) for name in commands.PRINTING}
    for name in commands.AUDITS:
        with tempfile.TemporaryDirectory() as folder:
            written[name] = commands.audit_files(name, Path(folder))
    write("fields", {name: sorted(compare.fields(value)) for name, value in written.items()})
    results = json.dumps(compare.plain({name: call() for name, call in calls.CALLS.items()}))
    write("results", json.loads(results, parse_float=lambda text: round(float(text), 5)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""The names that a checkout's reference pages show.

The pages are generated from the source, and `tests/manual` fails while they are out of date.
"""

import re


def _sections(checkout, page):
    text = (checkout / "docs" / "reference" / page).read_text(encoding="utf-8")
    parts = re.split(r"^#{2,4} (.*)\n", text, flags=re.MULTILINE)
    return zip(parts[1::2], parts[2::2], strict=True)


def python_names(checkout):
    """For each function, class and method: its positional parameters, and every other name."""
    found = {}
    for heading, body in _sections(checkout, "python.md"):
        if not re.fullmatch(r"(class )?[\w.]+", heading) or heading == "Contents":
            continue
        signature = re.match(r"\s*```text\n[\w.]+\((.*?)\)( -> [^`]*)?\n```", body, re.DOTALL)
        parameters = re.findall(r"(?:^|,)\s*(\*|\w+)", _unnested(signature[1])) if signature else []
        positional = parameters[: [*parameters, "*"].index("*")]
        others = {*parameters, *re.findall(r"^\| `(\w+)` \|", body, re.MULTILINE)}
        found[heading] = {"positional": positional, "names": sorted(others - {"*", *positional})}
    return found


def _unnested(parameters):
    """Without what stands in brackets, so that every comma ends a parameter."""
    shorter = re.sub(r"[(\[][^()\[\]]*[)\]]", "", parameters)
    return parameters if shorter == parameters else _unnested(shorter)


def flags(checkout):
    """Each command's flags."""
    return {
        heading.removeprefix("beamstar "): re.findall(r"(?<=[` ])--?[a-z][\w-]*", " ".join(cells))
        for heading, body in _sections(checkout, "command-line.md")
        if (cells := re.findall(r"^\| (`-.*?) \|", body, re.MULTILINE))
    }

"""The one template environment. Everything is escaped, so users' text stays text."""

from contextlib import suppress
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from beamstar._support.files import FilePath, write_atomically

ENVIRONMENT = Environment(
    loader=PackageLoader("beamstar.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    """Fill in a file of `templates/`."""
    return ENVIRONMENT.get_template(template).render(**values)


class _Enough(Exception):
    pass


def check_writable(path: FilePath) -> None:
    """Fail now, and not after the work, if a page cannot go there. An old page stays as it is."""
    with suppress(_Enough), write_atomically(path):
        raise _Enough


def write_page(path: FilePath, template: str, **values: Any) -> None:
    """Write a filled-in template, whole or not at all."""
    page = render(template, **values)
    with write_atomically(path) as stream:
        stream.write(page.encode(errors="backslashreplace"))

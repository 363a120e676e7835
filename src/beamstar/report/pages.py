"""The one template environment. Everything is escaped, so users' text stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from beamstar.io.files import FilePath
from beamstar.io.writing import write_atomically

ENVIRONMENT = Environment(
    loader=PackageLoader("beamstar.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: object) -> str:
    """Fill in a file of `templates/`."""
    return ENVIRONMENT.get_template(template).render(**values)


def write_page(path: FilePath, template: str, *, private: bool = True, **values: object) -> None:
    """Write a filled-in template, whole or not at all. A page that shows texts is `private`."""
    page = render(template, **values)
    with write_atomically(path, private=private) as stream:
        stream.write(page.encode(errors="backslashreplace"))

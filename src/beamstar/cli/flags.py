"""Flags that several commands share, declared once in a table."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import typer

Flags: TypeAlias = dict[str, tuple[Any, str]]
"""Each flag's type and help. A flag has no default here: the library's own applies."""

_VALUES = {
    "MODEL": ("lm", "neural", "fuse"),
    "FILE": ("allowed", "json_schema", "boost_file", "grammar", "glossary", "estimator"),
    "PHRASE": ("require", "ban", "boost"),
    "A|B": ("one_of",),
    "TEXT": ("prompt", "system", "prefix", "stop_at", "starts_with", "ends_with", "keep"),
    "JSON": ("chat_template_kwargs",),
    "PATTERN": ("regex",),
    "CODE": ("source_language", "target_language"),
    "SEPARATOR": ("chunks",),
    "WEIGHT": ("fuse_weight", "boost_weight"),
    "SECONDS": ("time_limit",),
}
_METAVARS = {name: value for value, names in _VALUES.items() for name in names}
"""What help calls a flag's value, where its type says too little."""


def with_flags(panels: dict[str, Flags]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Add the flags of each help panel. The command gets those that were given, as `flags`."""
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if kind is bool else None,
            annotation=Annotated[
                kind,
                typer.Option(
                    f"--{name.replace('_', '-')}",
                    help=text,
                    metavar=_METAVARS.get(name),
                    rich_help_panel=panel,
                ),
            ],
        )
        for panel, flags in panels.items()
        for name, (kind, text) in flags.items()
    ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            values = {flag.name: (arguments.pop(flag.name), flag.default) for flag in added}
            given = {name: value for name, (value, unset) in values.items() if value is not unset}
            command(flags=given, **arguments)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "flags"]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in [*own, *added]}
        return run

    return decorate

"""The command-line reference, from the help of each command and flag.

It reads the declarations and not the output of `--help`, whose layout changes with typer's version
and the terminal's width.
"""

import inspect
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

from beamstar.cli import app
from reference.markdown import NOTICE, code, join, link, prose, table

INTRODUCTION = """\
Add `--help` to any command to see the same text in a terminal. `python -m beamstar` is the same as
`beamstar`. [Limits, errors and compatibility](limits.md) gives the exit statuses."""

_BUILT_IN = {"help", "install_completion", "show_completion"}
_VALUES = {int: "N", float: "X", Path: "PATH"}


def page():
    found = dict(commands())
    rows = [(link(name, name), _summary(command)) for name, command in found.items()]
    blocks = [NOTICE, "# Command-line reference", INTRODUCTION, table(("Command", "Purpose"), rows)]
    for name, command in found.items():
        blocks += _describe(name, command)
    return join(blocks)


def commands(command=None, name="beamstar"):
    """Each command with its full name, a group before its subcommands."""
    command = command or typer.main.get_command(app)
    yield name, command
    for word, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            yield from commands(subcommand, f"{name} {word}")


def _summary(command):
    return prose(inspect.cleandoc(command.help).split("\n\n")[0])


def _describe(name, command):
    shown = [p for p in command.params if p.name not in _BUILT_IN and not p.hidden]
    arguments = [p for p in shown if p.param_type_name == "argument"]
    options = [p for p in shown if p.param_type_name == "option"]
    usage = [name, *(["[OPTIONS]"] if options else []), *map(_argument, arguments)]
    if hasattr(command, "commands"):
        usage.append("COMMAND")
    blocks = [f"## {name}", f"```text\n{' '.join(usage)}\n```"]
    blocks.append(prose(inspect.cleandoc(command.help)))
    rows = [(code(_argument(p)), _default(p), _help(command, p)) for p in arguments]
    blocks.append(table(("Argument", "Default", "Meaning"), rows))
    panels = {}
    for option in options:
        row = (_option(command, option), _default(option), _help(command, option))
        panels.setdefault(option.rich_help_panel or "Option", []).append(row)
    return blocks + [table((title, "Default", "Meaning"), rows) for title, rows in panels.items()]


def _annotation(command, parameter):
    return inspect.signature(command.callback).parameters[parameter.name].annotation


def _help(command, parameter):
    """From the declaration, since some pairs of typer and click lose an argument's help."""
    return prose(_annotation(command, parameter).__metadata__[0].help)


def _argument(argument):
    name = (argument.metavar or argument.name.upper()).removesuffix("...").strip("[]")
    return (name if argument.required else f"[{name}]") + ("..." if argument.nargs < 0 else "")


def _option(command, option):
    names = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
    if option.is_flag:
        return code(names)
    value = option.metavar or _value(_annotation(command, option))
    return code(f"{names} {value}") + (" (repeatable)" if option.multiple else "")


def _value(annotation):
    """What to call a flag's value. typer's own types are private, and change between versions."""
    inner = get_args(annotation)
    if get_origin(annotation) is Literal:
        return "|".join(inner)
    if inner:  # Annotated[X, ...], X | None or list[X]
        return _value(inner[0])
    return _VALUES.get(annotation, "TEXT")


def _default(parameter):
    if isinstance(parameter.show_default, str):
        return prose(parameter.show_default)
    if parameter.required:
        return "Required"
    if parameter.default is None or parameter.default is False or not parameter.show_default:
        return ""
    return code(str(parameter.default))

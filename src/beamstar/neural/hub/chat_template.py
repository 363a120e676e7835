"""A model's chat template: a Jinja program that turns messages into a prompt.

A template comes with a model, so it is untrusted. It runs in Jinja's sandbox, with three more
restrictions that transformers also has: it gets plain data only, it cannot reach the type `dict`,
and it cannot give a namespace private attributes.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cache
from typing import NoReturn

import numpy as np
from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment, SecurityError
from jinja2.utils import Namespace

_END_MARK = "END_OF_THE_LAST_MESSAGE"


def render(
    template: str,
    messages: Sequence[Mapping[str, object]],
    variables: Mapping[str, object],
    *,
    add_generation_prompt: bool,
    continue_final_message: bool,
) -> str:
    """`variables` are the special tokens by name, and whatever else the user gives the template.

    With `continue_final_message`, the prompt stops where the last message's text does.
    """
    messages, variables = json.loads(json.dumps([messages, variables], default=_as_data))
    if continue_final_message:
        # The space after the mark shows whether the template trims a message.
        last = {**messages[-1], "content": _extended(messages[-1].get("content"), f"{_END_MARK} ")}
        messages = [*messages[:-1], last]
    prompt = _compiled(template).render(
        messages=messages,
        add_generation_prompt=add_generation_prompt,
        **{"tools": None, "documents": None, **variables},
    )
    if not continue_final_message:
        return prompt
    before, mark, after = prompt.rpartition(_END_MARK)
    if not mark:
        raise TemplateError("it leaves out the last message, so that cannot be continued")
    return before if after.startswith(" ") else before.rstrip()


def _as_data(value: object) -> object:
    """Data in place of an object, whose methods could write files, as an array's `tofile` does."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.generic):
        return value.item()
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value.model_dump() if hasattr(value, "model_dump") else f"<{type(value).__name__}>"


def _extended(content: object, ending: str) -> object:
    """A message's content is a text, or a list of parts of which some have a text."""
    if isinstance(content, str):
        return content + ending
    parts = list(content) if isinstance(content, Sequence) else []
    for place in reversed(range(len(parts))):
        if "text" in parts[place]:
            parts[place] = {**parts[place], "text": parts[place]["text"] + ending}
            return parts
    raise TemplateError("the last message has no text to continue")


class _GenerationBlock(Extension):
    """`{% generation %}` marks the assistant's words for training, and changes no text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        next(parser.stream)
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


class _DictMaker:
    """Makes dicts without being their type, whose unbound methods would change any dict."""

    fromkeys = staticmethod(dict.fromkeys)

    def __call__(self, /, *items: Mapping[str, object], **named: object) -> dict[str, object]:
        return dict(*items, **named)


class _PublicNamespace(Namespace):
    """Python itself looks up names such as `__class__` on a namespace, so none may be set."""

    def __init__(self, /, *items: Mapping[str, object], **named: object) -> None:
        super().__init__()
        for name, value in dict(*items, **named).items():
            self[name] = value

    def __setitem__(self, name: str, value: object) -> None:
        if str(name).startswith("_"):
            raise SecurityError(f"a namespace cannot have the private attribute {name!r}")
        super().__setitem__(name, value)


def _raise_exception(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter escapes for HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@cache
def _compiled(template: str) -> Template:
    """With the filters and functions that transformers offers a template."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationBlock, loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(dict=_DictMaker(), namespace=_PublicNamespace)
    environment.globals["raise_exception"] = _raise_exception
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(template)

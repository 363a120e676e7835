"""A model's chat template: a Jinja program that turns messages into a prompt."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

_END_MARK = "END_OF_THE_LAST_MESSAGE"


def render(
    template: str,
    messages: Sequence[Mapping[str, object]],
    special_tokens: Mapping[str, str],
    *,
    add_generation_prompt: bool,
    continue_final_message: bool,
) -> str:
    """With `continue_final_message`, the prompt stops where the last message's text does."""
    if continue_final_message:
        # The space after the mark shows whether the template trims a message.
        last = {**messages[-1], "content": _extended(messages[-1].get("content"), f"{_END_MARK} ")}
        messages = [*messages[:-1], last]
    prompt = _compiled(template).render(
        messages=messages,
        tools=None,
        documents=None,
        add_generation_prompt=add_generation_prompt,
        **special_tokens,
    )
    if not continue_final_message:
        return prompt
    before, mark, after = prompt.rpartition(_END_MARK)
    if not mark:
        raise TemplateError("it leaves out the last message, so that cannot be continued")
    return before if after.startswith(" ") else before.rstrip()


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
    """In a sandbox, since it came with the model, and with what transformers offers a template."""
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationBlock, loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals["raise_exception"] = _raise_exception
    environment.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)
    return environment.from_string(template)

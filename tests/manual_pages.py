"""The pages of the manual, and their code blocks."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

MarkdownIt = pytest.importorskip("markdown_it").MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ARCHITECTURE = ROOT / "docs/architecture.md"


class Block(NamedTuple):
    language: str
    code: str
    line: int
    output: str | None  # the `text` block that follows directly, if there is one


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@cache
def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    tokens = parse(page)
    return [
        Block(token.info, token.content, token.map[0] + 1, output)
        for token, after in zip(tokens, [*tokens[1:], None], strict=True)
        if token.type == "fence" and token.info in languages
        for output in [after.content if after and after.info == "text" else None]
    ]


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    tokens = parse(page)
    titles = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def links(page):
    inline = (child for token in parse(page) for child in token.children or ())
    found = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return [link for link in found if link and not re.match("https?:", link)]

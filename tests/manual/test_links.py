"""The links and paths in the manual lead somewhere."""

import re

import pytest
from manual_pages import PAGES, ROOT, anchors, links, name_of


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links(ROOT / "README.md")}
    assert {name_of(page) for page in PAGES} - listed == {"README.md"}


def test_every_image_is_shown():
    shown = {(page.parent / link).resolve() for page in PAGES for link in links(page)}
    assert {image.resolve() for image in (ROOT / "docs/images").iterdir()} - shown == set()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_files_that_a_page_names_exist(page):
    pattern = r"\b(?:benchmarks|scripts|examples|src|tests)/[\w/-]+\.py\b"
    named = re.findall(pattern, page.read_text(encoding="utf-8"))
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_pages_that_the_code_names_exist():
    folders = ("src", "scripts", "benchmarks")
    broken = [
        f"{name_of(file)}: {page}"
        for file in (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
        for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text(encoding="utf-8"))
        if not (ROOT / page).exists()
    ]
    assert broken == []

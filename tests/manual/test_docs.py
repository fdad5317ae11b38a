"""The manual's links, and the examples that the README takes from the guide."""

import re

import pytest

from guide import GUIDE, examples
from harness import ROOT

PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("tests/**/*.md")),
]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links(page):
    """Each local link's file and anchor."""
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) <= linked


def test_pages_that_the_source_names_exist():
    files = [path for top in ("src", "include", "scripts") for path in (ROOT / top).rglob("*")]
    texts = [path.read_bytes() for path in files if path.is_file() and path.suffix != ".pyc"]
    named = {name.decode() for text in texts for name in re.findall(rb"docs/[\w/-]+\.md", text)}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_the_guide_has_no_command_that_its_test_would_miss():
    assert set(re.findall(r"^```(.*)\n(?s:.*?)^```", GUIDE, re.M)) == {"python", "console"}
    assert "```" not in GUIDE.partition("\n## ")[0]


def test_the_readme_shows_only_what_the_guide_does():
    shown = examples((ROOT / "README.md").read_text())
    assert shown
    for example in shown:
        tested = [other for other in examples(GUIDE) if other.command == example.command]
        assert any(set(example.excerpts) <= set(other.excerpts) for other in tested), example

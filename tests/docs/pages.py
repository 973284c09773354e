"""The manual's pages, with their code blocks, links and anchors."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.glob("*.md"))]


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page):
    """The language and text of each fenced block."""
    return [(token.info, token.content) for token in _tokens(page) if token.type == "fence"]


def links(page):
    parts = [part for token in _tokens(page) for part in token.children or ()]
    return [part.attrs.get("href") or part.attrs["src"] for part in parts if part.type in ("link_open", "image")]


def sections(page):
    """The text under each heading, down to the next of its level or above, by GitHub's anchor."""
    tokens, lines = _tokens(page), page.read_text("utf-8").split("\n")
    headings = [
        (re.sub(r"[^\w -]", "", tokens[at + 1].content.lower()).replace(" ", "-"), token.tag, token.map[0])
        for at, token in enumerate(tokens)
        if token.type == "heading_open"
    ]
    found = {}
    for anchor, level, start in headings:
        end = next((line for _, other, line in headings if line > start and other <= level), None)
        found.setdefault(anchor, "\n".join(lines[start:end]))
    return found


def named(text):
    """The names that stand in backticks."""
    return set(re.findall(r"`([\w/.]+)`", text))

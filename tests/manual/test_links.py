"""Every relative link in the manual leads to a file, and to a heading in it."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from tests.manual.pages import ROOT, tokens

DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "examples" / "README.md", *DOCS]


def anchors(page):
    """As GitHub makes them: lower case, without punctuation, with hyphens for spaces, and with repeats numbered."""
    parsed, seen = tokens(page), Counter()
    for number, token in enumerate(parsed):
        if token.type == "heading_open":
            title = "".join(child.content for child in parsed[number + 1].children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def links(page):
    """Yield each relative link and image as it is written, with its file and its anchor."""
    for token in tokens(page):
        for child in token.children or ():
            written = child.attrs.get("href") or child.attrs.get("src")
            if written and not (parts := urlsplit(written)).scheme:
                file = (page.parent / unquote(parts.path)).resolve() if parts.path else page
                yield written, file, unquote(parts.fragment)


def broken_links(page):
    return [
        written
        for written, file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_the_readme_links_to_every_page():
    assert set(DOCS) - {file for _, file, _ in links(ROOT / "README.md")} == set()


def test_a_missing_file_image_or_heading_is_found():
    page = Path("page.md")
    page.write_text(
        "# It's `--a` b\n# Twice\n# Twice\n\n"
        "[1](#its---a-b) [2](page.md#twice-1) [3](https://example.org/gone) [4](gone.md) ![5](gone.png)\n\n"
        "| a |\n| --- |\n| [6](#twice-2) |\n"
    )
    assert broken_links(page) == ["gone.md", "gone.png", "#twice-2"]

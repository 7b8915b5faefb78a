"""Links into the manual lead somewhere."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SHIPPED = ["admctl", "benchmarks", "deploy", "examples", "proto", "simulator", "tests"]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_has_its_file_and_heading():
    links = [
        (link, page)
        for page in PAGES
        for link in re.findall(r"\]\((?!https?:)(.*?)\)", prose(page))
    ]
    assert links
    assert [f"{page.name}: {link}" for link, page in links if not resolves(link, page)] == []


def test_every_page_that_a_source_or_shipped_file_names_exists():
    mentions = [
        (link.decode(), file)
        for folder in SHIPPED
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and not {"__pycache__", "node_modules"} & set(file.parts)
        for link in re.findall(rb"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_bytes())
    ]
    assert mentions
    assert [f"{file}: {link}" for link, file in mentions if not resolves(link, PAGES[0])] == []

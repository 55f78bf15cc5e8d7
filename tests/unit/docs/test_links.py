"""The manual's links and paths lead somewhere, and its index lists every page."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tests.support.paths import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")]
INDEX = ROOT / "docs/index.md"
FOLDERS = {path.name for path in ROOT.glob("[!.]*/")} | {".ci"}
NOT_IN_THE_REPOSITORY = {"agent/NODE", "agent/covey.env", "client/ca.crt"}
"""A process of `covey dev`, and files that `covey init` writes."""


def prose(page: Path) -> str:
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """As GitHub makes them, with a number for a repeated heading."""
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    slugs = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {*slugs, *(f"{slug}-{n}" for slug, count in slugs.items() for n in range(1, count))}


def links(page: Path) -> Iterator[tuple[str, Path, str]]:
    """Each link within the repository: as it is written, its file, and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"(`+).+?\1", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield link, (page.parent / path if path else page).resolve(), anchor


def paths(page: Path) -> Iterator[str]:
    """Each path in backticks or in a code block that starts with a folder of the repository.

    A file that the page has its reader write, in a block that opens with its path, is left out.
    """
    text = page.read_text(encoding="utf-8")
    excepted = {*NOT_IN_THE_REPOSITORY, *re.findall(r"```python\n# (\S+\.py)\n", text)}
    for code in re.findall(r"(?s)```.*?```|`[^`\n]+`", text):
        for path in re.findall(r"(?:^|(?<=[`\s]))[\w.]+/[\w./*-]*", code):
            if path.partition("/")[0] in FOLDERS and path not in excepted:
                yield path.rstrip("./")


def test_every_link_and_anchor_exists():
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page in PAGES
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {INDEX, *(target for _, target, _ in links(INDEX))}
    assert sorted(set(ROOT.glob("docs/**/*.md")) - listed) == []


def test_every_path_of_the_repository_exists():
    missing = [
        f"{page.relative_to(ROOT)}: {path}"
        for page in PAGES
        for path in paths(page)
        if not any(ROOT.glob(path))
    ]
    assert missing == []


def test_paths_are_found_in_code_and_not_in_prose_or_urls(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "cli/a `cli/b.py` `/v1/api/c` `logs/d` `agent/NODE`\n```sh\nscripts/e -f tests/*/f/\n```"
    )
    assert list(paths(page)) == ["cli/b.py", "scripts/e", "tests/*/f"]


def test_anchors_are_made_of_headings_and_not_of_comments_in_code(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("## 4. Join `covey`\n```sh\n# note\n```\n## Keys\n## Keys\n[a](#keys) `[b](c)`")
    assert anchors(page) == {"4-join-covey", "keys", "keys-1"}
    assert list(links(page)) == [("#keys", page.resolve(), "keys")]

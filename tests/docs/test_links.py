"""The manual holds together as plain Markdown. `mkdocs build` checks it as a site."""

import re

from tests.docs.pages import PAGES, ROOT, name, prose


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{name(page)}: {target}#{anchor}"
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_contents_list_every_page():
    contents = [ROOT / "README.md", ROOT / "docs/index.md", ROOT / "docs/reference/api/index.md"]
    listed = {target for page in contents[1:] for target, _ in links(page)}
    assert set(PAGES) - listed - set(contents) == set()

"""The manual's pages, and the code blocks in them."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str

    @property
    def file(self):
        """Where the reader is told to save it, by a first line such as `# app.py`."""
        named = re.match(r"# ([\w/]+\.py)\n", self.text)
        return named and named[1]

    def __str__(self):
        return f"{name(self.page)}:{self.line}"


def name(page):
    return str(page.relative_to(ROOT))


def blocks(page, *languages):
    text = page.read_text(encoding="utf-8")
    return [
        Block(page, text.count("\n", 0, found.start(2)) + 1, found[1], found[2])
        for found in FENCED.finditer(text)
        if found[1] in languages
    ]


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


TUTORIAL = ROOT / "docs/tutorial.md"
CHAT_APPROVALS = ROOT / "docs/guides/chat-approvals.md"
WALKTHROUGHS = [page for page in PAGES if page.parent.name == "guides" and blocks(page, "console")]
"""The guides whose commands a test types into a shell."""

"""A MkDocs hook that brings in the files outside docs/ that the manual links to.

A link such as `../examples/approval.py` works on a Git host, but would lead out of the site. So
each such file becomes a page under `repository/`, and the links are pointed there.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
LANGUAGES = {".py": "python", ".yaml": "yaml", ".yml": "yaml", ".sh": "sh"}


def on_files(files, config):
    unread = [DOCS / file.src_uri for file in files.documentation_pages()]
    while unread:
        source = unread.pop()
        for link in LINK.findall(source.read_text(encoding="utf-8")):
            target = (source.parent / link).resolve()
            uri = uri_of(target)
            if target.is_relative_to(DOCS) or not target.exists() or uri in files.src_uris:
                continue
            page = as_page(target)
            files.append(
                File.generated(config, uri, content=page, inclusion=InclusionLevel.NOT_IN_NAV)
            )
            if target.suffix == ".md":
                unread.append(target)


def on_page_markdown(markdown, page, **_):
    return markdown if page.file.generated_by else relinked(markdown, DOCS / page.file.src_uri)


def uri_of(path):
    """Where a file of the repository is in the site."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"repository/{path.relative_to(ROOT).as_posix().removesuffix('.md')}.md"


def relinked(markdown, source):
    def relink(link):
        target = (source.parent / link[0]).resolve()
        if not target.exists():
            return link[0]  # MkDocs reports it.
        return os.path.relpath(uri_of(target), Path(uri_of(source)).parent)

    return LINK.sub(relink, markdown)


def as_page(path):
    if path.is_dir():
        text = "\n".join(sorted(each.name for each in path.glob("[!_.]*")))
    else:
        text = path.read_text(encoding="utf-8")
    if path.suffix == ".md":
        return relinked(text, path)
    return f"# `{path.relative_to(ROOT)}`\n\n````{LANGUAGES.get(path.suffix, '')}\n{text}\n````\n"

"""The reference is generated from docstrings, so every public name must have one."""

import re

import griffe
import pytest

from tests.docs.pages import ROOT

PAGES = sorted(ROOT.glob("docs/reference/api/*.md"))
MODULES = {
    module: page for page in PAGES for module in re.findall(r"^::: (.+)", page.read_text(), re.M)
}


@pytest.fixture(scope="module")
def modules():
    return griffe.load("batonpass", search_paths=[ROOT]).modules_collection


def is_shown(member, page):
    """Whether it passes the `filters` of the site and of the page."""
    hidden = re.findall(r'- "!(.+)"', (ROOT / "mkdocs.yml").read_text() + page.read_text())
    return not any(re.search(pattern, member.name) for pattern in hidden)


@pytest.mark.parametrize("path", MODULES)
def test_every_public_name_and_method_has_a_docstring(modules, path):
    root = modules[path]
    shown = [root] if root.is_class else [each for each in root.members.values() if each.is_public]
    assert shown
    for named in list(shown):
        members = named.all_members.values() if named.is_class else ()
        shown += [each for each in members if each.is_function and is_shown(each, MODULES[path])]
    assert [each.path for each in shown if not each.has_docstring] == []

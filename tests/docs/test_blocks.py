"""Every Python block of the manual runs as it is pasted: alone, in a file, with no other block.

The tutorial and the guides build on their own earlier files, and have tests that follow them.
"""

import asyncio
import re
import runpy
import subprocess
import sys
import tomllib

import pytest

from tests.docs.pages import CHAT_APPROVALS, PAGES, ROOT, TUTORIAL, WALKTHROUGHS, blocks, name
from tests.model_server import ModelServer

FOLLOWED = [TUTORIAL, CHAT_APPROVALS, *WALKTHROUGHS]


def standalone(page):
    if page == TUTORIAL:
        return []
    return [each for each in blocks(page, "python") if not (each.file and page in FOLLOWED)]


@pytest.mark.parametrize("page", [*filter(standalone, PAGES)], ids=name)
def test_each_block_runs_by_itself(page, app, serve, monkeypatch):
    monkeypatch.chdir(app.folder)
    with ModelServer() as model:
        for variable, value in (app.env | model.env | {"BATONPASS_MODEL": "openai:any"}).items():
            monkeypatch.setenv(variable, value)
        for block in standalone(page):
            path = app.folder / (block.file or f"line_{block.line}.py")
            path.write_text(block.text, encoding="utf-8")
            # A block with a file's name may be a server, which a later block starts.
            defined = runpy.run_path(str(path), run_name=None if block.file else "__main__")
            for test in (value for key, value in defined.items() if key.startswith("test_")):
                asyncio.run(test(serve))
    assert model.refusals == []


def test_no_block_uses_a_name_that_it_lacks(tmp_path):
    """Running a block does not show this for a function that it defines but never calls."""
    for page in PAGES:
        for block in blocks(page, "python"):
            if not block.text.startswith("# In "):
                path = tmp_path / (re.sub(r"\W", "_", str(block)) + ".py")
                path.write_text(block.text, encoding="utf-8")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F"]
    checked = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_no_page_installs_batonpass_from_an_index():
    from_index = re.compile(r"pip install\b.* ['\"]?batonpass\b")
    assert [name(page) for page in PAGES if from_index.search(page.read_text("utf-8"))] == []


def test_the_install_page_lists_every_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    listed = re.findall(r"^\| `(.+?)` \|", (ROOT / "docs/install.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(project["optional-dependencies"].keys() - {"dev"})

"""The manual's Python examples run."""

import ast
import asyncio
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from tests.model_server import ModelServer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/tutorial.md"})]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)


def examples(page):
    """Each one padded, so that a traceback has the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    found = (block for block in FENCED.finditer(text) if block[1] == "python")
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in found]


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, app, serve, monkeypatch):
    module = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    monkeypatch.chdir(app.folder)
    with ModelServer() as model, asyncio.Runner() as runner:
        for name, value in (app.env | model.env | {"BATONPASS_MODEL": "openai:any"}).items():
            monkeypatch.setenv(name, value)
        for source in examples(page):
            code = compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(running := eval(code, vars(module))):
                runner.run(running)
        for name, test in vars(module).items():
            if name.startswith("test_"):
                runner.run(test(serve))
    assert model.refusals == []

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

from temporalio.plugin import SimplePlugin

import batonpass
from batonpass import Agent, Client, Plugin, Run, models, store, testing, tool, types


def test_the_public_names_are_the_same_for_type_checkers_and_at_run_time():
    tree = ast.parse(Path(batonpass.__file__).read_bytes())
    imported = {
        alias.name: node.module
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("batonpass.")
        for alias in node.names
    }
    assert sorted(imported) == sorted(batonpass.__all__) == sorted(batonpass._HOMES)
    for name, module in imported.items():
        assert getattr(batonpass, name) is getattr(sys.modules[module], name)


def test_importing_the_package_or_asking_for_help_loads_no_temporal():
    script = (
        "import sys, batonpass.cli\n"
        "batonpass.cli.main(['--help'], standalone_mode=False)\n"
        "print(sorted({'temporalio', 'pydantic', 'httpx'} & sys.modules.keys()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.startswith("Usage:") and printed.endswith("\n[]\n")


def members(value):
    return {name for name in dir(value) if not name.startswith("_")}


def test_each_name_has_one_home_and_what_a_client_returns_can_be_named():
    names = [name for home in (batonpass, models, store, testing, types) for name in home.__all__]
    assert len(names) == len(set(names))
    names += types.events.__all__
    methods = [getattr(kind, name) for kind in (Client, Run) for name in members(kind)]
    returns = " ".join(str(inspect.signature(each).return_annotation) for each in methods)
    assert {"Receipt", "RunInfo"} < set(re.findall(r"batonpass[.\w]*\.(\w+)", returns)) <= {*names}


def test_what_only_our_own_code_uses_does_not_look_public():
    def own(value, *known):
        return members(value) - {*known, *inspect.signature(type(value)).parameters}

    client = Client(Mock(), None, Mock())
    documented = set(re.findall(r"\w+", (Path(__file__).parents[1] / "docs/client.md").read_text()))
    assert members(client) | members(client.get("id")) <= documented
    assert own(Plugin(), *dir(SimplePlugin("other"))) == set()
    assert own(Agent("A")) == {"handoff", "delegate", "bidirectional", "run", "as_function"}
    assert own(tool(members)) == {"name", "description", "schema"}

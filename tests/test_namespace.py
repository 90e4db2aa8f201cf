import ast
import subprocess
import sys
from pathlib import Path

import batonpass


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

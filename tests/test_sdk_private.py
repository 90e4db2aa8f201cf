import re
import runpy
import sys
from pathlib import Path

import pytest

from batonpass import ConfigError, sdk_private

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "moved", ["temporalio.converter._extstore", "temporalio.bridge.proto.workflow_activation"]
)
def test_an_sdk_that_has_moved_a_private_part_is_told_the_supported_versions(moved, monkeypatch):
    monkeypatch.setitem(sys.modules, moved, None)
    with pytest.raises(ConfigError, match=f"{moved}.*supports temporalio{sdk_private.SUPPORTED}"):
        runpy.run_path(sdk_private.__file__)


def test_the_versions_that_it_names_are_those_that_we_install():
    assert f'"temporalio{sdk_private.SUPPORTED}"' in (ROOT / "pyproject.toml").read_text()
    assert f"temporalio=={sdk_private.TESTED}" in (ROOT / "constraints.txt").read_text().split()


def test_no_other_module_imports_a_private_part():
    private = re.compile(r"^\s*(from|import) temporalio\S*\.(bridge|_\w)", re.MULTILINE)
    folders = ["batonpass", "activities", "worker", "workflows"]
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    assert {file.name for file in files if private.search(file.read_text())} == {"sdk_private.py"}

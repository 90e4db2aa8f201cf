import sys
from pathlib import Path

import pytest

from batonpass import ConfigError
from batonpass.worker.app import load_app

HEAD = "from batonpass import Agent, Plugin\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.startswith("shop")]:
        del sys.modules[name]


def write(name, source):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(source, encoding="utf-8-sig", newline="\r\n")


@pytest.mark.parametrize("name", ["shop/desk.py", "shop.desk"])
def test_every_agent_that_is_defined_imported_listed_or_reached_is_served(name, monkeypatch):
    monkeypatch.delitem(sys.modules, "desk", raising=False)
    write("shop/parts.py", HEAD + "imported = Agent('Imported', team=[Agent('Reached')])")
    write(
        "shop/desk.py",
        HEAD + "from shop.parts import imported\n"
        "listed, mapped = [Agent('Listed')], {'key': Agent('Mapped')}\n"
        "plugin = alias = Plugin([Agent('Given')], max_model_calls=3)",
    )
    plugin = load_app(name)
    sys.modules.pop("desk", None)
    assert list(plugin._check().agents) == ["Given", "Imported", "Listed", "Mapped", "Reached"]
    assert plugin.max_model_calls == 3


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("shop.py", None, "There is no file .*shop.py"),
        ("shop.desk", None, "There is no module shop.desk"),
        ("./shop", None, "There is no module"),
        ("shop.py", "x = 1", "defines no agent"),
        ("shop.py", "a, b = Plugin(), Plugin()", "defines 2 Plugins"),
        ("shop.py", "\nAgent('')", "shop.py, line 3: An agent's name"),
        ("os.py", "a = Agent('A')", "Rename the file"),
    ],
)
def test_a_mistake_names_its_cause(name, source, message):
    if source:
        write(name, HEAD + source)
    with pytest.raises(ConfigError, match=message):
        load_app(name)


def test_a_module_that_the_app_lacks_is_not_taken_for_a_missing_app():
    write("shop.py", "import shop_payments")
    with pytest.raises(ModuleNotFoundError, match="shop_payments"):
        load_app("shop")

"""Finding a constant or a class of the workflow by its name, whichever module holds it."""

from functools import cache
from importlib import import_module
from pkgutil import walk_packages


@cache
def _modules():
    packages = map(import_module, ["batonpass.workflows", "batonpass.types"])
    found = (each for p in packages for each in walk_packages(p.__path__, f"{p.__name__}."))
    return [import_module(each.name) for each in found]


def named(name):
    values = [vars(module)[name] for module in _modules() if name in vars(module)]
    assert values, f"No module has {name}. If it was renamed, rename it in this test too."
    assert all(value == values[0] for value in values), f"{name} has several values: {values}"
    return values[0]

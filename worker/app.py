"""An app: the file or module whose agents a worker serves."""

import sys
import traceback
from collections.abc import Iterator
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from batonpass.agents.agent import Agent
from batonpass.types.errors import ConfigError
from batonpass.worker.plugin import Plugin


def load_app(name: str) -> Plugin:
    """The app's `Plugin`, or a plain one, with all of the app's agents.

    An exception in the app's own code is left as it is, with its traceback.
    """
    module = import_app(name)
    values = list({id(value): value for value in _values(module)}.values())
    plugins = [value for value in values if isinstance(value, Plugin)] or [Plugin()]
    if len(plugins) > 1:
        raise ConfigError(f"{name} defines {len(plugins)} Plugins, and a worker takes only one.")
    plugins[0].agents += (value for value in values if isinstance(value, Agent))
    if not plugins[0].agents:
        raise ConfigError(
            f"{name} defines no agent. Create or import an Agent at its top level, "
            'outside `if __name__ == "__main__"`.'
        )
    return plugins[0]


def import_app(name: str) -> ModuleType:
    """The module that a command line names, as app.py or as package.module."""
    sys.path.insert(0, str(Path.cwd()))
    return _import_file(Path(name)) if name.endswith(".py") else _import_module(name)


def _values(module: ModuleType) -> Iterator[object]:
    for name, value in list(vars(module).items()):
        if name.startswith("__"):
            continue
        # By type, since `isinstance` would wake a lazy proxy such as Django's settings.
        held = value.values() if type(value) is dict else value
        for each in held if type(value) in (dict, list, tuple, set) else [value]:
            if issubclass(type(each), Agent | Plugin):
                yield each


def _import_file(path: Path) -> ModuleType:
    spec = spec_from_file_location(path.stem, path.absolute())
    if not (path.is_file() and spec and spec.loader):
        raise ConfigError(f"There is no file {path.absolute()}.")
    sys.path.insert(0, str(path.absolute().parent))
    module = module_from_spec(spec)
    # Under its own name, so that a neighbour which imports it gets these agents and not copies.
    if sys.modules.setdefault(path.stem, module) is not module:
        raise ConfigError(f"{path} has the name of the module {path.stem}. Rename the file.")
    try:
        spec.loader.exec_module(module)
    except ConfigError as error:
        raise _located(error) from None
    return module


def _import_module(name: str) -> ModuleType:
    missing = ConfigError(f"There is no module {name}. Give a file, app.py, or a package.module.")
    if name.startswith(".") or not name:
        raise missing
    try:
        return import_module(name)
    except ConfigError as error:
        raise _located(error) from None
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise missing from None
        raise


def _located(error: ConfigError) -> ConfigError:
    """With the line of the app that made the mistake."""
    frames = traceback.extract_tb(error.__traceback__)
    for frame in [frame for frame in frames if frame.name == "<module>"][-1:]:
        return ConfigError(f"{frame.filename}, line {frame.lineno}: {error}")
    return error

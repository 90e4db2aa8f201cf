"""The public names, parameters, commands and flags of whichever batonpass is imported.

`python -m tests.releases.public` prints them as JSON. A name that can be called maps to its
parameters, each as its name, its kind and its default. Any other name maps to null.
"""

import dataclasses
import inspect
import json
import re
from importlib import import_module
from inspect import Parameter
from typing import Unpack, get_args, get_origin, get_overloads

import click
from pydantic import BaseModel

from batonpass import tool
from batonpass.cli import main
from batonpass.store import Store

MODULES = ["", ".types", ".types.events", ".models", ".store", ".testing"]
FIXTURES = ["serve", "temporal_address"]
PRIVATE_CONSTRUCTORS = {"Client", "Run", "SyncClient", "SyncRun", "Tool", "Binding"}
PROVIDERS = {"Anthropic", "OpenAIChat", "OpenAIResponses"}
"""Only their constructors and the members of `Model` are public."""
REQUIRED = "required"


def parameters_of(function):
    found = []
    for each in inspect.signature(function).parameters.values():
        if get_origin(each.annotation) is Unpack:
            options = get_args(each.annotation)[0].__annotations__
            found += [[name, "KEYWORD_ONLY", "optional"] for name in options]
        elif each.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            found.append(["*", each.kind.name, "optional"])
        elif not each.name.startswith("_"):
            found.append([each.name, each.kind.name, _default(each.default)])
    return found


def _default(value):
    is_record = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
    if is_record and value == type(value)():  # Its fields may grow, and are listed with its class.
        return f"{type(value).__name__}()"
    return REQUIRED if value is Parameter.empty else repr(value)


def members_of(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("batonpass.")]
    names = set()
    for base in ours:
        names |= {*vars(base), *inspect.get_annotations(base)}
        if "__init__" in vars(base) and not dataclasses.is_dataclass(base):
            lines = inspect.getsource(base.__init__).splitlines()
            targets = (line.partition(" = ")[0] for line in lines if " = " in line)
            names.update(re.findall(r"self\.(\w+)", " ".join(targets)))
    if cls.__name__ in PROVIDERS:
        names &= {"name", "complete"}
    for name in sorted(names - {"model_config"}):
        if not name.startswith("_") or name in ("__call__", "__enter__", "__aenter__"):
            member = getattr(cls, name, None)
            yield name, parameters_of(member) if inspect.isroutine(member) else None
    if issubclass(cls, Exception):
        yield from ((f"(caught as {base.__name__})", None) for base in cls.__mro__[1:-2])


def python_names():
    for module in (import_module(f"batonpass{name}") for name in MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path, parameters_of(value) if inspect.isfunction(value) else None
            if inspect.isclass(value):
                yield from ((f"{path}.{member}", each) for member, each in members_of(value))
                constructor = value.__init__
                if inspect.isfunction(constructor) and name not in PRIVATE_CONSTRUCTORS:
                    if issubclass(value, BaseModel):
                        value.model_rebuild()  # Its signature is made on first use.
                    yield f"{path}()", parameters_of(value)
    yield "batonpass.tool(options)", parameters_of(get_overloads(tool)[-1])
    store = Store("sqlite:///never-opened.db")
    yield from ((f"store.memory.{name}", each) for name, each in members_of(type(store.memory)))
    yield "store.conversations.delete", parameters_of(store.conversations.delete)
    fixtures = import_module("batonpass.testing.fixtures")
    yield from ((f"fixture {name}", None) for name in FIXTURES if hasattr(fixtures, name))


def commands():
    context = click.Context(main)
    for name in ["", *main.list_commands(context)]:
        path, arguments, flags = f"batonpass {name}", [], []
        for each in (main.get_command(context, name) if name else main).params:
            info = each.to_info_dict()
            default = REQUIRED if each.required else _flag_default(info["default"])
            if isinstance(each, click.Argument):
                arguments.append([each.name, "POSITIONAL_ONLY", default])
                continue
            for flag in [*each.opts, *each.secondary_opts]:
                flags.append([flag if each.is_flag else f"{flag}=", "KEYWORD_ONLY", default])
            for choice in info["type"].get("choices", ()):
                yield f"{path} {max(each.opts, key=len)}={choice}", None
        yield path, arguments + flags


def _flag_default(value):
    return "computed" if callable(value) else repr(value)


def describe():
    return dict([*python_names(), *commands()])


def breaks(released, today):
    """Each way in which a program that was written for the release could now fail."""
    for name, parameters in released.items():
        if name not in today:
            yield f"{name} has gone"
        elif parameters is not None:
            yield from (f"{name}: {each}" for each in _call_breaks(parameters, today[name] or []))


def _call_breaks(released, today):
    matched = []
    for index, (name, kind, default) in enumerate(released):
        candidates = today[index : index + 1] if kind.startswith("POSITIONAL") else today
        fitting = [
            each
            for each in candidates
            if each[1] in ([kind] if name == "*" else [kind, "POSITIONAL_OR_KEYWORD"])
            and (each[0] == name or kind == "POSITIONAL_ONLY")
        ]
        matched += fitting
        if not fitting:
            yield f"{name} has gone, moved or is passed in another way"
        elif default not in (REQUIRED, "optional", fitting[0][2]):
            yield f"the default of {name} was {default}, and is {fitting[0][2]}"
    yield from (
        f"{new[0]} is required" for new in today if new[2] == REQUIRED and new not in matched
    )


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in describe().items())
    print("{\n" + ",\n".join(lines) + "\n}")

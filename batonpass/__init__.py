"""Durable multi-agent runs on Temporal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from batonpass.activities.mcp.server import MCPServer
    from batonpass.activities.memory import memory_tools
    from batonpass.agents.agent import Agent
    from batonpass.agents.base_tool import ToolError
    from batonpass.agents.bindings import Binding
    from batonpass.agents.builtin import ask_person, read_artifact, sleep, write_artifact
    from batonpass.agents.context import RunContext, ToolContext
    from batonpass.agents.hooks import Hooks
    from batonpass.agents.model import ModelSettings
    from batonpass.agents.names import check_name, is_valid_name, sanitize_name
    from batonpass.agents.price import Price
    from batonpass.agents.rate_limit import RateLimit
    from batonpass.agents.tool import Tool, tool
    from batonpass.client.client import Client
    from batonpass.client.core.lookup import NoWorker
    from batonpass.client.groups import group
    from batonpass.client.run import Run
    from batonpass.client.sync import SyncClient, SyncRun
    from batonpass.types.approvers import Approvers, Person
    from batonpass.types.budget import Budget
    from batonpass.types.errors import (
        BatonpassError,
        ConfigError,
        ModelError,
        Refused,
        RunFailed,
        RunNotFound,
    )
    from batonpass.types.files import File
    from batonpass.types.requests import Answer
    from batonpass.worker.plugin import Plugin
    from batonpass.workflows.call import run_agent

# Importing Temporal takes most of a second, so each name is loaded when it is first used.
_MODULES = {
    "activities.mcp.server": "MCPServer",
    "activities.memory": "memory_tools",
    "agents.agent": "Agent",
    "agents.base_tool": "ToolError",
    "agents.bindings": "Binding",
    "agents.builtin": "ask_person read_artifact sleep write_artifact",
    "agents.context": "RunContext ToolContext",
    "agents.hooks": "Hooks",
    "agents.model": "ModelSettings",
    "agents.names": "check_name is_valid_name sanitize_name",
    "agents.rate_limit": "RateLimit",
    "agents.price": "Price",
    "agents.tool": "Tool tool",
    "client.client": "Client",
    "client.core.lookup": "NoWorker",
    "client.groups": "group",
    "client.run": "Run",
    "client.sync": "SyncClient SyncRun",
    "types.approvers": "Approvers Person",
    "types.budget": "Budget",
    "types.errors": "BatonpassError ConfigError ModelError Refused RunFailed RunNotFound",
    "types.files": "File",
    "types.requests": "Answer",
    "worker.plugin": "Plugin",
    "workflows.call": "run_agent",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = [
    "Agent", "Answer", "Approvers", "BatonpassError", "Binding", "Budget", "Client", "ConfigError",
    "File", "Hooks", "MCPServer", "ModelError", "ModelSettings", "NoWorker", "Person", "Plugin",
    "Price", "RateLimit", "Refused", "Run", "RunContext", "RunFailed", "RunNotFound", "SyncClient",
    "SyncRun", "Tool", "ToolContext", "ToolError", "ask_person", "check_name", "group",
    "is_valid_name", "memory_tools", "read_artifact", "run_agent", "sanitize_name", "sleep", "tool",
    "write_artifact",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'batonpass' has no attribute {name!r}")
        return getattr(import_module(f"batonpass.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Durable multi-agent runs on Temporal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from batonpass.activities.mcp import MCPServer
    from batonpass.activities.memory import memory_tools
    from batonpass.activities.providers import Anthropic, OpenAIChat, OpenAIResponses
    from batonpass.agents.agent import Agent
    from batonpass.agents.builtin import ask_person, read_artifact, write_artifact
    from batonpass.agents.context import RunContext, ToolContext
    from batonpass.agents.hooks import Hooks
    from batonpass.agents.model import Model, ModelReply, ModelRequest, ModelSettings
    from batonpass.agents.names import check_name, sanitize_name
    from batonpass.agents.tool import ToolError, tool
    from batonpass.client.client import Client
    from batonpass.client.groups import group
    from batonpass.client.run import Run
    from batonpass.client.sync import SyncClient, SyncRun
    from batonpass.types.artifacts import Artifact
    from batonpass.types.budget import Budget
    from batonpass.types.errors import (
        BatonpassError,
        ConfigError,
        ModelError,
        Refused,
        RunFailed,
        RunNotFound,
    )
    from batonpass.types.events import Event
    from batonpass.types.messages import Call
    from batonpass.types.requests import Answer, Decision, Request
    from batonpass.types.result import Result
    from batonpass.types.usage import Usage
    from batonpass.worker.plugin import Plugin
    from batonpass.workflows.call import run_agent

# Importing Temporal takes most of a second, so each name is loaded when it is first used.
_MODULES = {
    "activities.mcp": "MCPServer",
    "activities.memory": "memory_tools",
    "activities.providers": "Anthropic OpenAIChat OpenAIResponses",
    "agents.agent": "Agent",
    "agents.builtin": "ask_person read_artifact write_artifact",
    "agents.context": "RunContext ToolContext",
    "agents.hooks": "Hooks",
    "agents.model": "Model ModelReply ModelRequest ModelSettings",
    "agents.names": "check_name sanitize_name",
    "agents.tool": "ToolError tool",
    "client.client": "Client",
    "client.groups": "group",
    "client.run": "Run",
    "client.sync": "SyncClient SyncRun",
    "types.artifacts": "Artifact",
    "types.budget": "Budget",
    "types.errors": "BatonpassError ConfigError ModelError Refused RunFailed RunNotFound",
    "types.events": "Event",
    "types.messages": "Call",
    "types.requests": "Answer Decision Request",
    "types.result": "Result",
    "types.usage": "Usage",
    "worker.plugin": "Plugin",
    "workflows.call": "run_agent",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

__all__ = [
    "Agent", "Answer", "Anthropic", "Artifact", "BatonpassError", "Budget", "Call", "Client",
    "ConfigError", "Decision", "Event", "Hooks", "MCPServer", "Model", "ModelError", "ModelReply",
    "ModelRequest", "ModelSettings", "OpenAIChat", "OpenAIResponses", "Plugin", "Refused",
    "Request", "Result", "Run", "RunContext", "RunFailed", "RunNotFound", "SyncClient", "SyncRun",
    "ToolContext", "ToolError", "Usage", "ask_person", "check_name", "group", "memory_tools",
    "read_artifact", "run_agent", "sanitize_name", "tool", "write_artifact",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'batonpass' has no attribute {name!r}")
        return getattr(import_module(f"batonpass.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

"""Hooks: users' code at the turning points of a run."""

from collections.abc import Mapping
from typing import Any

from batonpass.agents.context import RunContext, ToolContext
from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.types.requests import Decision, Request


class Hooks:
    """Override the methods that you need, as sync or async.

    Where an agent's hooks leave a method alone, the worker's hooks apply. Hooks run in
    activities, so a crash can repeat one.
    """

    def on_spawn(self, ctx: RunContext) -> Any:
        """Before an agent's first turn, also after a handoff to it. If it raises, the run fails."""

    def on_close(self, ctx: RunContext, reason: str) -> Any:
        """`reason` is done, handoff, asking, incomplete, failed, cancelled or closed."""

    def before_turn(self, ctx: RunContext, request: ModelRequest) -> Any:
        """If it raises, the run fails."""

    def after_turn(self, ctx: RunContext, reply: ModelReply) -> Any:
        """If it raises, the run fails, and none of the reply's calls run."""

    def before_tool(self, ctx: ToolContext, tool: str, arguments: Mapping[str, Any]) -> Any:
        """Raise to veto the call. Return anything but None to supply its result."""

    def after_tool(
        self, ctx: ToolContext, tool: str, arguments: Mapping[str, Any], result: Any
    ) -> Any:
        """Return anything but None to replace the result. If it raises, the result is withheld."""

    def on_metric(self, ctx: RunContext, name: str, value: float) -> Any:
        """`name` is input_tokens, output_tokens, model_seconds or tool_seconds."""

    def on_request(self, ctx: RunContext, request: Request) -> Any:
        """A request has reached people. What this returns, as JSON, is `on_settled`'s `note`."""

    def on_settled(self, ctx: RunContext, decision: Decision, note: Any) -> Any:
        """A request that had reached people has ended, in whatever way."""

"""Hooks: users' code at the turning points of a run."""

from collections.abc import Mapping
from typing import Any

from batonpass.agents.context import RunContext, ToolContext
from batonpass.agents.model import ModelReply, ModelRequest
from batonpass.types.requests import Decision, Request


class Hooks:
    """Override the methods that you need, as sync or async.

    `Agent` and `Plugin` each take one `Hooks` object or a list. If either has a list, all of
    them run: the agent's in order, then the worker's. If each has one object, a method of the
    agent's replaces the worker's. Hooks run in activities, so a crash can repeat one.
    """

    def on_spawn(self, ctx: RunContext) -> Any:
        """Before an agent's first turn, also after a handoff to it. If it raises, the run fails."""

    def on_close(self, ctx: RunContext, reason: str) -> Any:
        """`reason` is done, handoff, asking, incomplete, failed, cancelled or closed."""

    def before_turn(self, ctx: RunContext, request: ModelRequest) -> Any:
        """Before a model call, also for a summary. If it raises, the run fails.

        Return a changed copy of the request, made with `dataclasses.replace`, to send that
        instead. The transcript stays as it was. Any other return value is ignored.
        """

    def after_turn(self, ctx: RunContext, reply: ModelReply) -> Any:
        """After a model call, also for a summary.

        If it raises, the run fails and none of the reply's calls run. A retry asks the model again.
        """

    def before_tool(self, ctx: ToolContext, tool: str, arguments: Mapping[str, Any]) -> Any:
        """Raise to veto the call. Return anything but None to supply its result."""

    def after_tool(
        self, ctx: ToolContext, tool: str, arguments: Mapping[str, Any], result: Any
    ) -> Any:
        """Return anything but None to replace the result. If it raises, the result is withheld."""

    def on_metric(self, ctx: RunContext, name: str, value: float) -> Any:
        """`name` is input_tokens, output_tokens, cost, model_seconds or tool_seconds."""

    def on_request(self, ctx: RunContext, request: Request) -> Any:
        """A request has reached people. What this returns, as JSON, is `on_settled`'s `note`."""

    def on_vote(self, ctx: RunContext, request: Request, note: Any) -> Any:
        """An approver has said yes, and the request waits for more. See `request.quorum`."""

    def on_reminder(self, ctx: RunContext, request: Request, note: Any) -> Any:
        """The request still waits, and its approvers' `remind_every` has passed once more."""

    def on_escalation(self, ctx: RunContext, request: Request, note: Any) -> Any:
        """The request's `escalate_after` has passed, so more people may now answer it."""

    def on_settled(self, ctx: RunContext, decision: Decision, note: Any) -> Any:
        """A request has ended, in whatever way.

        This includes a decision by an answerer or an earlier "always", for which `note` is None.
        """

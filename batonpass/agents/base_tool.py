"""What every kind of tool has: its options, and its part in the tool activity."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import (
    Any,
    Literal,
    Protocol,
    TypedDict,
    get_args,
    runtime_checkable,
)

from batonpass.agents.action import Action, Approval
from batonpass.agents.context import RunContext, ToolContext, seconds
from batonpass.agents.model import ToolSpec
from batonpass.agents.names import check_name
from batonpass.agents.rate_limit import RateLimit, check_tool_limit
from batonpass.types.approvers import Approvers
from batonpass.types.errors import ConfigError
from batonpass.types.steps import CallTool

OnError = Literal["model", "ask", "fail"]


class ToolError(Exception):
    """Raise it to give the model this message as an error result, whatever the tool's options."""


class OutcomeUnknown(Exception):
    """The call was sent and no answer came, so it may or may not have taken effect."""


class ApprovalOptions(TypedDict, total=False):
    needs_approval: bool | Callable[..., Any]
    approval_prompt: str | Callable[..., Any] | None
    approval_expires_in: timedelta | float | None
    allow_always: bool
    approvers: Approvers | Callable[..., Any] | None


class ToolOptions(ApprovalOptions, total=False):
    idempotent: bool
    max_attempts: int
    timeout: timedelta | float
    on_error: OnError
    task_queue: str | None
    rate_limit: RateLimit | None


@dataclass(frozen=True, kw_only=True)
class Policy(Approval):
    idempotent: bool = False
    """Safe to repeat under one idempotency key. Any other tool is started at most once."""
    max_attempts: int = 3
    """For an idempotent tool."""
    timeout: timedelta | float = 600
    on_error: OnError = "model"
    """Whether an exception goes to the model, to a person, or fails the run."""
    task_queue: str | None = None
    rate_limit: RateLimit | None = None


class BaseTool(Action):
    """An action that runs in the tool activity."""

    wants_artifacts = False

    def __init__(self, spec: ToolSpec, options: ToolOptions, names: Collection[str] = ()) -> None:
        """`names` are the parameters that its approval rules may use."""
        check_name(spec.name)
        known = [field.name for field in fields(Policy) if field.init]
        if unknown := options.keys() - known:
            raise ConfigError(f"{spec.name} has no option {unknown.pop()}; a tool has {known}.")
        self.spec = spec
        self.approval = self.policy = policy = Policy(**options)
        self.timeout = seconds(policy.timeout) or 0
        if policy.on_error not in get_args(OnError):
            raise ConfigError(f"on_error of {spec.name} must be one of {get_args(OnError)}.")
        if not (0 < self.timeout <= 3e9 and 1 <= policy.max_attempts <= 50):
            raise ConfigError(f"{spec.name} needs a positive timeout, and 1 to 50 attempts.")
        policy.check(spec.name, names)
        check_tool_limit(spec.name, policy.rate_limit, policy.task_queue)

    def step(self, values: dict[str, Any], ctx: RunContext) -> CallTool:
        return CallTool(
            idempotent=self.policy.idempotent,
            guarded=bool(self.policy.needs_approval),
            timeout=self.timeout,
            task_queue=self.policy.task_queue,
        )

    @abstractmethod
    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any: ...


@runtime_checkable
class ToolSource(Protocol):
    """Tools that are known only at run time, such as an MCP server's."""

    async def tools(self, ctx: RunContext) -> Sequence[BaseTool]: ...

    async def close(self) -> None: ...

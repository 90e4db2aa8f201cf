"""`@tool`: a Python function that a model can call."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import update_wrapper
from typing import (
    Annotated,
    Any,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
    get_type_hints,
    overload,
    runtime_checkable,
)

import docstring_parser
from pydantic import Field, create_model

from batonpass.agents.action import Action, Approval, Parameters, schema_of
from batonpass.agents.context import RunContext, ToolContext, seconds
from batonpass.agents.invoke import invoke
from batonpass.agents.model import ToolSpec
from batonpass.agents.names import check_name
from batonpass.types.base import explain
from batonpass.types.errors import ConfigError
from batonpass.types.steps import CallTool

P = ParamSpec("P")
R = TypeVar("R")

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


class ToolOptions(ApprovalOptions, total=False):
    idempotent: bool
    max_attempts: int
    timeout: timedelta | float
    on_error: OnError
    task_queue: str | None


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


class BaseTool(Action):
    """An action that runs in the tool activity."""

    wants_artifacts = False

    def __init__(self, spec: ToolSpec, options: ToolOptions) -> None:
        check_name(spec.name)
        known = [field.name for field in fields(Policy)]
        if unknown := options.keys() - known:
            raise ConfigError(f"{spec.name} has no option {unknown.pop()}; a tool has {known}.")
        self.spec = spec
        self.approval = self.policy = policy = Policy(**options)
        self.timeout = seconds(policy.timeout) or 0
        if policy.on_error not in get_args(OnError):
            raise ConfigError(f"on_error of {spec.name} must be one of {get_args(OnError)}.")
        if not (0 < self.timeout <= 3e9 and 1 <= policy.max_attempts <= 50):
            raise ConfigError(f"{spec.name} needs a positive timeout, and 1 to 50 attempts.")
        policy.check(spec.name, spec.parameters.get("properties", ()))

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

    async def tools(self) -> Sequence[BaseTool]: ...

    async def close(self) -> None: ...


class Tool(BaseTool, Generic[P, R]):
    """A function with a schema. It can still be called as it is, in a unit test for instance."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        update_wrapper(self, function, updated=())
        self.function = function
        name = name or function.__name__
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        try:
            self._contexts, declared = _signature(function, doc)
            self.parameters = create_model(name, __base__=Parameters, **declared)
            schema = schema_of(self.parameters)
        except Exception as error:
            raise ConfigError(
                f"No schema can be made for the tool {name}: {explain(error)}"
            ) from error
        description = description or (doc.description or "").strip()
        super().__init__(ToolSpec(name, description, schema), options)
        self.wants_artifacts = bool(self._contexts)
        self.identity = getattr(function, "__qualname__", "")

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        return await invoke(self.function, **values, **dict.fromkeys(self._contexts, ctx))


def _signature(
    function: Callable[..., Any], doc: docstring_parser.Docstring
) -> tuple[list[str], dict[str, Any]]:
    """The parameters that take the context, and the others as pydantic fields."""
    hints = get_type_hints(function, include_extras=True)
    described = {each.arg_name: each.description for each in doc.params if each.description}
    contexts, declared = [], {}
    for index, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        hint = hints.get(name, ToolContext if name == "ctx" else Any)
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"the parameter {parameter} cannot be passed by name")
        if any(each in (ToolContext, RunContext) for each in (hint, *get_args(hint))):
            contexts.append(name)
            continue
        # Behind an alias, a parameter may be called `schema`, `json` or `_from`.
        notes: dict[str, Any] = {"description": described[name]} if name in described else {}
        default = ... if parameter.default is parameter.empty else parameter.default
        declared[f"p{index}"] = Annotated[hint, Field(alias=name, **notes)], default
    return contexts, declared


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Make a function a tool. Its schema comes from its type hints and its docstring."""
    return Tool(function, **options) if function else lambda function: Tool(function, **options)

"""`@tool`: a Python function that a model can call."""

import inspect
from collections.abc import Callable
from functools import update_wrapper
from typing import (
    Annotated,
    Any,
    Generic,
    ParamSpec,
    TypeVar,
    Unpack,
    get_args,
    get_type_hints,
    overload,
)

import docstring_parser
from pydantic import Field, create_model

from batonpass.agents.action import Parameters, schema_of
from batonpass.agents.base_tool import BaseTool, ToolOptions
from batonpass.agents.context import RunContext, ToolContext
from batonpass.agents.invoke import invoke
from batonpass.agents.model import ToolSpec
from batonpass.types.base import explain
from batonpass.types.errors import ConfigError

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """What `@tool` makes. It can still be called as it is, in a unit test for instance."""

    def __init__(self, function: Callable[P, R], **options: Any) -> None:
        update_wrapper(self, function, updated=())
        self._action = FunctionTool(function, **options)
        spec = self._action.spec
        self.function, self.name, self.description = function, spec.name, spec.description
        self.schema = spec.parameters
        """The JSON Schema of its parameters, as a model sees it."""

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)


class FunctionTool(BaseTool):
    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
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

"""`@tool`: a Python callable that a model can call."""

from collections.abc import Callable, Mapping
from functools import partial, update_wrapper
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack, overload
from weakref import WeakValueDictionary

import docstring_parser
from pydantic import BaseModel, create_model

from batonpass.agents import arguments as typed
from batonpass.agents import signature
from batonpass.agents.action import Parameters, schema_of
from batonpass.agents.base_tool import BaseTool, ToolOptions
from batonpass.agents.context import ToolContext
from batonpass.agents.invoke import invoke
from batonpass.agents.model import ToolSpec
from batonpass.agents.values import input_names
from batonpass.types.base import explain
from batonpass.types.errors import ConfigError

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")
Instance = TypeVar("Instance")


class Tool(Generic[P, R]):
    """What `@tool` makes. It can still be called as it is, in a unit test for instance.

    On a method, it gives each instance a tool of its own.
    """

    def __init__(self, function: Callable[P, R], **options: Any) -> None:
        update_wrapper(self, function, updated=())
        self.function: Callable[P, R] = function
        self._options = options
        self._is_class_method = isinstance(function, classmethod)
        self._is_unbound = self._is_class_method or signature.is_unbound_method(function)
        self._bound: WeakValueDictionary[int, Tool[..., R]] = WeakValueDictionary()
        """By the `id` of the instance, which cannot be reused while its tool holds it."""
        self._checked = FunctionTool(
            _bind(function, None) if self._is_unbound else function, **options
        )
        spec = self._checked.spec
        self.name, self.description = spec.name, spec.description
        self.schema = spec.parameters
        """The JSON Schema of its parameters, as a model sees it."""

    @property
    def _action(self) -> "FunctionTool":
        if self._is_unbound:
            raise ConfigError(
                f"The tool {self.name} is a method. Take it from an instance, not from its class."
            )
        return self._checked

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Tool[Concatenate[Instance, Rest], R]", instance: Instance, owner: type | None = None
    ) -> "Tool[Rest, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        target = owner if self._is_class_method else instance
        if target is None or not self._is_unbound:
            return self
        # The same object each time, since an "always" covers the agents that list one object.
        if (bound := self._bound.get(id(target))) is None:
            bound = self._bound[id(target)] = Tool(_bind(self.function, target), **self._options)
        return bound


def _bind(method: Any, target: Any) -> Callable[..., Any]:
    # Not a bound method, whose missing docstring `inspect` would look for through `__get__`.
    function = method.__func__ if isinstance(method, classmethod) else method
    return update_wrapper(partial(function, target), function)


class FunctionTool(BaseTool):
    """Its values are keyed by the parameters' Python names, and its arguments by their aliases."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        self.function = function
        name = name or signature.name_of(function)
        doc = docstring_parser.parse(signature.docstring_of(function))
        self._names: dict[str, str] = {}
        """Each field's parameter. Fields are numbered, as pydantic refuses names like `_from`."""
        self._contexts: list[str] = []
        self._positional: list[str] = []
        try:
            self.parameters = create_model(name, __base__=Parameters, **self._fields(doc))
            schema = schema_of(self.parameters)
        except Exception as error:
            raise ConfigError(
                f"No schema can be made for the tool {name}: {explain(error)}"
            ) from error
        fields = self.parameters.model_fields
        if len({input_names(*each)[0] for each in fields.items()}) < len(fields):
            raise ConfigError(f"Two parameters of the tool {name} have the same name or alias.")
        description = description or (doc.description or "").strip()
        super().__init__(ToolSpec(name, description, schema), options, self._names.values())
        self.wants_artifacts = bool(self._contexts)
        self.identity = getattr(function, "__qualname__", "")

    def _fields(self, doc: docstring_parser.Docstring) -> dict[str, Any]:
        documented = {each.arg_name: each.description for each in doc.params}
        fields = {}
        for index, each in enumerate(signature.open_parameters(self.function)):
            if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
                raise TypeError(f"the parameter {each} cannot be passed by name")
            if each.kind is each.POSITIONAL_ONLY:
                self._positional.append(each.name)
            hint = signature.hint_of(self.function, each)
            if signature.is_context(hint):
                self._contexts.append(each.name)
            else:
                self._names[f"p{index}"] = each.name
                fields[f"p{index}"] = signature.field_for(each, hint, documented.get(each.name))
        return fields

    def read(self, text: str) -> dict[str, Any]:
        return typed.with_all_digits(self.parameters, super().read(text), text)

    def parse(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return self._values(typed.validate(self.parameters, arguments))

    def normalize(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return typed.normalize(self.parameters, arguments)

    def resolve(
        self, arguments: dict[str, Any], shown: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        parsed, shown = typed.resolve(self.parameters, arguments, shown)
        return self._values(parsed), shown

    def argument_types(self, values: Mapping[str, Any]) -> dict[str, Any]:
        fields = self.parameters.model_fields
        named = {input_names(f, fields[f])[0]: values[name] for f, name in self._names.items()}
        return typed.types_of(named) or {}

    def _values(self, parsed: BaseModel) -> dict[str, Any]:
        return {self._names[field]: value for field, value in parsed}

    async def run(self, values: dict[str, Any], ctx: ToolContext) -> Any:
        by_name = values | dict.fromkeys(self._contexts, ctx)
        by_position = [by_name.pop(name) for name in self._positional]
        return await invoke(self.function, *by_position, **by_name)


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **options: Unpack[ToolOptions],
) -> Tool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Any = None, /, **options: Any) -> Any:
    """Make a tool of a function, a method, a `functools.partial` or a callable object.

    Use it as `@tool`, or with options as `@tool(needs_approval=True)`. The schema comes from the
    function's type hints and its docstring. What a partial has bound is hidden from the model, and
    fixed. A generator's result is the list of what it yields.

    Keyword Args:
        name (str): The name that the model sees. By default, the function's.
        description (str): What the model reads about it. By default, the docstring.
        needs_approval (bool or Callable): Whether a person must approve each call. A function
            takes any of the arguments by name, and `ctx`, and decides for one call.
        approval_prompt (str or Callable): The question for that person, as a format string of the
            arguments or a function of them.
        approval_expires_in (float or timedelta): When an unanswered request is rejected. A number
            is in seconds. By default, never.
        allow_always (bool): Whether one answer may cover all of the run's calls. By default, true.
        approvers (Approvers or Callable): Who may approve a call, and how many of them must. A
            function takes what that of `needs_approval` takes. It implies `needs_approval`.
        idempotent (bool): Whether it is safe to repeat a call under one `ctx.idempotency_key`. Any
            other tool is started at most once.
        max_attempts (int): How often an idempotent tool is tried. By default, 3.
        timeout (float or timedelta): How long one attempt may take. By default, 600 seconds.
        on_error (str): Where an exception goes. `"model"`, the default, makes it an error result.
            `"ask"` asks a person whether to try again, and `"fail"` fails the agent.
        task_queue (str): The queue of the workers that run it. By default, the run's.
        rate_limit (RateLimit): How fast it may be called. By default, there is no limit.
    """
    return partial(Tool, **options) if function is None else Tool(function, **options)

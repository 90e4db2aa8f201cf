"""Reading any Python callable: its name, its docstring and the parameters that it leaves open."""

import inspect
import re
import sys
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import AliasChoices, Field
from pydantic.fields import FieldInfo

from batonpass.agents.context import RunContext, ToolContext
from batonpass.agents.values import input_names

_CONTEXT = re.compile(r"\b(Tool|Run)Context\b")


def open_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """The parameters that no `functools.partial` has bound. To `inspect`, those are defaults."""
    inner = _unwrap(function)
    if not isinstance(inner, partial):
        return list(inspect.signature(function).parameters.values())
    left = inspect.Signature(open_parameters(inner.func))
    bound = left.bind_partial(*inner.args, **inner.keywords).arguments
    return [each for each in left.parameters.values() if each.name not in bound]


def name_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def docstring_of(function: Callable[..., Any]) -> str:
    if isinstance(function, partial) and "__doc__" not in vars(function):
        return docstring_of(function.func)
    if not hasattr(function, "__name__") and inspect.isfunction(call := type(function).__call__):
        return inspect.cleandoc(call.__doc__ or "") or inspect.getdoc(function) or ""
    return inspect.getdoc(function) or ""


def is_unbound_method(function: Callable[..., Any]) -> bool:
    """Whether this is a function in a class's body that takes `self`."""
    *outer, _ = getattr(function, "__qualname__", "").split(".")
    if not inspect.isfunction(function) or outer[-1:] in ([], ["<locals>"]):
        return False
    return [each.name for each in open_parameters(function)[:1]] == ["self"]


def hint_of(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Each is resolved alone, so that a name which no schema needs may be unknown at run time."""
    name, annotation = parameter.name, parameter.annotation
    if annotation is parameter.empty:
        return ToolContext if name == "ctx" else Any
    holder = SimpleNamespace(__annotations__={name: annotation})
    try:
        return get_type_hints(holder, _globals(function), include_extras=True)[name]
    except NameError as error:
        if name == "ctx" or _CONTEXT.search(str(annotation)):
            return ToolContext
        raise TypeError(
            f"the type of {name} needs {error.name}, which is not defined at run time. "
            "Import it at the top of the module, and not under TYPE_CHECKING."
        ) from None


def is_context(hint: Any) -> bool:
    kinds = (get_origin(each) or each for each in (hint, *get_args(hint)))
    return any(each is ToolContext or each is RunContext for each in kinds)


def field_for(parameter: inspect.Parameter, hint: Any, documented: str | None) -> tuple[Any, Any]:
    """A type and a default for `create_model`. `documented` is the docstring's description."""
    default = ... if parameter.default is parameter.empty else parameter.default
    declared = FieldInfo.from_annotated_attribute(hint, default)
    # The Python name is taken too, because calls from before an alias was declared have it.
    names = AliasChoices(*dict.fromkeys(input_names(parameter.name, declared)))
    description = documented or declared.description or _text_in(hint)
    return Annotated[hint, Field(validation_alias=names, description=description)], default


def _text_in(hint: Any) -> str | None:
    """The description in `Annotated[str, "The city"]`, which may also be optional or a `Doc`."""
    optional = get_args(hint) if type(None) in get_args(hint) else ()
    notes = [note for each in (hint, *optional) for note in getattr(each, "__metadata__", ())]
    texts = (getattr(note, "documentation", note) for note in reversed(notes))
    return next((text for text in texts if isinstance(text, str)), None)


def _unwrap(function: Callable[..., Any]) -> Any:
    return inspect.unwrap(function, stop=lambda f: isinstance(f, partial) or inspect.ismethod(f))


def _globals(function: Callable[..., Any]) -> dict[str, Any]:
    inner = _unwrap(function)
    if isinstance(inner, partial):
        return _globals(inner.func)
    if inspect.ismethod(inner):
        return _globals(inner.__func__)
    if inspect.isfunction(inner):
        return inner.__globals__
    if inspect.isfunction(call := type(inner).__call__):
        return _globals(call)
    return vars(sys.modules.get(getattr(inner, "__module__", None) or "builtins", sys))

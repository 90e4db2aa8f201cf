"""All the hooks that apply to one agent, and how their results combine."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from batonpass.agents.hooks import Hooks
from batonpass.agents.invoke import invoke
from batonpass.agents.model import ModelRequest
from batonpass.types.errors import ConfigError
from batonpass.types.redaction import log_error

HooksOption = Hooks | Sequence[Hooks] | None
Methods = dict[str, Callable[..., Any]]
"""The methods of one name, in order, each under a key that stands for its object."""

NOTES = "batonpass.notes"
"""Marks a note that holds the notes of several `on_request` hooks."""


def as_list(hooks: HooksOption, owner: str) -> list[Hooks]:
    listed = [] if hooks is None else list(hooks) if isinstance(hooks, list | tuple) else [hooks]
    if wrong := [each for each in listed if not isinstance(each, Hooks)]:
        raise ConfigError(
            f"hooks of {owner} cannot be {wrong[0]!r}. Give a Hooks object, or a list of them."
        )
    return [each for each in listed if isinstance(each, Hooks)]


class HookChain:
    """An agent's hooks in their order, then the worker's, which have the last word."""

    def __init__(self, agent: str, own: HooksOption, workers: HooksOption) -> None:
        listed = [*as_list(own, agent), *as_list(workers, "the Plugin")]
        # An object that is listed twice runs once, in its later place.
        unique = reversed({id(each): each for each in reversed(listed)}.values())
        self._hooks: dict[str, Hooks] = {}
        seen: Counter[str] = Counter()
        for each in unique:
            # By class and not by position, so that a note finds its hook after a deploy.
            kind = type(each).__name__
            seen[kind] += 1
            self._hooks[f"{kind}.{seen[kind]}"] = each
        self._replaces = isinstance(own, Hooks) and isinstance(workers, Hooks)

    def get(self, name: str) -> Callable[..., Awaitable[Any]] | None:
        """One function that runs every hook of this name, or None if there is no such hook."""
        default = getattr(Hooks, name)
        methods = [
            (key, method)
            for key, hooks in self._hooks.items()
            if getattr(method := getattr(hooks, name), "__func__", method) is not default
        ]
        if not methods:
            return None
        return partial(_COMBINE[name], dict(methods[:1] if self._replaces else methods))


async def _until_one_raises(methods: Methods, *arguments: Any) -> Any:
    """The first result that is not None. The later hooks still run, so that they can veto."""
    results = [await invoke(method, *arguments) for method in methods.values()]
    return next((result for result in results if result is not None), None)


async def _before_turn(methods: Methods, ctx: Any, request: ModelRequest) -> ModelRequest:
    for method in methods.values():
        if isinstance(changed := await invoke(method, ctx, request), ModelRequest):
            request = changed
    return request


async def _after_tool(methods: Methods, ctx: Any, tool: str, arguments: Any, result: Any) -> Any:
    replacement = None
    for method in methods.values():
        if (changed := await invoke(method, ctx, tool, arguments, result)) is not None:
            result = replacement = changed
    return replacement


async def _tell_all(methods: Methods, *arguments: Any) -> dict[str, Any]:
    """These hooks only observe, so one that raises does not keep the others from running."""
    results: dict[str, Any] = {}
    errors: list[Exception] = []
    for key, method in methods.items():
        try:
            results[key] = await invoke(method, *arguments)
        except Exception as error:
            errors.append(error)
    for later in errors[1:]:
        log_error(later, "Another hook raised too")
    if errors:
        raise errors[0]
    return results


async def _on_request(methods: Methods, ctx: Any, request: Any) -> Any:
    notes = await _tell_all(methods, ctx, request)
    return {NOTES: notes} if len(notes) > 1 else next(iter(notes.values()))


async def _with_own_note(methods: Methods, ctx: Any, subject: Any, note: Any) -> None:
    """Each hook gets the note that its own object's `on_request` returned."""
    is_several = isinstance(note, dict) and NOTES in note
    notes = note[NOTES] if is_several else dict.fromkeys(methods, note)
    await _tell_all(
        {key: partial(method, ctx, subject, notes.get(key)) for key, method in methods.items()}
    )


_COMBINE: dict[str, Callable[..., Awaitable[Any]]] = {
    "on_spawn": _until_one_raises,
    "before_turn": _before_turn,
    "after_turn": _until_one_raises,
    "before_tool": _until_one_raises,
    "after_tool": _after_tool,
    "on_metric": _tell_all,
    "on_close": _tell_all,
    "on_request": _on_request,
    "on_vote": _with_own_note,
    "on_reminder": _with_own_note,
    "on_escalation": _with_own_note,
    "on_settled": _with_own_note,
}

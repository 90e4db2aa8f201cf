"""What tools and bindings have in common: a schema, and a way from arguments to a step."""

import logging
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import from_json, to_json

from batonpass.agents.context import RunContext, seconds
from batonpass.agents.invoke import invoke
from batonpass.agents.model import ToolSpec
from batonpass.agents.signature import name_of, open_parameters
from batonpass.types.approvers import Approvers
from batonpass.types.base import JsonObject
from batonpass.types.errors import ConfigError
from batonpass.types.redaction import log_error
from batonpass.types.requests import Ask
from batonpass.types.steps import Step

logger = logging.getLogger("batonpass")

_OBJECT: TypeAdapter[dict[str, Any]] = TypeAdapter(JsonObject)


class Parameters(BaseModel):
    # Every comparison with NaN is false, so it would slip past a predicate's limit.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_of(parameters: type[BaseModel]) -> dict[str, Any]:
    schema = parameters.model_json_schema(schema_generator=_WithoutTitles)
    return {key: value for key, value in schema.items() if key not in ("title", "description")}


class UnknownApprovers(ConfigError):
    """An `approvers` function failed, so nobody can be asked, and the call cannot run."""


@dataclass(frozen=True, kw_only=True)
class Approval:
    """When a call needs a yes. Its functions take any of the arguments by name, and `ctx`."""

    needs_approval: bool | Callable[..., Any] = False
    approval_prompt: str | Callable[..., Any] | None = None
    approval_expires_in: timedelta | float | None = None
    allow_always: bool = True
    approvers: Approvers | Callable[..., Any] | None = None
    _warned: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # `approvers` implies `needs_approval`, so that forgetting it cannot let a call run unasked.
        if self.approvers is not None and self.needs_approval is False:
            object.__setattr__(self, "needs_approval", True)

    def check(self, name: str, known: Collection[str]) -> None:
        if not (isinstance(self.needs_approval, bool) or callable(self.needs_approval)):
            raise ConfigError(f"needs_approval of {name} must be True, False or a function.")
        if not (isinstance(self.approvers, Approvers | None) or callable(self.approvers)):
            raise ConfigError(f"approvers of {name} must be Approvers(...) or a function.")
        try:
            rules = self.needs_approval, self.approval_prompt, self.approvers
            wanted = {each for rule in rules for each in _wanted(rule)}
        except ValueError as error:
            raise ConfigError(f"The approval rule of {name} cannot be read: {error}") from None
        if unknown := wanted - {*known, "ctx", "**"}:
            raise ConfigError(
                f"The approval rule of {name} uses {', '.join(sorted(unknown))}, "
                f"but it can use only {', '.join([*known, 'ctx'])}."
            )
        if (expiry := seconds(self.approval_expires_in)) is not None and not 0 < expiry <= 3e9:
            raise ConfigError(f"approval_expires_in of {name} must be positive, or None for never.")

    async def is_needed(self, values: Mapping[str, Any], ctx: RunContext) -> bool:
        if not callable(self.needs_approval):
            return self.needs_approval
        try:
            verdict = await _apply(self.needs_approval, values, ctx)
            if verdict is None and (name := name_of(self.needs_approval)) not in self._warned:
                self._warned.add(name)
                logger.warning(
                    "The needs_approval predicate %s of %s returned None, so nobody is asked. "
                    "Make it return True or False.",
                    name,
                    ctx.agent,
                )
            return bool(verdict)
        except Exception as error:
            log_error(error, "A needs_approval predicate raised, so a person is asked")
            return True

    async def who(self, name: str, values: Mapping[str, Any], ctx: RunContext) -> list[Approvers]:
        """The approvers of this call, or none if anybody may answer."""
        if not callable(self.approvers):
            return [self.approvers] if self.approvers else []
        try:
            approvers = await _apply(self.approvers, values, ctx)
            if not isinstance(approvers, Approvers):
                raise TypeError(f"it must return Approvers(...), not {type(approvers).__name__}")
        except Exception as error:
            log_error(error, "The approvers function of %s failed", name)
            raise UnknownApprovers(
                f"The approvers function of {name} failed, as the worker's log shows."
            ) from error
        return [approvers]

    async def prompt(self, name: str, values: Mapping[str, Any], ctx: RunContext) -> str:
        try:
            if isinstance(self.approval_prompt, str):
                return self.approval_prompt.format(**{"ctx": ctx, **values})
            if self.approval_prompt:
                return str(await _apply(self.approval_prompt, values, ctx))
        except Exception as error:
            log_error(error, "The approval_prompt of %s raised", name)
        return f"Let {ctx.agent} call {name}?"


def _wanted(rule: object) -> list[str]:
    if isinstance(rule, str):
        names = (name for _, name, _, _ in string.Formatter().parse(rule) if name is not None)
        return [name.replace("[", ".").partition(".")[0] for name in names]
    if not callable(rule):
        return []
    return ["**" if each.kind is each.VAR_KEYWORD else each.name for each in open_parameters(rule)]


async def _apply(rule: Callable[..., Any], values: Mapping[str, Any], ctx: RunContext) -> Any:
    wanted = _wanted(rule)
    taken = {name: value for name, value in values.items() if name in wanted or "**" in wanted}
    return await invoke(rule, **(taken | {"ctx": ctx} if "ctx" in wanted else taken))


@dataclass(frozen=True)
class Held:
    """What a run has that it could pass on. A tool offers to pass only what there is."""

    artifacts: bool = False
    files: bool = False


class Action(ABC):
    """Something that a model can call."""

    spec: ToolSpec
    parameters: type[BaseModel]
    approval = Approval()
    identity = ""
    """With the name and the first agent that lists it, tells this action from all others."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def has_approvers(self) -> bool:
        return self.approval.approvers is not None

    def spec_for(self, ctx: RunContext, held: Held) -> ToolSpec:
        """What the model is shown in this turn."""
        return self.spec

    def argument_types(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """A request's `argument_types`."""
        return {}

    def read(self, text: str) -> dict[str, Any]:
        """The arguments in a model's call. Raises `ValueError` unless they are a JSON object."""
        try:
            arguments = from_json(text.strip() or "{}", allow_inf_nan=False)
            from_json(to_json(arguments), allow_inf_nan=False)  # 1e999 has become Infinity.
        except ValueError as error:
            raise ValueError(
                f"they are not valid JSON ({error}). Write one JSON object, with double quotes "
                "around names and strings, and with finite numbers."
            ) from None
        if not isinstance(arguments, dict):
            raise ValueError('they must be one JSON object, such as {"name": "value"}.')
        return _OBJECT.validate_python(arguments)

    def parse(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as Python values. Raises `ValueError` if they do not fit."""
        parsed = self.parameters.model_validate_json(to_json(arguments))
        fields = self.parameters.model_fields
        return {fields[name].alias or name: value for name, value in parsed}

    def normalize(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as a person should see them: coerced, and with the defaults filled in."""
        parsed = self.parameters.model_validate_json(to_json(arguments))
        shown = parsed.model_dump(mode="json", by_alias=True)
        # What is shown is also what runs, so it must mean the same when it is parsed again.
        with suppress(ValueError):
            if self.parameters.model_validate_json(to_json(shown)) == parsed:
                return shown
        return arguments

    def resolve(
        self, arguments: dict[str, Any], shown: dict[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The values of normalized arguments, and the step's `shown`.

        Passing that `shown` in again gives the same values, where validation alone would not.
        """
        return self.parse(arguments), {}

    async def gate(self, values: Mapping[str, Any], ctx: RunContext, key: str) -> Ask | None:
        approval = self.approval
        if not await approval.is_needed(values, ctx):
            return None
        return Ask(
            kind="approval",
            prompt=await approval.prompt(self.name, values, ctx),
            expires_in=seconds(approval.approval_expires_in),
            always_key=key if approval.allow_always else None,
            approvers=await approval.who(self.name, values, ctx),
            argument_types=self.argument_types(values),
        )

    @abstractmethod
    def step(self, values: dict[str, Any], ctx: RunContext) -> Step:
        """What the workflow is to do. Raises `ValueError` with what the model should read."""

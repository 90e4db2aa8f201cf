"""What users' code is told about the run that it serves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json, to_jsonable_python
from typing_extensions import TypeVar

from batonpass.agents.answer_types import reference
from batonpass.types.artifacts import Artifact, ArtifactType
from batonpass.types.base import explain
from batonpass.types.files import Attachment, File
from batonpass.types.jobs import Deferred
from batonpass.types.requests import Ask, Decision, Question

T = TypeVar("T")
Resources = TypeVar("Resources", default=Any, covariant=True)


@dataclass(frozen=True, kw_only=True)
class RunContext(Generic[Resources]):
    """For instructions, predicates, hooks and answerers. Models see none of it.

    `RunContext[Bank]` tells a type checker that its `resources` are a `Bank`.
    """

    agent: str = ""
    """The name of the agent that is at work."""
    run_id: str = ""
    """This agent's workflow id."""
    root_id: str = ""
    """The id of the whole run, which is that of its first agent's workflow."""
    task_id: str | None = None
    """The task that this agent works on, if it is a child."""
    path: Sequence[str] = ()
    """The agents from the root down to this one."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The JSON that the run was started with. Children inherit it."""
    user: str | None = None
    """The `user` that the run was started with."""
    conversation_id: str | None = None
    """The conversation that the run continues, if any."""
    resources: Resources = None  # type: ignore[assignment]
    """What the worker's `resources` yielded."""
    _store: Any = field(default=None, repr=False)


class Artifacts(Mapping[str, Artifact]):
    """The latest version of each of the run's artifacts."""

    def __init__(self, versions: Sequence[Artifact] = ()) -> None:
        self.versions = list(versions)
        self._written: list[Artifact] = []
        self._shown: list[Attachment] = []
        """The files that the model is to see with the tool's result."""
        self._latest = {artifact.name: artifact for artifact in versions}

    def write(self, name: str, value: Any, type: ArtifactType | None = None) -> None:
        """Add a version. The run gets it when the tool returns."""
        self._latest[name] = Artifact.of(name, value, type)
        self._written.append(self._latest[name])

    def _show(self, file: File) -> None:
        self.write(file.name, file)
        self._shown.append(Attachment.of(file))

    def __getitem__(self, name: str) -> Artifact:
        return self._latest[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._latest)

    def __len__(self) -> int:
        return len(self._latest)


class Suspended(BaseException):
    """Unwinds a tool that must wait. Not an `Exception`, so that the tool does not catch it."""

    def __init__(self, ask: Ask) -> None:
        self.ask = ask


def suspension_in(error: BaseException) -> Ask | None:
    """A task group, such as many clients hold open, wraps whatever is raised inside it."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(suspension_in, error.exceptions)), None)
    return error.ask if isinstance(error, Suspended) else None


@dataclass(frozen=True, kw_only=True)
class ToolContext(RunContext[Resources]):
    """A tool gets this through a parameter of this type, or of `ToolContext[Bank]`."""

    idempotency_key: str = ""
    """The same for every attempt at this call, across crashes and retries, and for no other."""
    artifacts: Artifacts = field(default_factory=Artifacts)
    """The run's artifacts by name. `ctx.artifacts.write(name, value)` adds a version of one."""
    decisions: Sequence[Decision] = ()
    """All that people have decided about this call."""
    _read: set[int] = field(default_factory=set, init=False, repr=False)

    @property
    def approval(self) -> Decision | None:
        """Who approved this call, when and why. If it was asked again, the latest approval."""
        return next((d for d in reversed(self.decisions) if d.request.kind == "approval"), None)

    def ask(
        self,
        prompt: str,
        type: type[T] = str,  # type: ignore[assignment]
        *,
        choices: Sequence[str] = (),
        data: Any = None,
        expires_in: timedelta | float | None = None,
        kind: Literal["input", "question"] = "input",
    ) -> T:
        """A person's answer. Until there is one, this suspends the tool.

        The tool then runs again from its start, so ask before doing anything that has an effect.
        An answer fits only the question that it answered: the same prompt, choices and data.
        If the request is rejected, the tool is not run again and the model is told.
        """
        name, adapter = reference(type), TypeAdapter(type)
        ask = Ask(
            kind=kind,
            prompt=prompt,
            choices=list(choices),
            data=to_jsonable_python(data),
            answer_schema=adapter.json_schema(),
            answer_type=name,
            expires_in=seconds(expires_in),
        )
        while True:
            try:
                return adapter.validate_json(to_json(self._answer_to(ask).data))
            except ValidationError as error:
                # The type has changed since the answer was checked.
                ask.prompt += f" (The last answer did not fit: {explain(error)})"

    def authorize(
        self, prompt: str, url: str, *, expires_in: timedelta | float | None = None
    ) -> Decision:
        """Suspend the tool, as `ask` does, until a person says that they have been to the URL.

        The URL may differ each time that the tool runs.
        """
        ask = Ask(kind="authorization", prompt=prompt, url=url, expires_in=seconds(expires_in))
        return self._answer_to(ask)

    def defer(self, name: str, *, expires_in: timedelta | float | None = None) -> Deferred:
        """Return this from a tool that has started an outside job, such as a check at a vendor.

        The call then waits, holding no worker, until `run.deliver(name, data)` gives its result.
        The tool is not run again. After `expires_in`, the model is told that no result came.
        """
        wait = seconds(expires_in)
        until = None if wait is None else datetime.now(UTC) + timedelta(seconds=wait)
        # Vendors' ids are often numbers or UUIDs. Refusing one now would lose a started job.
        return Deferred(job=str(name), until=until)

    def _answer_to(self, ask: Ask) -> Decision:
        for index, decision in enumerate(self.decisions):
            if index not in self._read and _wording(decision.request) == _wording(ask):
                self._read.add(index)
                return decision
        raise Suspended(ask)


def _wording(question: Question) -> tuple[object, ...]:
    # As it comes back from the wire, where NaN is null.
    data = from_json(to_json(question.data, inf_nan_mode="null"))
    return question.kind, question.prompt, question.choices, data


def seconds(duration: timedelta | float | None) -> float | None:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration

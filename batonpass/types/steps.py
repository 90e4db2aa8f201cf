"""The things that a turn can decide, each holding its own progress."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from batonpass.types.approvers import NEEDS_NEWER_WORKER, Approvers
from batonpass.types.base import Json, JsonObject, Wire, tag
from batonpass.types.files import Attachments
from batonpass.types.jobs import Deferred
from batonpass.types.requests import Ask, Decision

Mode = Literal["delegate", "bidirectional", "spawned"]


class StepResult(Wire):
    text: str = ""
    is_error: bool = False
    files: Attachments = []


class BaseStep(Wire):
    transfers: ClassVar[bool] = False
    """It passes control on, so it comes after the turn's other steps, and a turn has only one."""

    id: str = ""
    """The call's. A plain answer has none."""
    name: str = ""
    arguments: JsonObject = {}
    shown: JsonObject = {}
    """The values of the arguments that validation changes or fills in, as a person sees them."""
    ask: Ask | None = None
    decisions: list[Decision] = []
    result: StepResult | None = None

    @property
    def is_approved(self) -> bool:
        return any(each.ok and each.request.kind == "approval" for each in self.decisions)

    @property
    def approvers(self) -> list[Approvers]:
        """Those whom its latest approval was for."""
        asked = [each.request for each in self.decisions if each.request.kind == "approval"]
        return asked[-1].quorum.approvers if asked and asked[-1].quorum else []

    # 0.1.0 would overlook a request's approvers and take anybody's yes. So on the wire a step that
    # waits for approvers has already failed, and only a release that knows of them undoes that.

    @model_serializer(mode="wrap")
    def _fail_for_older_workers(self, write: SerializerFunctionWrapHandler) -> Any:
        written = write(self)
        if self.ask and self.ask.approvers and self.result is None:
            written["result"] = {"text": NEEDS_NEWER_WORKER, "is_error": True}
        return written

    @model_validator(mode="after")
    def _undo_failure(self) -> Self:
        has_failed = self.result and self.result.text == NEEDS_NEWER_WORKER
        if has_failed and self.ask and self.ask.approvers:
            self.result = None
        return self

    def fail(self, text: str) -> None:
        self.result = StepResult(text=text, is_error=True)


class CallTool(BaseStep):
    kind: Literal["tool"] = tag("tool")
    idempotent: bool = False
    guarded: bool = False
    """The tool can need approval, so a person settles an unknown outcome."""
    timeout: float = 600
    task_queue: str | None = None
    starts: int = 0
    in_flight: bool = False
    """It was scheduled, and no outcome has been recorded."""
    deferred: Deferred | None = None
    """The tool has run, and the call waits for this."""

    @property
    def activity_id(self) -> str:
        return f"tool-{self.id}-{self.starts}"


class Assignment(Wire):
    """One node of a graph of tasks."""

    agent: str
    input: str
    mode: Mode = "delegate"
    task_id: str | None = None
    depends_on: list[str] = []
    artifacts: list[str] = []
    serial: bool = False
    fail_parent: bool = False
    conversation: bool = False
    session: str | None = None
    """Names a conversation that the agent continues, across runs and parents."""
    background: bool = False
    """The call returns at once, and the task's result comes later as a message."""
    return_to: str | None = None
    """An agent up the chain, whose own task this result finishes."""
    then: "Assignment | None" = None
    """Who gets the finished task next."""


class RunTasks(BaseStep):
    kind: Literal["tasks"] = tag("tasks")
    assignments: list[Assignment]
    is_plan: bool = False
    numbers: list[int] = []
    """The tasks that were opened for it."""


class CheckTask(BaseStep):
    """Look at a background task, or cancel it and then look."""

    kind: Literal["check_task"] = tag("check_task")
    task_id: str
    cancel: bool = False


class HandOff(BaseStep):
    transfers: ClassVar[bool] = True
    kind: Literal["handoff"] = tag("handoff")
    agent: str
    input: str | None = None
    """What the agent that hands over tells the agent that takes over."""


class Finish(BaseStep):
    transfers: ClassVar[bool] = True
    kind: Literal["finish"] = tag("finish")
    output: Json = None
    status: Literal["done", "asking", "incomplete"] = "done"
    reason: str | None = None
    artifacts: list[str] | None = None
    """Which to return. By default, all that were made."""
    return_to: str | None = None


Step = Annotated[CallTool | RunTasks | CheckTask | HandOff | Finish, Field(discriminator="kind")]

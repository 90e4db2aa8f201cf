"""The input of the `AgentRun` workflow."""

from typing import Annotated, Any, Self

from pydantic import Field, StrictBool, StrictInt, field_validator, model_validator
from pydantic_core import to_json

from batonpass.types.artifacts import Artifact
from batonpass.types.base import JsonObject, Strict, Wire
from batonpass.types.budget import Budget, Share
from batonpass.types.checkpoint import CHECKPOINT_VERSION, Checkpoint, Origin, Place
from batonpass.types.files import SentFiles

WORKFLOW = "AgentRun"
MERGED_MARKER = "merged-at-"
"""Begins the id of each patch marker that a worker records, and not the workflow itself."""
MAX_METADATA_BYTES = 16 * 2**10

Name = Annotated[str, Field(min_length=1, max_length=200)]


class Delegation(Wire):
    """What a parent tells the child that it starts."""

    place: Place
    origin: Origin
    share: Share = Share()
    conversation: str | None = None
    salt: str = ""


class RunInput(Strict):
    agent: Name
    input: str | None = None
    input_id: Name | None = None
    """A message that is sent to the run with this id is a repeat of its input, and is dropped."""
    files: SentFiles = []
    """The model sees them with the input, and each becomes an artifact."""
    artifacts: list[Artifact] = Field(default=[], max_length=10_000)
    metadata: JsonObject = {}
    """For tools, predicates and hooks. Children inherit it, and models never see it."""
    budget: Budget = Budget()
    conversation_id: Name | None = None
    user: Name | None = None
    """Whose long-term memory to use."""
    label: Name | None = None
    """For finding the run and its requests: a tenant, say. Labels share busy workers equally."""
    priority: Annotated[StrictInt, Field(ge=1, le=5)] | None = None
    """When workers are busy, 1 goes first and 5 last. None counts as 3. Children inherit it."""
    group: Name | None = None
    model: Name | None = None
    """For agents that name no model."""
    model_override: Name | None = None
    """For every agent."""
    long_lived: StrictBool = False
    """After each answer, wait for the next message."""
    stream: StrictBool = False
    """Add each reply's text to the events while a model writes it. Children inherit it."""
    traceparent: Name | None = None
    private: StrictBool | None = None
    """Set by clients that know whether payloads are encrypted."""
    checkpoint: Checkpoint | None = None
    """Go on from here. Only `input`, `files`, `artifacts`, `budget` and `model_override` apply."""
    task: Delegation | None = None
    """Set by a parent."""

    @field_validator("checkpoint", mode="before")
    @classmethod
    def _is_readable(cls, value: Any) -> Any:
        version = value.get("version") if isinstance(value, dict) else None
        if isinstance(version, int) and version > CHECKPOINT_VERSION:
            raise ValueError(f"version {version} is from a newer release; upgrade batonpass")
        return value

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        has_input = self.files or (self.input and self.input.strip())
        if not (self.checkpoint or self.long_lived or has_input):
            raise ValueError("input: the text for the agent is missing or empty")
        if self.metadata and len(to_json(self.metadata)) > MAX_METADATA_BYTES:
            raise ValueError(f"metadata: more than {MAX_METADATA_BYTES} bytes; use an artifact")
        return self

"""Suspensions: what is asked, what is answered and what was decided."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlencode

from pydantic import Field, StrictBool, model_validator
from pydantic_core import from_json, to_json

from batonpass.types.approvers import Approvers, Person, Quorum, Vote, fingerprint
from batonpass.types.base import BRIEF_FROM_BYTES, Json, JsonObject, Strict, Wire, stored_as
from batonpass.types.typed_arguments import comparable, typed

RequestKind = Literal["approval", "question", "input", "authorization", "unknown_outcome", "error"]

WaitingHook = Literal["on_vote", "on_reminder", "on_escalation"]

HAPPENED, RUN_AGAIN = "happened", "run again"
"""The choices of an `unknown_outcome` request."""

RUNS_AGAIN = ("unknown_outcome", "error")
"""The kinds of request whose yes can start a call once more. They are for its approvers too."""

REQUEST_MEMO = "batonpass.bulletin"

BRIEF_RECEIPT = "brief-"
"""An answer's update id begins with this if its sender has the request and needs no copy of it."""


class Question(Wire):
    kind: RequestKind
    prompt: str
    """The text to show. A model may have written part of it, so escape it."""
    data: Json = None
    """What the tool passed to `ctx.ask`, to be shown with the prompt."""
    url: str | None = None
    """Where the person must go, for an authorization."""
    choices: list[str] = []
    """If there are any, the answer must be one of them."""
    answer_schema: JsonObject | None = None
    """The JSON Schema that an answer's `data` must fit."""


class Ask(Question):
    """What a step must be told before it can go on."""

    expires_in: float | None = Field(default=None, gt=0, le=3e9)
    answer_type: str | None = None
    always_key: str | None = None
    """Which tool an "always" answer would cover. Without it, "always" is not allowed."""
    approvers: list[Approvers] = []
    argument_types: JsonObject = {}


class Request(Question):
    """An open question for a person."""

    id: str
    """Pass it to `run.approve`, `run.reject` or `run.answer`."""
    agent: str
    """The agent that asks."""
    path: list[str]
    """The agents from the root down to the one that asks."""
    root_id: str
    """Where to send the answer."""
    run_id: str
    """The workflow id of the agent that asks."""
    position: list[int] = []
    """The task numbers from the root down to the agent that asks."""
    task_id: str | None = None
    tool: str
    arguments: JsonObject
    """The arguments of the call, after validation."""
    allow_always: bool = False
    opened_at: datetime
    expires_at: datetime | None = None
    quorum: Quorum | None = None
    """Who may answer and who has, if the call has `approvers`. Otherwise anybody may answer."""
    argument_types: JsonObject = {}
    """Which texts in `arguments` stand for a decimal, a date, a time, a duration or a UUID."""

    @model_validator(mode="after")
    def _make_decimals_comparable(self) -> Self:
        if self.argument_types:
            self.arguments = comparable(self.arguments, self.argument_types)
        return self

    @property
    def typed_arguments(self) -> dict[str, Any]:
        """The arguments with each `Decimal`, date, time, `timedelta` and `UUID` as such."""
        values: dict[str, Any] = typed(self.arguments, self.argument_types)
        return values

    def link(self, served_at: str) -> str:
        """The address of this request's page, if `batonpass serve` is reached at `served_at`."""
        return f"{served_at.rstrip('/')}/request?{urlencode({'run': self.root_id, 'id': self.id})}"

    def waits_for(self, person: Person) -> bool:
        """Whether this person may answer, and has not done so yet."""
        return not (self.quorum and (self.quorum.why_not(person) or self.quorum.vote_of(person)))

    def signed_id(self) -> str:
        """The id that a request with approvers must have, so that a token fits nothing else."""
        call = [self.quorum.seed, self.quorum.user] if self.quorum else []
        shown = [self.agent, self.tool, self.arguments, self.kind, self.prompt, self.data]
        return fingerprint([*call, *shown])[:24]

    def matches(
        self, agent: str | None, kind: RequestKind | None, person: Person | None = None
    ) -> bool:
        is_for_person = person is None or self.waits_for(person)
        return agent in (None, self.agent) and kind in (None, self.kind) and is_for_person


class Answer(Strict):
    """An answer to a request, from an answerer, for `agent.run(answers=...)` or in a signal."""

    id: str = Field(default="", max_length=200)
    """The request's id. An `answerer` function leaves it out."""
    ok: StrictBool
    """True to approve or to answer, and false to reject."""
    always: StrictBool = False
    """Also settle the tool's other approvals in this run in the same way."""
    arguments: JsonObject | None = None
    """Replace those of the request's arguments that they name."""
    data: Json = None
    """The reply to a question, or to a tool that asked for input."""
    reason: str | None = Field(default=None, max_length=10_000)
    """It is recorded with the decision. After a rejection, the model reads it."""
    by: str | None = Field(default=None, max_length=200)
    """The caller's claim. Nothing checks it, but a verified token's person replaces it."""
    key: str | None = Field(default=None, max_length=200)
    """Tells a second delivery of this answer from a second answer."""
    token: str | None = Field(default=None, max_length=100_000)
    """A signed JWT that says who answers. A request with approvers takes no answer without one."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.arguments is not None and (self.always or not self.ok):
            raise ValueError("edited arguments go only with a single approval")
        try:
            # NaN would be sent on as null, which is not what this person said.
            from_json(to_json(dict(self)), allow_inf_nan=False)
        except ValueError as error:
            raise ValueError(f"the answer is not JSON: {error}") from None
        return self


class Decision(Wire):
    """How a request ended."""

    request: Request
    ok: bool
    how: Literal["answered", "always", "answerer", "expired", "withdrawn", "dropped"] = "answered"
    """`dropped`: the agent stopped waiting. If it is retried, it asks again."""
    at: datetime
    by: str | None = None
    reason: str | None = None
    arguments: JsonObject
    """The final ones."""
    data: Json = None
    always: bool = False
    key: str | None = None

    @property
    def edited(self) -> bool:
        """Whether the person changed the arguments."""
        # As JSON, in which 1 is not true.
        return to_json(self.arguments) != to_json(self.request.arguments)

    @property
    def votes(self) -> list[Vote]:
        """The verified answers that led to it, if the call has `approvers`."""
        return self.request.quorum.votes if self.request.quorum else []

    def brief(self) -> Self:
        """Without the request's arguments. `restored` puts them back."""
        if len(to_json(self.request.arguments)) < BRIEF_FROM_BYTES:
            return self
        return self._with_requested({})

    def restored(self, requested: JsonObject) -> Self:
        """The whole decision, from its brief form and the arguments of its request."""
        return self if self.request.arguments else self._with_requested(requested)

    def _with_requested(self, arguments: JsonObject) -> Self:
        request = self.request.model_copy(update={"arguments": arguments})
        final = self.arguments if self.edited else arguments
        return self.model_copy(update={"request": request, "arguments": final})


class OpenRequest(Wire):
    """A request as the root holds it until it is decided."""

    request: Request
    answer_type: str | None = None
    always_key: str | None = None
    answerers: list[str] = []
    """Agents yet to be asked, nearest first. People see the request once this is empty."""
    notify: bool = False
    written: JsonObject | None = None
    """The arguments before validation, if the request shows other values. Edits start from them."""
    reminded_at: datetime | None = None

    def misfit(self, answer: Answer) -> str | None:
        """Why this is not the kind of answer that the request takes."""
        request = self.request
        if answer.always and (request.quorum or not self.always_key):
            return f'"always" is not allowed for this request of {request.tool}'
        if answer.arguments is not None and request.kind != "approval":
            return "only an approval takes edited arguments"
        # Or else answering "no", as if to a question, would approve.
        if answer.ok and answer.data is not None and request.kind in ("approval", "error"):
            return "this request takes no data: approve it or reject it"
        if answer.ok and request.choices and answer.data not in request.choices:
            return f"data must be one of: {', '.join(map(repr, request.choices))}"
        if answer.ok and request.kind in ("question", "input") and answer.data is None:
            return "this request needs an answer in data"
        return None


class Notification(Wire):
    """The hooks that are owed for a request."""

    request: Request
    announced: bool = False
    note: Json = None
    """What `on_request` returned, for `on_settled`."""
    decision: Decision | None = None
    meanwhile: list[WaitingHook] = []
    """The hooks that are owed while the request waits, oldest first."""


class Withdrawal(Wire):
    position: list[int] = []
    below: bool = True
    """Also the requests of the agents under that one."""
    how: Literal["withdrawn", "dropped"] = "dropped"
    reason: str
    by: str | None = None


class Ignored(Wire):
    """A signal or update that had no effect."""

    at: datetime
    name: str
    cause: str
    by: str | None = None
    """Who it said that it was from."""
    verified: bool = False
    """Whether a valid token proved `by`."""
    request_id: str | None = None
    """The request that it meant to answer."""


class Progress(Wire):
    """A request with approvers has had a vote or, if there is no `vote`, has escalated."""

    at: datetime
    request: Request
    """As it now stands, but without its arguments."""
    vote: Vote | None = None


News = Request | Progress | Decision | Ignored
"""One thing that has happened to a tree's requests."""


class RequestMemo(Wire):
    """What has happened to a tree's requests since the last memo, and which still wait.

    Each request, vote, decision and refused answer is in exactly one memo, except that a retry
    announces its open requests again.
    """

    requests: list[Request] = []
    progress: list[Progress] = []
    decisions: list[Decision] = []
    """Brief, if an earlier memo of this execution has the request."""
    ignored: list[Ignored] = []
    earlier: list[Request] | None = []
    """The other open requests. None if they take too much room, and must be had by replay."""

    @property
    def pending(self) -> list[Request] | None:
        return None if self.earlier is None else [*self.earlier, *self.requests]


class ApprovalsState(Wire):
    """A tree's requests and decisions. Only the root's checkpoint has any."""

    open: dict[str, OpenRequest] = {}
    decisions: list[Decision] = []
    always: Annotated[dict[str, Decision], stored_as("standing")] = {}
    notifications: Annotated[list[Notification], stored_as("notices")] = []

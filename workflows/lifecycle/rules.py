"""How a checkpoint begins, is handed back, and is taken up again."""

from batonpass.types.base import digest
from batonpass.types.budget import Limit
from batonpass.types.checkpoint import (
    Checkpoint,
    ChildResult,
    Conversation,
    EndStatus,
    Origin,
    Task,
)
from batonpass.types.control import InboxMessage
from batonpass.types.errors import Refused
from batonpass.types.messages import UserMessage
from batonpass.types.result import Result
from batonpass.types.start import RunInput
from batonpass.types.steps import RunTasks
from batonpass.workflows.artifacts.rules import ArtifactRules, present
from batonpass.workflows.budget.rules import borrow
from batonpass.workflows.children.reports import as_left
from batonpass.workflows.inbox.rules import has_work

MAX_INPUT_CHARS = 1_000_000
"""A model is shown no more of one input than this, which is about the largest context."""

MAX_CONVERSATION_KEY = 1_000
"""The store's limit."""

UNFINISHED = ("failed", "cancelled", "incomplete", "skipped")


def origin_of(given: RunInput, root_id: str, lineage: str) -> Origin:
    shared = Origin.model_fields.keys() & RunInput.model_fields.keys()
    return Origin(root_id=root_id, lineage=lineage, **{n: getattr(given, n) for n in shared})


def begin(given: RunInput, run_id: str, lineage: str) -> Checkpoint:
    """The state for a fresh run, a child or a retry."""
    state = given.checkpoint or _fresh(given, origin_of(given, run_id, lineage))
    if given.task:
        state.origin, state.place = given.task.origin, given.task.place
        borrow(state.budget, given.task.share)
        if given.task.conversation and not state.conversation:
            state.conversation = Conversation(key=given.task.conversation)
    elif given.checkpoint:
        _retry(state, given, run_id, lineage)
    shelf = ArtifactRules(state)
    artifacts = [shelf.receive(artifact) for artifact in given.artifacts]
    if given.input:
        text = shelf.cap(given.input, MAX_INPUT_CHARS, "input")
        state.inbox.append(InboxMessage(text=present(text, artifacts)))
    elif artifacts:
        state.inbox.append(InboxMessage(text=present("", artifacts), wake=False))
    return state


def _fresh(given: RunInput, origin: Origin) -> Checkpoint:
    state = Checkpoint(origin=origin, agent=given.agent, first_agent=given.agent)
    state.budget.of_run = given.budget
    state.long_lived = state.idle = state.stale = given.long_lived
    if given.conversation_id:
        state.conversation = Conversation(key=conversation_key(given.conversation_id, []))
    return state


def conversation_key(conversation_id: str, subagents: list[str]) -> str:
    """No id that a caller chooses can spell a subagent's key."""
    parts = [conversation_id, *subagents]
    key = "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)
    # No escaped id holds "%#".
    return key if len(key) <= MAX_CONVERSATION_KEY else f"%#{digest(key)}"


def _retry(state: Checkpoint, given: RunInput, run_id: str, lineage: str) -> None:
    if state.place:
        raise Refused(f"this checkpoint is a child's; retry its root, {state.origin.root_id}")
    # A fork has no lineage yet, so that none of the original's approvals or keys fit it.
    state.origin.root_id, state.origin.lineage = run_id, state.origin.lineage or lineage
    state.origin.model_override = given.model_override or state.origin.model_override
    state.origin.private = state.origin.private if given.private is None else given.private
    state.budget.of_retry = state.budget.of_retry.updated(given.budget)
    reopen(state)


def reopen(state: Checkpoint) -> None:
    """Queue again, at every depth, the children that stopped short and that no model has read."""
    state.stale = True
    if state.closing and not state.long_lived:
        state.closing = state.idle = False
    if state.finish and state.finish.status == "incomplete":
        state.finish = None
    if state.unread_failure and not state.finish:
        entries = state.transcript.entries
        cut = state.unread_failure.at - state.transcript.offset
        read = (entry for entry in entries[cut:] if isinstance(entry, UserMessage))
        state.inbox[:0] = [InboxMessage(text=message.text, by=message.by) for message in read]
        del entries[cut:]
        state.steps, state.unread_failure = state.unread_failure.steps, None
    for step in state.steps:
        if isinstance(step, RunTasks):
            tasks = [state.tasks[number - 1] for number in step.numbers]
            if any(task.status in UNFINISHED for task in tasks):
                step.result = None
    if missing := unaccounted(state):
        raise Refused(
            f"the checkpoint lacks what {missing[0].run_id} did before a termination; "
            "use `batonpass retry`, which collects it"
        )
    for task in awaited(state):
        if task.status in (*UNFINISHED, "queued"):
            task.status, task.reason, task.limit = "queued", None, None
            if task.checkpoint:
                reopen(task.checkpoint)


def awaited(state: Checkpoint) -> list[Task]:
    """The tasks whose ends no model has read: those that a retry takes up."""
    steps = state.unread_failure.steps if state.unread_failure and not state.finish else state.steps
    numbers = {number for step in steps if isinstance(step, RunTasks) for number in step.numbers}
    spawned = {task.number for task in state.tasks if task.mode == "spawned" and task.checkpoint}
    return [state.tasks[number - 1] for number in sorted(numbers | spawned)]


def unaccounted(state: Checkpoint) -> list[Task]:
    """The tasks that a retry takes up, but whose latest work only their own histories hold."""
    lost = {task.number for task in awaited(state) if task.lost}
    return [task for task in state.tasks if task.status == "running" or task.number in lost]


def requeue(state: Checkpoint, task: Task) -> None:
    """As if its latest start had never been."""
    state.budget.loans.pop(task.number, None)
    task.status, task.reason, task.execution, task.lost = "queued", None, None, False


def child_result(
    state: Checkpoint, status: EndStatus, reason: str | None = None, limit: Limit | None = None
) -> ChildResult:
    # A copy, so that a handback which never arrives can be made again from the `checkpoint` query.
    state = state.model_copy()
    finish = state.finish if status in ("done", "asking") else None
    if status in ("idle", "paused"):
        status = "paused" if has_work(state) else "idle"
    resumable = status != "done" or (state.place and state.place.mode == "bidirectional")
    return ChildResult(
        status=status,
        output=state.output,
        reason=reason,
        limit=limit,
        return_to=finish.return_to if finish else None,
        artifacts=ArtifactRules(state).hand_over(finish.artifacts if finish else None),
        usage=state.budget.usage,
        tasks=[task.info() for task in state.tasks],
        unread=[] if status in ("idle", "paused") else [letter.text for letter in state.inbox],
        checkpoint=state if resumable else None,
    )


def result_of(state: Checkpoint, done: bool, reason: str | None, limit: Limit | None) -> Result:
    return Result(
        status="done" if done else "incomplete",
        output=state.output,
        last_agent=state.agent,
        reason=reason,
        limit=limit,
        artifacts=state.artifacts,
        usage=state.budget.usage,
        tasks=[as_left(task.info()) for task in state.tasks],
        decisions=state.approvals.decisions,
        unread=[letter.text for letter in state.inbox],
    )

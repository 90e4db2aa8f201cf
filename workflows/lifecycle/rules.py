"""How a checkpoint begins, how it becomes a result, and how a retry takes it up again."""

from collections.abc import Iterator

from pydantic_core import to_json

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
from batonpass.types.requests import ApprovalsState, Ask
from batonpass.types.result import Result
from batonpass.types.start import RunInput
from batonpass.types.steps import CallTool, RunTasks
from batonpass.workflows.artifacts.rules import ArtifactRules, files_among, present
from batonpass.workflows.budget.limits import forget_refusals, override
from batonpass.workflows.budget.rules import borrow
from batonpass.workflows.children import background
from batonpass.workflows.children.reports import as_left
from batonpass.workflows.inbox.rules import has_work

MAX_INPUT_CHARS = 1_000_000
"""A model is shown no more of one input than this, which is about the largest context."""

MAX_CONVERSATION_KEY = 1_000
"""The store's limit."""

OMITTABLE = ("artifacts", "decisions", "tasks", "unread")
UNFINISHED = ("failed", "cancelled", "incomplete", "skipped")


def origin_of(start: RunInput, root_id: str, lineage: str) -> Origin:
    shared = Origin.model_fields.keys() & RunInput.model_fields.keys()
    return Origin(root_id=root_id, lineage=lineage, **{n: getattr(start, n) for n in shared})


def begin(start: RunInput, run_id: str, lineage: str) -> Checkpoint:
    """The state for a fresh run, a child or a retry."""
    state = start.checkpoint or _fresh(start, origin_of(start, run_id, lineage))
    if state.was_reset:  # It was terminated before it had forked itself.
        state = after_reset(state, lineage)
    if start.task:
        state.origin, state.place = start.task.origin, start.task.place
        state.salt = state.salt or start.task.salt
        borrow(state.budget, start.task.share)
        if start.task.conversation and not state.conversation:
            state.conversation = Conversation(key=start.task.conversation)
    elif start.checkpoint:
        _retry(state, start, run_id, lineage)
    held = ArtifactRules(state)
    artifacts = [held.receive(artifact) for artifact in start.artifacts]
    held.receive_files(start.files)
    if start.input or start.files or artifacts:
        text = present(held.cap(start.input or "", MAX_INPUT_CHARS, "input"), artifacts)
        files = [*files_among(artifacts), *start.files]
        state.inbox.append(
            InboxMessage(
                text=text,
                files=files,
                wake=bool(start.input or start.files),
                message_id=start.input_id,
            )
        )
    return state


def _fresh(start: RunInput, origin: Origin) -> Checkpoint:
    state = Checkpoint(origin=origin, agent=start.agent, first_agent=start.agent)
    state.budget.of_run = start.budget
    state.seen_ids = [start.input_id] if start.input_id else []
    state.long_lived = state.idle = state.stale = start.long_lived
    if start.conversation_id:
        state.conversation = Conversation(key=conversation_key(start.conversation_id, []))
    return state


def conversation_key(conversation_id: str, subagents: list[str]) -> str:
    """The store's key. Slashes are escaped, so no id of a caller's names a subagent's."""
    parts = [conversation_id, *subagents]
    key = "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts)
    # No escaped id contains "%#", so a shortened key is never taken for another.
    return key if len(key) <= MAX_CONVERSATION_KEY else f"%#{digest(key)}"


def _retry(state: Checkpoint, start: RunInput, run_id: str, lineage: str) -> None:
    if state.place:
        raise Refused(f"this checkpoint is a child's; retry its root, {state.origin.root_id}")
    # A fork has no lineage yet, so that none of the original's approvals or keys fit it.
    state.origin.root_id, state.origin.lineage = run_id, state.origin.lineage or lineage
    state.origin.model_override = start.model_override or state.origin.model_override
    state.origin.private = state.origin.private if start.private is None else start.private
    override(state.budget, start.budget)
    reopen(state)


def reopen(state: Checkpoint) -> None:
    """Queue again, at every depth, the children that stopped short and that no model has read."""
    state.stale = True
    forget_refusals(state.budget)
    if state.closing and not state.long_lived:
        state.closing = state.idle = False
    if state.finish and state.finish.status == "incomplete":
        state.finish = None
    if state.unread_failure and not state.finish:
        entries = state.transcript.entries
        cut = state.unread_failure.at - state.transcript.offset
        read = (entry for entry in entries[cut:] if isinstance(entry, UserMessage))
        state.inbox[:0] = [
            InboxMessage(text=m.text, by=m.by, files=m.files, message_id=m.message_id) for m in read
        ]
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
            background.resume(state, task)
            if task.checkpoint:
                reopen(task.checkpoint)


def awaited(state: Checkpoint) -> list[Task]:
    """The tasks whose ends no model has read: those that a retry takes up."""
    steps = state.unread_failure.steps if state.unread_failure and not state.finish else state.steps
    numbers = {number for step in steps if isinstance(step, RunTasks) for number in step.numbers}
    numbers |= {task.number for task in background.unread(state)}
    spawned = {task.number for task in state.tasks if task.mode == "spawned" and task.checkpoint}
    return [state.tasks[number - 1] for number in sorted(numbers | spawned)]


def unaccounted(state: Checkpoint) -> list[Task]:
    """The tasks that a retry takes up, but whose latest work only their own histories hold."""
    lost = {task.number for task in awaited(state) if task.lost}
    return [task for task in state.tasks if task.status == "running" or task.number in lost]


def requeue(state: Checkpoint, task: Task) -> None:
    """Queue a task again, as if its latest start had never happened."""
    state.budget.loans.pop(task.number, None)
    task.status, task.reason, task.execution, task.lost = "queued", None, None, False


def family(state: Checkpoint) -> Iterator[Checkpoint]:
    """A checkpoint and all that are parked in it, at any depth."""
    yield state
    for task in state.tasks:
        if task.checkpoint:
            yield from family(task.checkpoint)


def forget_decisions(top: Checkpoint) -> None:
    """For a fork or a reset: whatever has yet to run asks for its approval again.

    Children that were running start again from their last checkpoint. The fork of a root also
    leaves its conversation, which is the original's.
    """
    top.approvals, top.was_reset = ApprovalsState(), False
    if not top.place:
        top.origin.conversation_id = None
    for state in family(top):
        state.conversation = state.unread_failure = None
        for task in unaccounted(state):
            requeue(state, task)
        for task in awaited(state):
            task.ask_again = task.mode != "spawned"
            if task.call:
                task.call.decisions = []
        for step in state.steps:
            has_run = step.result or (isinstance(step, CallTool) and step.deferred)
            if not has_run:
                asked = (d.request for d in step.decisions if d.request.kind == "approval")
                # Tasks that are open already are asked about one by one, as each starts.
                has_tasks = isinstance(step, RunTasks) and step.numbers
                if (request := next(asked, None)) and not has_tasks:
                    is_signed = step.ask and step.ask.kind == "approval" and step.ask.approvers
                    if not is_signed:
                        step.ask = Ask(
                            kind="approval",
                            prompt=request.prompt,
                            approvers=step.approvers,
                            argument_types=request.argument_types,
                        )
                step.decisions = []


def after_reset(state: Checkpoint, new_id: str) -> Checkpoint:
    """The fork that goes on from a reset point. With `new_id` in them, no old key or id fits it."""
    state = state.model_copy(deep=True)
    forget_decisions(state)
    state.stale = True
    if state.place:
        # A child keeps the lineage, by which its relatives know its signals.
        for each in family(state):
            each.salt = new_id
    else:
        state.origin.lineage = new_id
    return state


def child_result(
    state: Checkpoint, status: EndStatus, reason: str | None = None, limit: Limit | None = None
) -> ChildResult:
    # Works on a copy: if this result is lost, a retry makes it again from the unchanged state.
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
        unread=[] if status in ("idle", "paused") else [message.text for message in state.inbox],
        checkpoint=state if resumable else None,
    )


def fitting(result: Result, size: int) -> Result:
    """The result without its largest lists, if that brings it under this size."""
    sizes = {name: len(to_json(getattr(result, name))) for name in OMITTABLE}
    excess, omitted = len(to_json(result)) - size, []
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if excess >= 0:
            excess -= sizes[name] - 20  # Its name goes into `omitted`.
            omitted.append(name)
    update: dict[str, list[str]] = {name: [] for name in omitted} | {"omitted": omitted}
    return result.model_copy(update=update) if excess < 0 else result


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
        unread=[message.text for message in state.inbox],
    )

"""The one-line summaries in the Temporal UI, which reads them as Markdown."""

from batonpass.types.checkpoint import Checkpoint, Task
from batonpass.types.requests import Notification, Request
from batonpass.types.steps import BaseStep
from batonpass.workflows.ui.markdown import text


def turn(state: Checkpoint) -> str:
    return f"{text(state.agent)}: turn {state.turn + 1}"


def tool(state: Checkpoint, step: BaseStep) -> str:
    return f"{text(state.agent)}: {text(step.name)}"


def finish_call(state: Checkpoint, step: BaseStep) -> str:
    return f"{text(state.agent)}: {text(step.name)} has waited"


def child(state: Checkpoint, task: Task) -> str:
    name = f"number {task.number}" if state.origin.private else text(task.id)
    return f"{text(task.delegator)} → {text(task.executor)}: task {name}"


def describe(state: Checkpoint) -> str:
    return f"{text(state.agent)}: look up today's definition"


def apply_edit(state: Checkpoint, step: BaseStep) -> str:
    return f"{text(state.agent)}: apply the edit to {text(step.name)}"


def check_task(state: Checkpoint, task: Task) -> str:
    return f"{text(state.agent)}: does the task for {text(task.executor)} need approval now?"


def check_tool(state: Checkpoint, step: BaseStep) -> str:
    return f"{text(state.agent)}: does {text(step.name)} need approval now?"


def check_quorum(state: Checkpoint, step: BaseStep) -> str:
    return f"{text(state.agent)}: who must still approve {text(step.name)}?"


def check(request: Request, consulting: bool) -> str:
    action = "Ask the answerers about" if consulting else "Check the answer to"
    return f"{action} {request.id} ({text(request.tool)})"


def notification(owed: Notification, hook: str | None = None) -> str:
    hook = hook or ("on_settled" if owed.decision else "on_request")
    return f"{text(owed.request.agent)}: {hook} for {owed.request.id}"


def close(state: Checkpoint) -> str:
    return f"{text(state.agent)}: on_close"

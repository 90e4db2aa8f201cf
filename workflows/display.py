"""What the Temporal UI shows of a run while it goes: its search attributes and its details."""

from temporalio import workflow

from batonpass.types import attributes
from batonpass.workflows.execution import Execution, wait
from batonpass.workflows.status import state_of
from batonpass.workflows.ui.details import details


async def keep_current(run: Execution) -> None:
    def glance() -> tuple[object, ...]:
        return state_of(run), run.state.agent, run.state.origin.private, run.desk.changes

    while not run.closed:
        seen = glance()
        show(run, state_of(run))
        await wait(lambda seen=seen: glance() != seen)  # type: ignore[misc]


def show(run: Execution, condition: str) -> None:
    state, pending = run.state, run.desk.pending()
    values = attributes.identify(
        state.origin, state.agent, state.place.task_id if state.place else None
    )
    values[attributes.STATE] = condition
    values[attributes.WAITING] = attributes.waiting(
        (request.kind for request in pending), (request.agent for request in pending)
    )
    known = workflow.info().typed_search_attributes
    changes = [
        key.value_set(value) if value else key.value_unset()
        for key, value in values.items()
        if (known.get(key) or None) != (value or None)
    ]
    if changes:
        workflow.upsert_search_attributes(changes)


def current_details(run: Execution) -> str:
    """Written only when somebody looks, so that a turn does not pay for it."""
    condition = workflow.info().typed_search_attributes.get(attributes.STATE) or state_of(run)
    reason = run.ending.reason if run.ending else None
    return details(run.state, condition, reason, run.desk.pending())

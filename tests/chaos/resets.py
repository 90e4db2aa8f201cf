"""Temporal's Reset, applied to a root or a child, while its run is open or after its end."""

import uuid

from tests.chaos.ledger import task_of
from tests.chaos.runs import persist
from tests.resets import reset
from tests.trees import histories
from tests.waiting import eventually


async def reset_a_run(runs, rng, *, is_open, is_root):
    async with runs.started("reset") as run:
        request = await _second_request_of_payer(runs, run)
        if not is_open:
            await runs.finish(run)
        elif is_root and rng.random() < 0.5:
            await runs.answer(run, request)  # Then the reset meets work in flight.
        task = run.id if is_root else task_of(request.arguments["label"])
        id = run.id if is_root else request.run_id
        # A child starts again when its parent continues as new. Its request is still open then,
        # but it has no point to reset to until its first workflow task is done.
        points = await eventually(lambda: persist(lambda: _points(runs.client, id)), timeout=None)
        execution, event = rng.choice(points)
        runs.ledger.write("reset", task, point_time=event.event_time.ToNanoseconds() / 1e9)
        point, request_id = (id, execution, event.event_id), str(uuid.uuid4())
        execution = await persist(lambda: reset(runs.client, point, request_id))
        handle = runs.client.temporal.get_workflow_handle(id, run_id=execution)

        async def has_closed():
            return (await persist(handle.describe)).close_time

        await runs.finish(run)
        await eventually(has_closed, timeout=None)


async def _second_request_of_payer(runs, run):
    """Answer all until then, so that the root and its child have each used a yes."""
    while True:
        for request in await persist(run.wait):
            if request.arguments["label"].endswith(":payer:2:yes"):
                return request
            await runs.answer(run, request)


async def _points(client, id):
    """Each workflow task since the workflow last started, across continue-as-new."""
    found = [each for each in await histories(client, id) if each.workflow_id == id]
    return [
        (history.run_id, event)
        for history in found
        for event in history.events
        if event.HasField("workflow_task_completed_event_attributes")
    ]

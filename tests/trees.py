"""Reading a tree's histories, and filling one."""

from temporalio.worker import Replayer

from batonpass.workflows.run import AgentRun
from tests.waiting import eventually


async def histories(client, id, run_id=None):
    """Every execution of a run since its last start, and of all its children, parents first."""
    if run_id is None:
        run_id = (await client.temporal.get_workflow_handle(id).describe()).raw_info.first_run_id
    found = []
    while run_id:
        history = await client.temporal.get_workflow_handle(id, run_id=run_id).fetch_history()
        found.append(history)
        for event in history.events:
            if event.HasField("child_workflow_execution_started_event_attributes"):
                child = event.child_workflow_execution_started_event_attributes.workflow_execution
                found += await histories(client, child.workflow_id, child.run_id)
        run_id = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
    return found


async def continue_as_new(run):
    """Fill the history with signals, and wait until the next execution has had its first task."""

    async def at_rest():
        described = await run.handle.describe()
        return not described.raw_description.HasField("pending_workflow_task") and described.run_id

    first = await eventually(at_rest)
    while await eventually(at_rest) == first:
        await run.handle.signal("unknown")


def size(found):
    return sum(event.ByteSize() for history in found for event in history.events)


def count(found, kind):
    attributes = f"{kind}_event_attributes"
    return sum(event.HasField(attributes) for history in found for event in history.events)


async def replay(client, found):
    replayer = Replayer(workflows=[AgentRun], data_converter=client.temporal.data_converter)

    async def each():
        for history in found:
            yield history

    await replayer.replay_workflows(each())


def results(request):
    """What a model was told by its tools."""
    return [(m.text, m.is_error) for m in request.messages if m.role == "tool"]

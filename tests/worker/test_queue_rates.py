"""Rate limits that Temporal holds across all workers."""

import pytest
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

from batonpass import Agent, Client, ConfigError, Plugin, RateLimit, tool
from batonpass.testing import ScriptedModel, call
from batonpass.types.queues import turns_queue
from batonpass.worker.serving import serving


async def per_minute(client, queue):
    """The rate that the server holds for a task queue's activities."""
    request = DescribeTaskQueueRequest(
        namespace=client.temporal.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    described = await client.temporal.workflow_service.describe_task_queue(request)
    return 60 * described.effective_rate_limit.requests_per_second


def shared(requests):
    return RateLimit(requests_per_minute=requests, all_workers=True)


async def test_the_server_holds_a_tools_rate_and_a_models_on_their_own_queues(serve, run_id):
    look = tool(lambda: None, name="look", task_queue=run_id, rate_limit=shared(300))
    agent, model = Agent("A", tools=[look]), ScriptedModel({"A": [call("look"), "Done."]})
    async with serve(agent, model=model, rate_limits={model.name: shared(600)}) as client:
        async with serving(Client(client.temporal, run_id, client.store), Plugin([agent])):
            await (run := await client.start("A", "Go")).result()
            assert 280 < await per_minute(client, run_id) <= 300
        assert 560 < await per_minute(client, turns_queue(client.task_queue)) <= 600
        assert await per_minute(client, client.task_queue) > 10_000
    events = (await run.handle.fetch_history()).events
    queues = [each.activity_task_scheduled_event_attributes.task_queue.name for each in events]
    turns = turns_queue(client.task_queue)
    assert [*filter(None, queues)] == [turns, run_id, turns]


ONE = shared(60)


@pytest.mark.parametrize(("queue", "limit"), [("crm", None), ("crm", shared(60)), ("mail", ONE)])
def test_a_rate_for_all_workers_must_be_that_of_one_whole_queue(queue, limit):
    read = tool(lambda: None, name="read", task_queue="crm", rate_limit=ONE)
    write = tool(lambda: None, name="write", task_queue=queue, rate_limit=limit)
    with pytest.raises(ConfigError, match="Give write both that queue and the same RateLimit"):
        Plugin([Agent("A", tools=[read, write])])._check()

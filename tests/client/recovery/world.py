"""A model that can go down and tools that keep a ledger, to see what a recovery repeats."""

from collections import Counter

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError

from batonpass import Agent, ModelError, RunFailed, ToolContext, tool
from batonpass.testing import ScriptedModel, call
from tests.waiting import eventually


class World(ScriptedModel):
    def __init__(self, scripts, name="scripted:model"):
        super().__init__(scripts, name=name)
        self.down = set()
        """Each (agent, turn) at which the provider fails."""
        self.turns = Counter()
        self.effects, self.keys = [], []

        def act(what: str, ctx: ToolContext) -> str:
            self.effects.append(what)
            self.keys.append(ctx.idempotency_key)
            return f"did {what}"

        self.tools = [tool(name="do")(act), tool(name="pay", needs_approval=True)(act)]

    async def complete(self, request):
        own = [m for m in request.messages if m.role == "assistant" and m.agent == request.agent]
        turn = request.agent, len(own) + 1
        if turn in self.down:
            raise ModelError("the provider is down")
        reply = await super().complete(request)
        self.turns[turn] += 1
        return reply

    def last(self, agent):
        return [request for request in self.requests if request.agent == agent][-1]

    def agent(self, name, *delegates, tools=(), **options):
        subagents = [getattr(each, "delegate", each) for each in delegates]
        return Agent(name, tools=[*self.tools, *tools], subagents=subagents, **options)

    def three_deep(self, **options):
        return self.agent("Top", self.agent("Middle", self.agent("Leaf")), **options)

    def assert_all_ran_once(self, *effects):
        lines = [(agent, n + 1) for agent, s in self.scripts.items() for n in range(len(s))]
        assert self.turns == Counter(lines)
        assert Counter(self.effects) == Counter(effects)


def three_deep(*leaf):
    """Each agent does something, and then the one under it has its turns."""
    return World(
        {
            "Top": [call("do", what="top"), call("Middle", input="go"), "Top is done."],
            "Middle": [call("do", what="middle"), call("Leaf", input="go"), "Middle is done."],
            "Leaf": [call("do", what="leaf"), *leaf, "Leaf is done."],
        }
    )


async def ended(run, status="failed"):
    with pytest.raises(RunFailed) as failure:
        await run.result()
    assert failure.value.status == status
    return str(failure.value)


async def expire(client, id, run_id=None):
    """What retention does to an execution, by default the run's latest."""
    handle = client.temporal.get_workflow_handle(id, run_id=run_id)
    execution = WorkflowExecution(workflow_id=id, run_id=(await handle.describe()).run_id)
    await client.temporal.workflow_service.delete_workflow_execution(
        DeleteWorkflowExecutionRequest(namespace="default", workflow_execution=execution)
    )

    async def is_gone():
        try:
            await client.temporal.get_workflow_handle(id, run_id=execution.run_id).describe()
        except RPCError:
            return True

    await eventually(is_gone, timeout=100)

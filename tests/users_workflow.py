"""A workflow as a user would write it. Temporal's sandbox imports this file again for each run."""

from typing import Any

from temporalio import workflow

from batonpass import run_agent


@workflow.defn
class Order:
    @workflow.run
    async def run(self, fields: dict[str, Any]) -> list[Any]:
        result = await run_agent("Billing", "Refund it", **fields)
        return [result.output, result.artifact("order").value, result.usage.turns]

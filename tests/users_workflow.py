"""A workflow as a user would write it. Temporal's sandbox imports this file again for each run."""

from typing import Any

from temporalio import workflow

from batonpass import File, run_agent


@workflow.defn
class Order:
    @workflow.run
    async def run(self, fields: dict[str, Any]) -> list[Any]:
        result = await run_agent("Billing", "Refund it", **fields)
        return [result.output, result.artifact("order").value, result.usage.turns]


@workflow.defn
class Scan:
    @workflow.run
    async def run(self, copies: int) -> list[Any]:
        file = File(name="scan", data=b"%PDF-" * copies)
        result = await run_agent("Billing", "Read it", files=[file])
        kept = result.artifact("scan")
        return [result.output, kept.file.media_type, kept.value.decode()]

"""Which failed runs a retry must leave alone."""

import json
from datetime import UTC, datetime

import pytest

from batonpass import Agent, Hooks, ModelError, Refused
from batonpass.client.recovery import failed_since
from batonpass.testing import ScriptedModel, call
from tests.client.recovery.world import ended
from tests.refunds import refunder
from tests.waiting import eventually


class Shop:
    """Each run refunds once, unless `outage` holds the text of a provider's error."""

    def __init__(self, name, **options):
        self.name, self.outage, self.since = name, "the provider is down", datetime.now(UTC)
        self.refund = refunder(needs_approval=options.pop("needs_approval", False))
        self.agent = Agent(name, tools=[self.refund], **options)
        self.model = ScriptedModel({name: self.reply})

    def reply(self, request):
        if self.outage:
            raise ModelError(self.outage)
        return "Done." if request.messages[-1].role == "tool" else call("refund", amount=5)

    async def fail(self, client, id, **options):
        run = await client.start(self.name, "Refund me.", id=f"{self.name}-{id}", **options)
        await ended(run)

        async def is_listed():
            return run.id in [each.id async for each in failed_since(client, self.since)]

        await eventually(is_listed)
        return run

    async def retry_failed(self, command, *options):
        since = self.since.isoformat()
        done = await command(
            "retry", "--failed", "--since", since, "--agent", self.name, "--json", *options
        )
        assert done.exit_code == 0, done.stderr
        self.rows = {
            row["id"].removeprefix(f"{self.name}-"): row for row in json.loads(done.stdout)["runs"]
        }
        return {id: row["outcome"] for id, row in self.rows.items()}


async def test_a_run_whose_conversation_has_moved_on_is_skipped_unless_forced(
    serve, command, run_id
):
    shop = Shop(run_id)
    async with serve(shop.agent, model=shop.model) as client:
        first = await shop.fail(client, "first", conversation_id="a")
        other = await shop.fail(client, "other", conversation_id="b")
        shop.outage = None
        await (await client.start(run_id, "Refund me.", conversation_id="a")).result()

        assert await shop.retry_failed(command, "--dry-run") == {
            "first": "skipped",
            "other": "failed",
        }
        assert await shop.retry_failed(command) == {"first": "skipped", "other": "retried"}
        assert "has moved on" in shop.rows["first"]["cause"]
        await other.result()
        single = await command("retry", first.id)
        assert (
            single.exit_code == 1 and "has moved on" in single.stderr and "--force" in single.stderr
        )
        assert shop.refund.paid == [5, 5]

        assert await shop.retry_failed(command, "--force") == {"first": "retried"}
        await first.result()
    assert shop.refund.paid == [5, 5, 5]


async def test_of_two_failed_runs_with_one_conversation_only_the_later_goes_on(
    serve, command, run_id
):
    shop = Shop(run_id, needs_approval=True)
    async with serve(shop.agent, model=shop.model) as client:
        first, second = [await shop.fail(client, id, conversation_id="a") for id in "12"]
        shop.outage = None
        assert await shop.retry_failed(command) == {"1": "skipped", "2": "retried"}
        [request] = await second.wait()
        with pytest.raises(Refused, match=f"moved on: run {second.id} has taken it"):
            await first.retry(if_moved_on="refuse")
        await second.approve(request.id)
        await second.result()
    assert shop.refund.paid == [5]


async def test_filters_choose_runs_and_one_that_a_hook_stopped_is_left_out(serve, command, run_id):
    class Guard(Hooks):
        def before_turn(self, ctx, request):
            if ctx.metadata.get("blocked"):
                raise PermissionError("blocked")

    shop = Shop(run_id, hooks=Guard())
    async with serve(shop.agent, model=shop.model) as client:
        await shop.fail(client, "hook", label="acme", metadata={"blocked": True})
        await shop.fail(client, "acme", label="acme")
        shop.outage = "the quota is spent"
        await shop.fail(client, "zeta", label="zeta")
        assert await shop.retry_failed(command, "--dry-run", "--cause", "QUOTA") == {
            "zeta": "failed"
        }
        chosen = await shop.retry_failed(command, "--label", "acme", "--force")
        assert chosen == {"hook": "skipped", "acme": "retried"}
        assert "its before_turn hook raised" in shop.rows["hook"]["cause"]
        for cause, outcome in ("blocked", "skipped"), ("hook raised PermissionError", "retried"):
            assert await shop.retry_failed(command, "--cause", cause) == {"hook": outcome}


async def test_in_python_a_retry_goes_on_with_a_warning(serve, run_id, caplog):
    shop = Shop(run_id)
    async with serve(shop.agent, model=shop.model) as client:
        failed = await shop.fail(client, "first", conversation_id="a")
        shop.outage = None
        await (await client.start(run_id, "Hello.", conversation_id="a")).result()
        await (await failed.retry()).result()
    assert f"The conversation of {failed.id} has moved on" in caplog.text

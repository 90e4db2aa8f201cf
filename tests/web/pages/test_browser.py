"""The pages, as people use them in Chromium."""

import asyncio
from decimal import Decimal

import pytest
from playwright.async_api import expect

from batonpass import Agent, Approvers, File, ToolContext, tool
from batonpass.testing import ScriptedModel, call
from batonpass.web import Grant, OpenID
from tests.docs.pages import ROOT
from tests.web.provider import local_provider

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

MEMO = "<img src=x onerror=alert(1)> ab\u202ecd"
PHONE = {"viewport": {"width": 360, "height": 640}, "color_scheme": "dark"}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def clerk(paid, **options):
    @tool(needs_approval=True, approval_prompt="Pay {amount}?", **options)
    def pay(amount: Decimal, memo: str) -> str:
        """Pay."""
        paid.append((amount, memo))
        return "Paid."

    model = ScriptedModel({"Clerk": [call("pay", amount="120.50", memo=MEMO), "Finished."]})
    return Agent("Clerk", tools=[pay], model=model)


async def test_people_sign_in_at_a_requests_link_and_meet_its_quorum(
    serve, web, browse, signing_key, run_id
):
    paid = []
    agent = clerk(paid, approvers=Approvers(groups=["finance"], quorum=2))
    async with serve(agent, audit=True) as client, local_provider() as provider:
        secrets = {"client_secret": "client-secret", "session_secret": "s" * 32}
        settings = {
            "sign_in_at": lambda url: OpenID(provider.url, client_id="inbox", url=url, **secrets),
            "grants": lambda _: Grant(roles=["approve"], labels=[run_id]),
        }
        async with web(client, prefix="/agents", **settings) as site:
            receipt = File.read(ROOT / "examples/receipt.png")
            run = await client.start("Clerk", "Pay it", id=run_id, label=run_id, files=[receipt])
            [request] = await run.wait()

            first = await browse(**PHONE)
            await first.goto(request.link(site.url))
            await expect(first.get_by_role("heading", level=1)).to_have_text("Pay 120.50?")
            await expect(first.locator("dd").nth(1)).to_have_text(MEMO.replace("\u202e", "U+202E"))
            assert await first.evaluate("document.documentElement.scrollWidth <= innerWidth")
            await first.locator(".files img").scroll_into_view_if_needed()
            await expect(first.locator(".files img")).not_to_have_js_property("naturalWidth", 0)
            # By keyboard alone.
            await first.get_by_label("Reason").fill("Checked")
            await first.keyboard.press("Tab")
            await first.keyboard.press("Enter")
            await expect(first.locator("#standing")).to_contain_text("Your yes is counted")
            assert paid == []

            provider.person = {"sub": "ben", "groups": ["finance"]}
            provider.wrong = {"sub": "ben"}
            second = await browse()
            await second.goto(site.url + "/")
            await second.get_by_role("link", name="Pay 120.50?").click()
            await expect(second.get_by_role("complementary")).to_contain_text("Checked")
            await button(second, "Approve").click()
            await expect(first.locator("#standing")).to_contain_text("Approved by ana, ben")
            await run.result()
            assert paid == [(Decimal("120.50"), MEMO)]

            await second.get_by_role("link", name="History").click()
            await expect(second.locator("main li")).to_contain_text("By ana, ben, signed")
            await button(second, "Sign out").click()
            await expect(second.get_by_role("heading")).to_have_text("You have signed out")


async def test_an_edit_is_seen_before_it_is_sent_and_no_text_is_lost(serve, web, browse, run_id):
    paid, label = [], run_id.replace("-", "")
    async with serve(clerk(paid)) as client, web(client) as site:
        page = await browse(f"{label}-approver")
        await page.goto(site.url)
        await expect(page.locator("main")).to_contain_text("Nothing is waiting")
        run = await client.start("Clerk", "Pay it", label=label)
        await page.get_by_role("link", name="Pay 120.50?").click()

        await page.get_by_text("Change something first").click()
        await page.get_by_label("Amount").fill("1,000")
        await page.get_by_label("Reason").fill("Too much")
        await page.reload()
        await button(page, "Approve").click()
        await expect(page.locator(".error")).to_contain_text("no commas")
        await page.get_by_label("Amount").fill("99.00")
        await button(page, "Approve").click()
        await expect(page.locator("ins")).to_have_text("99.00")
        # An edit after the review is reviewed in its turn.
        await page.get_by_label("Amount").fill("98.00")
        await button(page, "Approve with these changes").click()
        await expect(page.locator("ins")).to_have_text("98.00")
        await expect(page.locator("del")).to_have_text("120.50")

        await page.context.set_offline(True)
        await button(page, "Approve with these changes").click()
        await expect(page.locator("#failure")).to_contain_text("could not be reached")
        await page.context.set_offline(False)
        assert paid == []
        await button(page, "Approve with these changes").click()
        await expect(page.locator("#standing")).to_contain_text("Approved by you, with changes")
        assert (await run.result()).decisions[0].reason == "Too much"
        assert paid == [(Decimal("98.00"), MEMO)]

        run = await client.start("Clerk", "Pay it", label=label)
        [request] = await run.wait()
        await page.goto(request.link(site.url))
        await page.get_by_label("Reason").fill("Half a thought")
        await run.reject(request.id, "A duplicate", by="ben")
        await expect(page.locator("#standing")).to_contain_text("Rejected by ben")
        await expect(button(page, "Approve")).to_be_disabled()
        await expect(page.get_by_label("Reason")).to_have_value("Half a thought")


async def test_an_operator_starts_a_chat_watches_it_cancels_it_and_retries(serve, web, browse):
    may_finish = asyncio.Event()

    @tool
    def draft(ctx: ToolContext) -> str:
        """Write the plan."""
        ctx.artifacts.write("plan", "<b>Step one</b>")
        return "Drafted."

    async def slowly(request):
        request.on_text("The first half")
        await may_finish.wait()
        return "The first half, and the second."

    model = ScriptedModel(
        {
            "Chat": ["Hello.", call("Planner", input="Plan it"), slowly],
            "Planner": [call("draft"), "Planned."],
        }
    )
    planner = Agent("Planner", description="Plans", tools=[draft])
    chat = Agent("Chat", subagents=[planner.delegate])
    async with serve(chat, model=model) as client, web(client) as site:
        page = await browse("acme-operator")
        page.on("dialog", lambda dialog: dialog.accept())
        await page.goto(f"{site.url}/runs")
        await page.get_by_role("link", name="Start a run").click()
        await page.get_by_label("Agent").fill("Chat")
        await page.get_by_label("Message").fill("Hi")
        await page.get_by_label("Keep it open").check()
        await button(page, "Start").click()
        story, status = page.locator("#story"), page.locator("#status")
        await expect(story).to_contain_text("Hello.")

        await page.get_by_label("Message").fill("Make a plan")
        async with page.expect_navigation():
            await button(page, "Send").click()
        await expect(story).to_contain_text("The first half")
        await expect(story.locator(".branch")).to_contain_text("Artifact: plan")
        await expect(page.get_by_label("Message")).to_have_value("")
        may_finish.set()
        await expect(story).to_contain_text("The first half, and the second.")
        await expect(status).to_contain_text("Idle")
        patched = await story.inner_text()
        await page.reload()
        assert await story.inner_text() == patched

        async with page.expect_navigation():
            await button(page, "Cancel run").click()
        await button(page, "Retry").click()
        await expect(story).to_contain_text("Chat goes on")
        await page.get_by_role("link", name="Artifact: plan").click()
        await expect(page.locator("main")).to_contain_text("<b>Step one</b>")

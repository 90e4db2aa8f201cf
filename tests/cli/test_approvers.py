"""Signing answers on the command line, with a worker process that can only verify them."""

import json

import pytest

from tests.payments import ANA
from tests.signing.test_tokens import PAIRS
from tests.workflows.ui.test_display import details

APP = """
from batonpass import Plugin
from tests.payments import clerk, payer, paying

agent = clerk(payer(), model=paying(5))
plugin = Plugin(audit=True)
"""


@pytest.mark.slow
async def test_two_people_approve_across_a_crash(app, cli, request):
    private, public = PAIRS["ES256"]
    app.env |= {"BATONPASS_SIGNING_KEY": private, "PYTHONPATH": str(request.config.rootpath)}
    app.write(APP)
    worker = await app.start(BATONPASS_SIGNING_KEY=public)
    run = await (await app.client()).start("Clerk", "go")
    [asked] = await run.wait()
    ana, bo = (["--person", id, "--group", "finance"] for id in ("ana", "bo"))

    unsigned = await cli("approve", run.id)
    assert unsigned.returncode == 1 and "signed for a person" in unsigned.stderr
    keyless = await cli("approve", run.id, *ana, BATONPASS_SIGNING_KEY="")
    assert keyless.returncode == 1 and "BATONPASS_SIGNING_KEY is not set" in keyless.stderr
    first = (await cli("approve", run.id, *ana)).stdout
    assert "said yes   │ ana" in first and "needs      │ 1 more of group finance" in first
    page = await details(run)
    assert "Said yes: ana  \nNeeds: 1 more of group finance" in page and '"ok": true' not in page
    await app.kill(worker)

    assert "No open requests" in (await cli("pending", run.id, *ana)).stdout
    [listed] = json.loads((await cli("pending", run.id, "--json", *bo)).stdout)["requests"]
    assert listed["quorum"]["votes"][0]["person"] == ANA.model_dump()
    shown = (await cli("show", run.id)).stdout
    assert f"ana says yes to {asked.id}" in shown and "(needs 1 more of group finance)" in shown
    assert "Queued" in (await cli("approve", run.id, *bo)).stdout

    await app.start(BATONPASS_SIGNING_KEY=public)
    await run.result()
    assert "approved by ana, bo" in (await cli("show", run.id)).stdout
    entries = json.loads((await cli("audit", "--json")).stdout)["entries"]
    kinds = ["request", "refusal", "vote", "vote", "decision", "outcome"]
    assert [each["type"] for each in entries] == kinds

"""The README's app with a real model. Set BATONPASS_TEST_MODEL_URL to an OpenAI-style base URL.

BATONPASS_TEST_MODEL names the model, and BATONPASS_TEST_MODEL_KEY is its key if it needs one.
The model must be able to call tools unaided.
"""

import os
import re
from pathlib import Path

import pytest

from batonpass import Budget
from tests.waiting import eventually

URL = os.environ.get("BATONPASS_TEST_MODEL_URL")
README = Path(__file__).parents[1] / "README.md"
MODEL = """
import os
from batonpass import ModelSettings
from batonpass.models import OpenAIChat

for agent in (triage, billing):
    agent.model_settings = ModelSettings(temperature=0)
    agent.model = OpenAIChat(
        os.environ.get("BATONPASS_TEST_MODEL", "default"),
        base_url=os.environ["BATONPASS_TEST_MODEL_URL"],
        api_key=os.environ.get("BATONPASS_TEST_MODEL_KEY", ""),
    )
"""


@pytest.mark.skipif(not URL, reason="BATONPASS_TEST_MODEL_URL is not set")
@pytest.mark.timeout(900)
async def test_the_readmes_app_refunds_once_approved_across_a_killed_worker(app):
    [source] = re.findall(r"```python\n(# app\.py\n.*?)```", README.read_text("utf-8"), re.DOTALL)
    app.write(source + MODEL)
    worker, client = await app.start(), await app.client()
    ticket = "Order A-17 was charged twice: 40 euros."
    run = await client.start("Triage", ticket, budget=Budget(max_turns=6))

    [request] = await run.wait()
    assert (request.agent, request.tool) == ("Billing", "refund")
    assert request.arguments == {"order_id": "A-17", "amount": 40}
    [task] = (await run.status()).tasks
    billing = client.get(task.run_id)
    await app.kill(worker)
    await app.start()
    await run.approve(request.id)

    async def refunds():
        return [e.text for e in await billing.transcript() if e.role == "tool"]

    # The test ends here, because a small model may go on handing off and never answer.
    refunded, *_ = await eventually(refunds, timeout=120)
    assert refunded.startswith("Refunded 40.0 on A-17")
    await run.cancel()

"""The README's app with a real model. Set BATONPASS_TEST_MODEL_URL to an OpenAI-style base URL.

BATONPASS_TEST_MODEL names the model, and BATONPASS_TEST_MODEL_KEY is its key if it needs one.
The model must be able to call tools unaided.
"""

import os
import re
from pathlib import Path

import pytest

from batonpass import Budget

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
    await app.kill(worker)
    await app.start()
    await run.approve(request.id)

    assert await run.wait() == []
    result = await run.result()
    [task] = result.tasks
    transcript = await client.get(task.run_id).transcript()
    print(*transcript, *await run.transcript(), result.usage, sep="\n")
    [refunded] = [entry for entry in transcript if entry.role == "tool" and entry.name == "refund"]
    assert refunded.text.startswith("Refunded 40.0 on A-17")
    assert (result.status, task.status) == ("done", "done")

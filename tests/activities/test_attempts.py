import ctypes

import pytest

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call


@tool
def crunch() -> str:
    ctypes.PyDLL(None).sleep(8)  # PyDLL keeps the GIL during the call.
    return "Crunched."


@pytest.mark.slow
async def test_a_tool_that_holds_the_gil_is_named_once_in_the_log(serve, caplog):
    model = ScriptedModel({"Miner": [call("crunch"), "Done."]})
    async with serve(Agent("Miner", tools=[crunch]), model=model, heartbeat_timeout=10) as client:
        await (await client.start("Miner", "Go")).result()
    [line] = [each for each in caplog.messages if "Tools that were running: crunch." in each]
    assert "holds the GIL" in line

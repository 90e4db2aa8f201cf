"""Run with `pytest`, after `pip install pytest pytest-asyncio`."""

from batonpass.testing import ScriptedModel, call

from app import support


async def test_the_model_is_told_where_the_order_is(serve):
    model = ScriptedModel({"Support": [call("look_up_order", order_id="B-52"), "Soon!"]})
    async with serve(support, model=model) as client:
        run = await client.start("Support", "When will my kettle come?")
        result = await run.result()

    assert result.output == "Soon!"
    assert "on its way" in model.requests[-1].messages[-1].text

"""A request's arguments as Python values."""

import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated
from uuid import UUID

from pydantic import BaseModel, Field

from batonpass import Agent, tool
from batonpass.testing import ScriptedModel, call
from batonpass.types.typed_arguments import DecimalText
from tests.payments import clerk, payer, paying

ID = UUID(int=7)


class Line(BaseModel):
    price: Decimal
    due: date | None = None


async def test_a_client_gets_decimals_dates_and_uuids_at_any_depth(serve):
    @tool(needs_approval=True)
    def book(
        total: Annotated[Decimal, Field(alias="sum")],
        lines: list[Line],
        fees: list[Decimal],
        at: datetime,
        term: timedelta,
        id: UUID,
        code: str,
    ) -> str:
        return "booked"

    lines = [{"price": "0.10", "due": "2030-01-02"}, {"price": "2", "due": None}]
    written = {"sum": "2.10", "lines": lines, "fees": ["1", "2"], "at": "2030-01-02T03:04:05"}
    written |= {"term": "P1D", "id": str(ID), "code": "007"}
    model = ScriptedModel({"A": [call("book", **written), "done"]})
    async with serve(Agent("A", tools=[book]), model=model) as client:
        run = await client.start("A", "go")
        await run.wait()
        [request] = await run.pending()
    assert json.loads(json.dumps(request.arguments)) == request.arguments == written
    assert request.argument_types["fees"] == ["decimal"]
    assert request.typed_arguments == {
        "sum": Decimal("2.10"),
        "lines": [{"price": Decimal("0.10"), "due": date(2030, 1, 2)}, {"price": 2, "due": None}],
        "fees": [1, 2],
        "at": datetime(2030, 1, 2, 3, 4, 5),
        "term": timedelta(days=1),
        "id": ID,
        "code": "007",
    }


async def test_an_answerer_and_a_client_can_compare_a_decimal_with_a_limit(serve):
    def within_policy(request, ctx):
        return request.arguments["amount"] <= 20 or None

    pay = payer(None)
    async with serve(clerk(pay, answerer=within_policy), model=paying("9.50", "100")) as client:
        run = await client.start("Clerk", "go")
        [request] = await run.wait()
        assert request.arguments["amount"] > Decimal("99.99")
        await run.reject(request.id)
        await run.result()
    assert pay.paid == [(Decimal("9.50"), [])]


def test_a_decimal_is_ordered_as_a_number_and_is_otherwise_text():
    nine, ten = DecimalText("9.1"), DecimalText("10")
    assert nine < ten and 9 < nine <= 9.1 and nine >= 9.1 and not ten < 10
    assert (nine, f"${nine}", {"9.1": 1}[nine]) == ("9.1", "$9.1", 1)

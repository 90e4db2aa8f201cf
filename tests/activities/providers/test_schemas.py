import datetime
import enum
import json
from dataclasses import replace
from decimal import Decimal
from typing import Annotated, Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

from batonpass.activities.providers.presets import PRESETS
from batonpass.activities.providers.schemas import enforceable
from tests.activities.providers.conversation import WEATHER, asking


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Card(BaseModel):
    kind: Literal["card"]


class Cash(BaseModel):
    kind: Literal["cash"]


class Refund(BaseModel):
    title: str
    count: int = Field(ge=1, description="How many.")
    amount: Decimal
    size: Size = Field(Size.SMALL, description="Of the box.")
    due: datetime.date | None = None
    methods: list[Annotated[Card | Cash, Field(discriminator="kind")]]


class Tree(BaseModel):
    children: list["Tree"]


async def test_a_providers_own_host_enforces_a_schema_with_tools(server, provider, monkeypatch):
    monkeypatch.setitem(PRESETS, provider, replace(PRESETS[provider], base_url=server.url))
    model = server.model(provider)
    await model.complete(asking(tools=[WEATHER], output_schema=Refund.model_json_schema()))

    [seen] = server.requests
    assert (seen.instructions, seen.tools) == ("Be brief.", ["get_weather"])
    refund = Refund(title="t", count=1, amount=2, methods=[Cash(kind="cash")])
    answer = refund.model_dump(mode="json")
    validator = jsonschema.Draft202012Validator(seen.output_schema)
    validator.validate(answer)
    for wrong in ({"size": "huge"}, {"methods": [{"kind": "gold"}]}, {"title": 1}, {"more": 1}):
        assert not validator.is_valid(answer | wrong)
    fields = seen.output_schema["properties"]
    assert fields["count"]["description"] == 'How many.\n{"minimum": 1}'
    assert fields["size"]["description"] == "Of the box."


@pytest.mark.parametrize(("output_type", "enforces"), [(Refund, None), (Tree, True)])
async def test_otherwise_the_schema_is_in_the_instructions(server, provider, output_type, enforces):
    schema = output_type.model_json_schema()
    await server.model(provider, structured_output=enforces).complete(asking(output_schema=schema))
    [seen] = server.requests
    assert seen.output_schema is None
    assert seen.instructions.startswith("Be brief.\n\n")
    assert json.loads(seen.instructions.splitlines()[-1]) == schema


@pytest.mark.parametrize("field", [dict[str, int], dict, Any, list[Any], tuple[int, str], Tree])
def test_a_schema_is_never_narrowed_to_fit(field):
    assert enforceable(create_model("Answer", value=field).model_json_schema()) is None


@pytest.mark.parametrize(("count", "fits"), [(16, True), (17, False)])
def test_anthropics_limit_on_unions_is_kept(count, fits):
    answer = create_model("Answer", **{f"f{n}": int | None for n in range(count)})
    assert (enforceable(answer.model_json_schema()) is not None) == fits

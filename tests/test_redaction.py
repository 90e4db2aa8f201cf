import base64

import pytest

from batonpass import Agent, Hooks, tool
from batonpass.testing import ScriptedModel, call
from batonpass.types.redaction import redact
from tests.waiting import eventually

SECRET = "s3cret-word"


@pytest.mark.parametrize(
    "template",
    [
        "could not connect to postgresql://app:{}@db.example:5432/shop",
        "redis://:{}@cache",
        "host=db password={} dbname=shop",
        "Server=db;Pwd={};Database=shop",
        "GET https://example.com/a?access_token={}&page=2 failed",
        "PGPASSWORD={}",
        "password: {} was refused",
        "Command '['mysql', '--password', '{}']' returned 1",
        "headers: Authorization: Bearer {}",
    ],
)
@pytest.mark.parametrize("secret", ["s3cret-word", "p@ss/w:rd"])
def test_a_credential_is_masked_and_the_rest_is_kept(template, secret):
    assert redact(template.format(secret)) == template.format("***")


@pytest.mark.parametrize(
    "text", ["{'password': 'two words'}", '{"api_key":"two words"}', "Login(password='two words')"]
)
def test_a_quoted_credential_is_masked_whole(text):
    assert "two" not in redact(text) and "words" not in redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "password: too short",
        "max_tokens=100 is too few",
        "https://example.com:8443/users/ana@example.com",
        "The bearer of this token is unknown.",
    ],
)
def test_ordinary_messages_stay_as_they_are(text):
    assert redact(text) == text


class Leaky(Hooks):
    def __init__(self, hook):
        setattr(self, hook, leak)


class AlsoLeaky(Leaky):
    pass


def leak(*arguments, **named):
    raise ConnectionError(f"could not reach postgresql://app:{SECRET}@db/shop")


@pytest.mark.parametrize("place", ["before_turn", "on_metric", "on_request", "approvers", "model"])
async def test_no_code_of_a_user_puts_a_password_in_the_log(serve, caplog, monkeypatch, place):
    options = {"approvers": lambda: leak()} if place == "approvers" else {}

    @tool(needs_approval=True, **options)
    def pay() -> str:
        return "Paid."

    model = ScriptedModel({"Shop": [leak if place == "model" else call("pay"), "Done."]})
    hooks = [Leaky(place), AlsoLeaky(place)] if hasattr(Hooks, place) else None
    monkeypatch.setenv("BATONPASS_SIGNING_KEY", base64.b64encode(b"k" * 32).decode())
    async with serve(Agent("Shop", tools=[pay], hooks=hooks), model=model) as client:
        run = await client.start("Shop", "Pay.")
        await eventually(lambda: "could not reach" in caplog.text)
        await run.cancel()
    assert "postgresql://app:***@db/shop" in caplog.text and SECRET not in caplog.text

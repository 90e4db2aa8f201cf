import logging
import traceback
from base64 import b64encode

import pytest

from batonpass.activities.providers import Anthropic, OpenAIChat, OpenAIResponses, resolve
from batonpass.activities.providers.presets import PRESETS
from batonpass.agents.model import Model
from batonpass.types.errors import ConfigError, ModelError
from tests.activities.providers.conversation import asking
from tests.model_server import API_KEY, Status, in_order


@pytest.mark.parametrize("provider", PRESETS)
async def test_a_name_is_resolved_with_the_key_and_url_from_the_environment(
    server, provider, monkeypatch
):
    monkeypatch.setenv(PRESETS[provider].url_variable, f"{server.url}/\n")
    monkeypatch.setenv(PRESETS[provider].key_variables[-1], f"  {API_KEY}\r\n")
    model = resolve(f"{provider}:vendor/name:8b")
    assert isinstance(model, Model)
    assert model.name == f"{provider}:vendor/name:8b"
    assert (await model.complete(asking())).text == "Hello."
    assert server.requests[0].model == "vendor/name:8b"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("gpt-5", "unknown provider.*openai, openai-chat, anthropic, ollama"),
        ("opnai:gpt-5", "'opnai:gpt-5' has an unknown provider"),
        ("openai:", "no name"),
        ("openai:m", "Set OPENAI_API_KEY"),
        ("anthropic:m", "Set ANTHROPIC_API_KEY"),
        ("gemini:m", "Set GEMINI_API_KEY"),
    ],
)
def test_a_name_that_cannot_work_says_why(name, message):
    with pytest.raises(ConfigError, match=message):
        resolve(name)


@pytest.mark.parametrize("build", [OpenAIChat, OpenAIResponses, Anthropic])
def test_a_model_is_built_without_a_key_and_finds_one_set_later(build, monkeypatch):
    model = build("m")
    with pytest.raises(ConfigError, match="_API_KEY"):
        model.check()
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", API_KEY)
    model.check()


async def test_the_quotes_that_dockers_env_file_keeps_are_dropped(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f'"{API_KEY}"\r')
    monkeypatch.setenv("OPENAI_BASE_URL", f"'{server.url}'")
    await resolve("openai:m").complete(asking())
    assert server.requests[0].headers["authorization"] == f"Bearer {API_KEY}"


def test_a_class_takes_only_the_presets_of_its_format():
    with pytest.raises(ConfigError, match="It has: anthropic"):
        Anthropic("m", provider="ollama")


async def test_a_local_server_needs_no_key(server, provider):
    assert resolve("ollama:m").name == "ollama:m"
    server.api_key = None
    await server.model(provider, api_key=None).complete(asking())
    assert "authorization" not in server.requests[0].headers


async def test_anthropics_base_url_is_taken_without_its_version(server):
    await server.model("anthropic", base_url=server.url.removesuffix("/v1")).complete(asking())
    assert server.requests[0].path == "/v1/messages"


async def test_headers_are_added(server, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj_1")
    await server.model("openai", headers={"X-Team": "billing"}).complete(asking())
    assert server.requests[0].headers.items() >= {
        ("openai-project", "proj_1"),
        ("x-team", "billing"),
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"api_key": "hunter2\nhunter2"}, "Copy it again"),
        ({"api_key": "hunter2\u200b"}, "Copy it again"),
        ({"headers": {"api-key": "hunter2\nx"}}, "one line"),
        ({"base_url": "me:hunter2@127.0.0.1/v1"}, "not an http"),
        ({"base_url": "http://me:hunter2/v1"}, "not an http"),
        ({"base_url": "http://127.0.0.1:99999/hunter2"}, "not an http"),
    ],
)
def test_a_malformed_credential_is_refused_without_being_quoted(server, options, message):
    with pytest.raises(ConfigError, match=message) as caught:
        server.model(**options).check()
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


async def test_a_key_that_the_server_quotes_is_hidden(server, provider):
    model = server.model(provider, api_key="wrong-key-123")
    with pytest.raises(ModelError, match=r"401: Incorrect API key provided: \[hidden\]") as caught:
        await model.complete(asking())
    assert caught.value.__context__ is None
    assert "wrong-key" not in repr(model)


async def test_credentials_in_a_url_or_header_are_sent_but_never_shown(server, provider, caplog):
    caplog.set_level(logging.DEBUG)
    server.api_key = None
    url = server.url.replace("//", "//me:hunter2%40a@") + "?key=hunter2%2Fb"
    model = server.model(provider, base_url=url, headers={"api-key": "hunter2c"})
    basic = b64encode(b"me:hunter2@a").decode()
    quoted = f"hunter2@a {basic} hunter2/b hunter2%2Fb hunter2c sk-hunter2****abcd"
    server.respond = in_order(Status(403, quoted))

    with pytest.raises(ModelError, match="403") as caught:
        await model.complete(asking())

    [seen] = server.requests
    assert seen.path.endswith("?key=hunter2%2Fb")
    assert seen.headers["authorization"] == f"Basic {basic}"
    assert "HTTP Request: POST" in caplog.text
    for shown in (str(caught.value), caplog.text, repr(model), model.name):
        assert "hunter2" not in shown
        assert basic not in shown

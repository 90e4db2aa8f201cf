import pytest

from batonpass.activities.providers.presets import PRESETS
from tests.model_server import ModelServer


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch):
    for preset in PRESETS.values():
        for name in (preset.url_variable, *preset.key_variables, *preset.header_variables.values()):
            monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=["openai-chat", "openai", "anthropic"])
def provider(request):
    """One provider of each format."""
    return request.param


@pytest.fixture
def model(server, provider):
    return server.model(provider)

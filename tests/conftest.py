import os
import signal
import uuid

import pytest
from hypothesis import settings

from tests.payments import KEY

pytest_plugins = [
    "batonpass.testing.fixtures",
    "tests.haste",
    "tests.postgres",
    "tests.processes",
    "tests.web.serving",
]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")

# A developer's own settings must not reach the tests, or the processes that they start.
for name in list(os.environ):
    ours = name.startswith("BATONPASS_") and not name.startswith("BATONPASS_TEST_")
    if ours or name.startswith(("TEMPORAL_", "OTEL_", "OPENAI_", "ANTHROPIC_")):
        del os.environ[name]

# A shell's background job ignores Ctrl-C, and so would the commands that the tests press it in.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def run_id():
    return f"run-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def signing_key(monkeypatch):
    monkeypatch.setenv("BATONPASS_SIGNING_KEY", KEY)

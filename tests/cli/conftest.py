import asyncio
import os

import pytest
from click.testing import CliRunner

from batonpass.cli import main


@pytest.fixture
def command(app):
    """Runs a command in this process, which saves starting one."""

    async def run(*arguments, input=None, **env):
        changes = {name: value for name, value in app.env.items() if value != os.getenv(name)}
        return await asyncio.to_thread(
            CliRunner().invoke, main, list(map(str, arguments)), input, changes | env, False
        )

    return run

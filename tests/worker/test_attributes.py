import asyncio
import shlex
import subprocess

import pytest

from batonpass import Client, ConfigError
from batonpass.worker.attributes import register_attributes
from batonpass.worker.devserver.binary import temporal_binary
from batonpass.worker.devserver.server import embedded_server


async def test_a_worker_that_cannot_register_them_gives_a_command_that_does():
    async def temporal(*arguments):
        command = [await temporal_binary(), *arguments, "--address", server.address]
        await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)

    async with embedded_server() as server:
        client = await Client.connect(server.address)
        run = await client.start("A", "Before any worker")
        assert await client.pending() == await client.list(agent="A") == []

        lists = [f"--name=List{number}" for number in range(3)]
        await temporal(
            "operator", "search-attribute", "create", *lists, *["--type=KeywordList"] * 3
        )
        with pytest.raises(ConfigError, match="could not be registered") as refusal:
            await register_attributes(client.temporal)

        await temporal("operator", "search-attribute", "remove", "--yes", *lists)
        await temporal(*shlex.split(str(refusal.value).partition("run: temporal")[2]))
        await register_attributes(client.temporal)
        assert await client.temporal.count_workflows("BatonpassWaiting = 'x'")
        assert [each.id for each in await client.list()] == [run.id]

"""The export file, as a release wrote it and as people's tools leave it."""

import json
import random

import pytest

from batonpass import Refused
from batonpass.client.recovery import archive
from tests.histories.record import FOLDER

SAMPLE = FOLDER / "failed.json"


@pytest.fixture
def read(tmp_path):
    async def read(data):
        (tmp_path / "run.json").write_bytes(data)
        return await archive.read(tmp_path / "run.json", None)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_that_an_editor_saved_again_reads_the_same(read, encoding):
    text = json.dumps(json.loads(SAMPLE.read_bytes()), indent=2).replace("\n", "\r\n")
    assert await read(text.encode(encoding)) == await archive.read(SAMPLE, None)


async def test_any_damage_is_named(read):
    data, chance = SAMPLE.read_bytes().strip(), random.Random(1)
    damaged = [b"", b"[]", b"{}", b"[" * 100_000, b"\xff\xfe\xfd", b'{"events": []}']
    damaged.append(json.dumps(json.loads(data), sort_keys=True).encode())
    for at in chance.sample(range(100, len(data)), 50):
        damaged += [data[:at], data[:at] + b"~" + data[at + 1 :]]
    for each in damaged:
        with pytest.raises(Refused, match=r"run\.json is damaged"):
            await read(each)


async def test_a_newer_file_or_checkpoint_asks_for_an_upgrade(read, tmp_path):
    newer = "is from a newer release .version 2; this one reads up to 1.. Upgrade batonpass"
    with pytest.raises(Refused, match=newer):
        await read(b'{"format": "batonpass-export", "version": 2, "unheard of": []}')
    contents = await archive.read(SAMPLE, None)
    contents.checkpoint.version = 2
    await archive.write(contents, tmp_path / "newer.json", None)
    with pytest.raises(Refused, match=newer):
        await archive.read(tmp_path / "newer.json", None)

"""The export file, as a release wrote it and as people's tools leave it."""

import gzip
import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from batonpass import Refused
from batonpass.client.recovery import archive
from batonpass.testing import call
from tests.client.recovery.world import World

SAMPLE = Path(__file__).parents[2] / "histories" / "0.1.0" / "failed.json"
needs_jq = pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")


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
    newer = "is from a newer release .version 99; this one reads up to .*. Upgrade batonpass"
    with pytest.raises(Refused, match=newer):
        await read(b'{"format": "batonpass-export", "version": 99, "unheard of": []}')
    contents = await archive.read(SAMPLE, None)
    contents.checkpoint.version = 99
    await archive.write(contents, tmp_path / "newer.json", None)
    with pytest.raises(Refused, match=newer):
        await archive.read(tmp_path / "newer.json", None)


def jq(data, *options):
    return subprocess.run(["jq", *options, "."], input=data, capture_output=True, check=True).stdout


@needs_jq
async def test_jq_changes_nothing_in_an_export(serve, read, tmp_path):
    metadata = {"z": 49.0, "id": 2**63 + 1, "tiny": 1e-7, "text": "é\x7f\u2028😀", "a": -0.0}
    world = World({"A": [call("pay", what="é")]})
    async with serve(world.agent("A"), model=world) as client:
        run = await client.start("A", "go", metadata=metadata)
        await run.wait()
        await run.export(tmp_path / "export.json")
    data = (tmp_path / "export.json").read_bytes()
    original = await read(data)
    for options in ([], ["-S"], ["-c", "-a"]):
        contents = await read(jq(data, *options))
        assert contents == original
        assert repr(contents.checkpoint.origin.metadata) == repr(metadata)
    with pytest.raises(Refused, match="checksum"):
        await read(data.replace(b"49.0", b"94.0"))


@needs_jq
@pytest.mark.parametrize("file", sorted(SAMPLE.parent.glob("*.json*")), ids=lambda file: file.name)
@pytest.mark.slow
async def test_nor_in_one_that_the_first_release_wrote(read, file):
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    original, formatted = await read(data), await read(jq(data))
    assert formatted.records == original.records
    assert formatted.checkpoint.encode() == original.checkpoint.encode()


@pytest.mark.parametrize(
    "change",
    [
        {"checkpoint": None},
        {"checkpoint": {"version": 1}},
        {"checkpoint": "[]"},
        {"histories": []},
        {"histories": [7]},
        {"histories": [{"workflow_id": "a", "run_id": "b"}]},
        {"histories": [{"workflow_id": "a", "run_id": "b", "events": [{"eventId": "x"}]}]},
        {"histories": [{"workflow_id": "a", "run_id": "b", "events": [{}]}]},
        None,
        "bm90IGEgcGF5bG9hZA==",
    ],
)
async def test_a_malformed_file_is_named_even_if_its_checksum_fits(read, change):
    content = json.loads(SAMPLE.read_bytes())["content"]
    content = content | change if isinstance(change, dict) else change
    document = {"format": "batonpass-export", "version": 2, "content": content}
    with pytest.raises(Refused, match=r"run\.json is damaged, cut short or not an export"):
        await read(json.dumps(document | {"sha256": archive._sum(content)}).encode())

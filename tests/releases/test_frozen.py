"""What a release wrote is the only evidence of how it behaved, so nothing may alter it."""

import shutil

import pytest

from tests.histories import record
from tests.releases.frozen import TESTS, Frozen


def test_the_released_files_are_exactly_those_in_the_list_of_checksums():
    assert Frozen().found() == Frozen().listed()


@pytest.fixture
def copy(tmp_path):
    for folder in ("histories/0.1.0", "releases"):
        shutil.copytree(TESTS / folder, tmp_path / folder)
    return Frozen(tmp_path)


async def test_the_recorder_does_not_overwrite_a_released_recording(copy):
    before = copy.found()
    with pytest.raises(SystemExit, match=r"plan\.json\.gz belongs to a release"):
        await record.write("0.1.0", ["plan"], copy)
    assert copy.found() == before


async def test_the_recorder_does_not_replace_a_released_recording_that_was_deleted(copy):
    (copy.folder / "histories/0.1.0/plan.json.gz").unlink()
    with pytest.raises(SystemExit, match="belongs to a release"):
        await record.write("0.1.0", ["plan"], copy)


def test_an_added_file_is_listed_and_then_frozen_too(copy):
    path = copy.folder / "histories/0.1.0/new.json"
    copy.add(path, b"{}")
    assert path in copy.listed() and copy.found() == copy.listed()
    with pytest.raises(SystemExit, match="belongs to a release"):
        copy.add(path, b"[]")

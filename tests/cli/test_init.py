"""`batonpass init`. The tutorial's test runs the project that it writes."""

import pytest
from click.testing import CliRunner

from batonpass.cli import main


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, ["init", *arguments])


def test_it_creates_the_folder_and_says_how_to_go_on(init, tmp_path):
    done = init("my shop/agents")
    written = {path.name for path in (tmp_path / "my shop/agents").iterdir()}
    assert written == {"app.py", "scripted.py", "test_app.py", "pytest.ini"}
    assert done.exit_code == 0 and "cd 'my shop/agents'" in done.output


def test_it_writes_nothing_if_one_file_is_in_the_way(init, tmp_path):
    (tmp_path / "pytest.ini").write_text("mine")
    done = init()
    assert done.exit_code == 1 and "already has pytest.ini" in done.output
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_it_does_not_write_through_a_dangling_link(init, tmp_path):
    (tmp_path / "app.py").symlink_to(tmp_path / "elsewhere")
    assert init().exit_code == 1 and not (tmp_path / "elsewhere").exists()


def test_a_folder_that_cannot_be_made_is_named(init, tmp_path):
    (tmp_path / "file").touch()
    done = init("file/shop")
    assert done.exit_code == 1 and "Cannot write file/shop: Not a directory." in done.output

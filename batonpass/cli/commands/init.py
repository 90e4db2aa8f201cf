"""`batonpass init`."""

import os
import shlex
from importlib.resources import files
from pathlib import Path

import click

from batonpass.cli.terminal import console, harmless

FILES = {
    "app.py": "an agent and its tool",
    "scripted.py": "a stand-in for the model, so that you need no API key",
    "test_app.py": "a test of the agent",
    "pytest.ini": "the settings for that test",
}


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(folder: Path) -> None:
    """Write a starting project into FOLDER, by default the current one.

    It never overwrites a file. The project runs with no API key, and the tutorial builds on it.
    """
    if taken := [name for name in FILES if os.path.lexists(folder / name)]:
        problem = f"{folder.absolute()} already has {', '.join(taken)}, so nothing was written."
        raise click.ClickException(harmless(f"{problem} Name a new folder: batonpass init FOLDER"))
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, purpose in FILES.items():
            (folder / name).write_bytes((files("batonpass.cli.template") / name).read_bytes())
            console.print(f"Wrote {name}: {purpose}")
    except OSError as error:
        problem = f"Cannot write {error.filename or folder}: {error.strerror}."
        raise click.ClickException(harmless(problem)) from None
    console.print("\nTry it:")
    if folder != Path():
        console.print(harmless(f"  cd {shlex.quote(str(folder))}"))
    console.print('  batonpass run --app app.py Support "Where is order A-17?"')

"""Finds the `temporal` program, and installs it into the user's cache if there is none."""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from batonpass.types.errors import ConfigError

CHANNEL = "conda-forge"
PACKAGE = "temporalio-cli >=1.7,<2"
PROGRAM = "temporal.exe" if sys.platform == "win32" else "temporal"


async def temporal_binary() -> Path:
    """`temporal` from PATH, else our cached copy, which the first call downloads."""
    if on_path := shutil.which("temporal"):
        return Path(on_path).absolute()
    cached = user_cache_path("batonpass") / PROGRAM
    if not cached.exists():
        print(f"Installing Temporal's dev server at {cached} (only this once).", file=sys.stderr)
        try:
            await _install(cached)
        except Exception as error:  # Rattler's errors have no common base.
            raise ConfigError(
                f"Could not install Temporal's dev server: {error}. Put the Temporal CLI "
                "(`temporal`) on PATH, or set TEMPORAL_ADDRESS to a running server."
            ) from error
    return cached


async def _install(target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # One rename publishes the program, so rival or interrupted installs never leave half of it.
    with TemporaryDirectory(dir=target.parent) as scratch:
        program = await _from_conda(Path(scratch)) or await _from_sdk(Path(scratch) / "sdk")
        program.replace(target)


async def _from_conda(scratch: Path) -> Path | None:
    """None if the channel has no build for this platform."""
    from rattler import Gateway, VirtualPackage, install, solve
    from rattler.exceptions import SolverError

    try:
        records = await solve(
            [CHANNEL],
            [PACKAGE],
            gateway=Gateway(cache_dir=scratch / "index"),
            virtual_packages=VirtualPackage.detect(),
        )
    except SolverError:
        return None
    await install(records, scratch / "prefix", cache_dir=scratch / "packages", show_progress=False)
    # It is statically linked, so it runs without the rest of the prefix.
    [program] = (scratch / "prefix").glob(f"**/bin/{PROGRAM}")
    return program


async def _from_sdk(folder: Path) -> Path:
    from temporalio.testing import WorkflowEnvironment

    folder.mkdir()
    # The SDK downloads only as a part of starting a server.
    environment = await WorkflowEnvironment.start_local(
        download_dest_dir=str(folder), dev_server_log_level="never"
    )
    await environment.shutdown()
    [program] = folder.iterdir()
    return program

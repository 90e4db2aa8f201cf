"""Finds the `temporal` program, and installs it into the user's cache if there is none.

Run as a module with the arguments PACKAGE FOLDER, it installs a conda package at FOLDER/prefix.
Rattler runs only in that process, because its threads can crash an interpreter that is exiting.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from batonpass.types.errors import ConfigError

CHANNEL = "conda-forge"
PACKAGE = "temporalio-cli >=1.7,<2"
PROGRAM = "temporal.exe" if sys.platform == "win32" else "temporal"
NO_BUILD = 3  # The installer's exit status when the channel has nothing for this platform.


async def temporal_binary() -> Path:
    """`temporal` from PATH, else our cached copy, which the first call downloads."""
    if on_path := shutil.which("temporal"):
        return Path(on_path).absolute()
    cached = user_cache_path("batonpass") / PROGRAM
    if not cached.exists():
        print(f"Installing Temporal's dev server at {cached} (only this once).", file=sys.stderr)
        try:
            await _install(cached)
        except (OSError, RuntimeError) as error:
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


async def _from_conda(folder: Path) -> Path | None:
    installer = await asyncio.create_subprocess_exec(
        sys.executable, "-Pm", __name__, PACKAGE, folder, stderr=asyncio.subprocess.PIPE
    )
    try:
        _, errors = await installer.communicate()
    finally:
        if installer.returncode is None:
            installer.kill()
            await installer.wait()
    if installer.returncode == NO_BUILD:
        return None
    if installer.returncode:
        raise RuntimeError(" ".join(errors.decode(errors="replace").split()))
    # It is statically linked, so it runs without the rest of the prefix.
    [program] = (folder / "prefix").glob(f"**/bin/{PROGRAM}")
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


async def _installer(package: str, folder: Path) -> int:
    from rattler import Gateway, VirtualPackage, install, solve
    from rattler.exceptions import SolverError

    try:
        gateway, system = Gateway(cache_dir=folder / "index"), VirtualPackage.detect()
        records = await solve([CHANNEL], [package], gateway=gateway, virtual_packages=system)
        await install(records, folder / "prefix", folder / "packages", show_progress=False)
    except Exception as error:  # Rattler's errors have no common base.
        print(error, file=sys.stderr, flush=True)
        return NO_BUILD if isinstance(error, SolverError) else 1
    return 0


if __name__ == "__main__":
    os._exit(asyncio.run(_installer(sys.argv[1], Path(sys.argv[2]))))

"""The code of an earlier release, for tests that run it in another process.

    with released("0.1.0") as env:
        subprocess.run([sys.executable, "-m", "batonpass.cli", "--help"], env=os.environ | env)

The code comes from the repository's history, and runs on this interpreter and its packages. It can
import today's `tests` package. Under pytest, the `old` fixture holds the same variables.
"""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[2]
RELEASES = {"0.1.0": "2931777"}
"""Each released version and its commit."""


@contextmanager
def released(version):
    """Gives the environment variables with which Python imports that release of batonpass."""
    commit, packages = RELEASES[version], ["batonpass", "activities", "worker", "workflows"]
    archive = subprocess.run(["git", "archive", commit, *packages], cwd=ROOT, capture_output=True)
    if archive.returncode:
        raise RuntimeError(
            f"Release {version} is commit {commit}, which git cannot read here. In a shallow "
            f"clone, run `git fetch --unshallow`. Git said: {archive.stderr.decode()}"
        )
    with TemporaryDirectory(prefix=f"batonpass-{version}-") as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        # Without the second, a process started in the checkout would import today's code first.
        yield {"PYTHONPATH": os.pathsep.join([folder, str(ROOT)]), "PYTHONSAFEPATH": "1"}

"""Who is measured, and the environment that each one runs in."""

import hashlib
import subprocess
import sys
import venv
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path


@dataclass(frozen=True)
class Contender:
    title: str
    worker: str
    """The arguments of `python` that start its worker."""
    pins: tuple[str, ...] = ()
    """What a peer needs. The others run in this environment."""
    calls_a_model: bool = True
    settings: tuple[tuple[str, str], ...] = ()
    """Environment variables that its app reads."""

    def python(self) -> Path:
        """Its interpreter. A peer is installed the first time, and again when a version changes."""
        if not self.pins:
            return Path(sys.executable)
        # On our versions of these two, so that neither explains a difference.
        pins = [*self.pins, *(f"{name}=={version(name)}" for name in ("temporalio", "pydantic"))]
        digest = hashlib.sha256(repr([sys.base_prefix, sys.version, pins]).encode()).hexdigest()
        folder = user_cache_path("batonpass") / "benchmarks" / digest[:12]
        python, installed = folder / "bin" / "python", folder / "installed"
        if not installed.exists():
            print(f"Installing {self.title} into {folder}", file=sys.stderr)
            venv.create(folder, clear=True, symlinks=True)
            pip = [sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"]
            subprocess.run([*pip, "install", "--quiet", *pins], stdout=sys.stderr, check=True)
            installed.touch()
        return python


FLOOR = Contender("Floor", "-m benchmarks.apps floor", calls_a_model=False)
TUNED = Contender("Tuned floor", "-m benchmarks.apps.tuned floor", calls_a_model=False)
OURS = Contender("batonpass", "-m batonpass.cli worker benchmarks.apps.ours")
OPENAI = Contender(
    "OpenAI plugin",
    "-m benchmarks.apps openai_plugin",
    ("temporalio-openai-agents==1.1.0", "openai-agents==0.22.3", "openai==3.19.2"),
)
PYDANTIC = Contender(
    "Pydantic AI",
    "-m benchmarks.apps pydantic_workflow",
    ("pydantic-ai-slim[openai,temporal]==2.82.0", "openai==3.76.1"),
)
PEERS = (OPENAI, PYDANTIC)
CONTENDERS = {
    "floor": FLOOR,
    "tuned": TUNED,
    "batonpass": OURS,
    "openai": OPENAI,
    "pydantic": PYDANTIC,
}
CHAT = {"BENCH_FORMAT": "chat"}


def raised(peer: Contender) -> Contender:
    """With room for 1,000 activities at once, where the SDK's default is 100."""
    settings = (*peer.settings, ("BENCH_ACTIVITIES", "1000"))
    return replace(peer, title=f"{peer.title}, limit raised", settings=settings)


def streaming(peer: Contender) -> Contender:
    """Reading each reply as a stream, inside its model activity, and publishing nothing."""
    settings = (*peer.settings, ("BENCH_STREAM", "1"))
    return replace(peer, title=f"{peer.title}, streaming", settings=settings)

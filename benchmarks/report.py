"""Results as Markdown."""

import os
import platform
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import median

import psutil

from benchmarks.contenders import Contender


@dataclass
class Target:
    goal: str
    measured: str
    met: bool


@dataclass
class Section:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: list[str] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    def markdown(self, judged: bool) -> str:
        parts = [f"### {self.title}", table(self.columns, self.rows), *self.notes]
        if self.targets:
            verdicts = ("**missed**", "met") if judged else ("not judged", "not judged")
            rows = [(each.goal, each.measured, verdicts[each.met]) for each in self.targets]
            parts.append(table(["Target", "Measured", "Verdict"], rows))
        return "\n\n".join(parts)


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(values: Iterable[float]) -> str:
    """The median, with the least and the most."""
    ordered = sorted(values)
    ends = f" ({figure(ordered[0])} to {figure(ordered[-1])})" if len(ordered) > 1 else ""
    return figure(median(ordered)) + ends


def size(count: float) -> str:
    return f"{figure(count / 1e6)} MB" if count >= 1e6 else f"{figure(count / 1e3)} kB"


def setting(temporal: Path, contenders: Iterable[Contender]) -> str:
    """The hardware and the versions."""
    memory = psutil.virtual_memory().total / 2**30
    server = subprocess.check_output([temporal, "--version"], text=True).strip()
    rows = [
        ("Hardware", f"{_processor()}, {os.cpu_count()} cores, {memory:.0f} GiB"),
        ("Load average before the start", f"{psutil.getloadavg()[0]:.1f}"),
        ("System", f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"),
        ("Server, in memory", server),
        ("Every worker", f"temporalio {version('temporalio')}, pydantic {version('pydantic')}"),
        ("batonpass", version("batonpass")),
        *((each.title, f"`{' '.join(each.pins)}`") for each in contenders if each.pins),
    ]
    return table(["Setting", "Value"], rows)


def _processor() -> str:
    linux = Path("/proc/cpuinfo")
    lines = linux.read_text().splitlines() if linux.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return next(names, platform.processor())

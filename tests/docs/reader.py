"""Follows a page as a reader would: saves its files, and types its commands into one shell."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.docs.pages import blocks
from tests.waiting import eventually

# Ids, clocks, durations, token counts and ports differ from one reader to the next.
VARIES = re.compile(
    r"[0-9a-f]{12,}|\d{4}-\d\d-\d\d|\d\d:\d\d(:\d\d)?|[\d.]+ ?(ms|s|min|tokens)\b|(?<=0\.1:)\d+"
)
# A reader types more slowly than a run moves, so a test repeats these until the run catches up.
ONLY_LOOKS = re.compile(r"batonpass (show|list|pending)|.* --dry-run|curl (?!.*-X)")
ENDED = re.compile(r"\n\[status (\d+)\]\n")
PATIENCE_SECONDS = 180


def save(block, folder):
    if block.file:
        (folder / block.file).write_text(block.text, encoding="utf-8")
    elif edit := re.match(r"# In (\S+)\n", block.text):
        # The block replaces the statement that its own last statement assigns.
        path, variable = folder / edit[1], re.findall(r"^\w+ = ", block.text, re.M)[-1]
        old = re.search(rf"^{variable}.*?^\)\n", path.read_text(), re.M | re.S)[0]
        path.write_text(path.read_text().replace(old, block.text))


def shows(output, expected):
    """Whether the output has the expected lines, in order. `…` stands for any text."""

    def tidy(line):
        return " ".join(VARIES.sub("#", line).split())

    lines = map(tidy, output.splitlines())
    patterns = (".*".join(map(re.escape, tidy(line).split("…"))) for line in expected)
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


class Reader:
    def __init__(self, folder, env, changes):
        """`changes` maps a text in the page's commands to what is typed in its place."""
        self.changes = changes
        self.screen = folder.with_name(f"{folder.name}.screen")
        with self.screen.open("wb") as screen:
            self.shell = subprocess.Popen(
                ["bash"],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=screen,
                stderr=screen,
                encoding="utf-8",
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()

    async def follow(self, page):
        for block in blocks(page, "python", "console"):
            if block.language == "python":
                printed = await self.type('echo "<$PWD>"')
                save(block, Path(re.search(r"^<(/.*)>$", printed, re.M)[1]))
                continue
            for step in re.split(r"^\$ ", block.text, flags=re.M)[1:]:
                command, *expected = step.splitlines()
                await self.type(command, expected)

    async def type(self, command, expected=()):
        for old, new in self.changes.items():
            # With a line break at its end, a text fits only the end of a command.
            command = f"{command}\n".replace(old, new).removesuffix("\n")
        start = 0

        def output():
            return self.screen.read_bytes()[start:].decode(errors="replace")

        async def enter():
            nonlocal start
            start = self.screen.stat().st_size
            self.shell.stdin.write(f"{{ {command}\n}} </dev/null; printf '\\n[status %d]\\n' $?\n")
            self.shell.stdin.flush()
            status = int((await eventually(lambda: ENDED.search(output()), PATIENCE_SECONDS))[1])
            should_fail = any(line.startswith("Error:") for line in expected)
            assert bool(status) == should_fail, f"$ {command}\n{output()}"
            return shows(output(), expected)

        with suppress(TimeoutError):
            if ONLY_LOOKS.match(command):
                await eventually(enter)
            elif not await enter() and command.endswith("&"):
                await eventually(lambda: shows(output(), expected), 90)
        if not (ENDED.search(output()) and shows(output(), expected)):
            promised = "\n".join(expected)
            pytest.fail(f"$ {command}\n{output()}\nThe page says:\n{promised}", pytrace=False)
        return output()

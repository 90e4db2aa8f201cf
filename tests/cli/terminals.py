"""A command under a real pseudo-terminal."""

import os
import pty
import re
import subprocess
from contextlib import contextmanager, suppress

from tests.processes import BATONPASS
from tests.waiting import eventually

STYLING = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    def __init__(self, process, screen):
        self.process, self.screen, self.raw, self.seen = process, screen, b"", 0

    @property
    def text(self):
        with suppress(OSError):
            while data := os.read(self.screen, 2**16):
                self.raw += data
        return STYLING.sub("", self.raw.decode(errors="ignore")).replace("\r\n", "\n")

    async def shows(self, words):
        """Wait for them to appear, after those that were last waited for."""

        def has_appeared():
            has_ended, at = self.process.poll() is not None, self.text.find(words, self.seen)
            assert at >= 0 or not has_ended, self.text
            return at >= 0 and at + len(words)

        self.seen = await eventually(has_appeared, timeout=90)

    def type(self, keys):
        os.write(self.screen, keys.encode())

    async def ends(self):
        # Reading keeps the command from blocking on a full screen.
        await eventually(lambda: (self.text, self.process.poll())[1] is not None, timeout=90)
        return self.process.returncode


@contextmanager
def terminal(app, *arguments, **env):
    screen, device = pty.openpty()
    os.set_blocking(screen, False)
    process = subprocess.Popen(
        [*BATONPASS, *arguments],
        cwd=app.folder,
        env=app.env | {"TERM": "xterm"} | env,
        stdin=device,
        stdout=device,
        stderr=device,
        start_new_session=True,
    )
    os.close(device)
    try:
        yield Terminal(process, screen)
    finally:
        process.kill()
        process.wait()
        os.close(screen)

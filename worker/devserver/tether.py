"""Child processes that cannot outlive their owner."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

# Its input is a pipe from the owner, which closes however the owner ends, even by SIGKILL.
_WATCHDOG = "import os, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), 9)"


@contextmanager
def tethered(
    command: list[str], errors: IO[str], **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """A process that ends with this block or this program, and not before."""
    with ExitStack() as stack:

        def spawn(arguments: list[str], group: int) -> subprocess.Popen[bytes]:
            # Outside our process group, a Ctrl-C cannot end it while a worker is still draining.
            process = subprocess.Popen(
                arguments,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                process_group=group,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                **options,
            )
            stack.enter_context(process)
            # All that a server has acknowledged is committed, and a polite stop takes seconds.
            stack.callback(process.kill)
            return process

        child = spawn(command, group=0)
        # While the watchdog is in the child's group, no other process can get the child's id.
        spawn([sys.executable, "-IS", "-c", _WATCHDOG, str(child.pid)], group=child.pid)
        yield child

"""What a command says once it has set a run going."""

import shlex
from typing import Any

from batonpass.cli.stuck import warn_if_no_worker
from batonpass.cli.terminal import console, harmless, print_json
from batonpass.client.run import Run


async def print_started(run: Run[Any], verb: str, as_json: bool) -> None:
    if as_json:
        print_json({"id": run.id})
    else:
        follow = shlex.join(["batonpass", "show", run.id])
        console.print(harmless(f"{verb} {run.id}. See it with `{follow}`."))
    await warn_if_no_worker(run)

"""What a command says once it has set a run going."""

import shlex
from typing import Any

from batonpass.cli.terminal import console, errors, harmless, print_json
from batonpass.client.lookup import describe
from batonpass.client.run import Run


async def print_started(run: Run[Any], verb: str, as_json: bool) -> None:
    if as_json:
        print_json({"id": run.id})
    else:
        follow = shlex.join(["batonpass", "show", run.id])
        console.print(harmless(f"{verb} {run.id}. See it with `{follow}`."))
    if not await run.client.has_worker((await describe(run.handle)).task_queue):
        errors.print("It waits for a worker. Start one with `batonpass worker APP`.")

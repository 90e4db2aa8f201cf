"""`batonpass reject`."""

from typing import Any

import click

from batonpass.cli.answering import always_option, answer_options, choose_request, report
from batonpass.cli.terminal import asynchronous


@click.command()
@click.argument("run")
@click.argument("request", required=False)
@always_option
@answer_options
@asynchronous
async def reject(run: str, request: str | None, as_json: bool, **options: Any) -> None:
    """Reject a request of RUN. REQUEST can be left out if RUN has just one."""
    waiting, id, asked = await choose_request(run, request)
    await report(waiting, await waiting.reject(id, **options), asked, "Rejected", as_json)

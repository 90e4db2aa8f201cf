"""`batonpass approve`."""

import shlex
from typing import Any

import click

from batonpass.cli.answering import always_option, answer_options, choose_request, report
from batonpass.cli.options import json_value
from batonpass.cli.render.requests import wants_data
from batonpass.cli.terminal import asynchronous
from batonpass.types.artifacts import as_text
from batonpass.types.errors import Refused


@click.command()
@click.argument("run")
@click.argument("request", required=False)
@click.option(
    "--arguments",
    callback=json_value,
    metavar="JSON",
    help="Replace the arguments that this object names.",
)
@always_option
@answer_options
@asynchronous
async def approve(
    run: str, request: str | None, arguments: Any, as_json: bool, **options: Any
) -> None:
    """Approve a request of RUN. REQUEST can be left out if RUN has just one."""
    if not isinstance(arguments, dict | None):
        raise click.UsageError('--arguments must be a JSON object, such as {"amount": 5}.')
    waiting, id, asked = await choose_request(run, request)
    if asked and wants_data(asked):
        command = shlex.join(["batonpass", "answer", run, id])
        what = " or ".join(shlex.quote(as_text(choice)) for choice in asked.choices) or "it"
        raise Refused(f"This request needs an answer, not a yes. Give {what} to `{command}`.")
    receipt = await waiting.approve(id, arguments=arguments, **options)
    await report(waiting, receipt, asked, "Approved", as_json)

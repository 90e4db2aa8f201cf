"""`batonpass run`."""

import asyncio
import logging
import shlex
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

import click

from batonpass.activities.telemetry import logs
from batonpass.cli.app import load
from batonpass.cli.asking import ask, has_terminal
from batonpass.cli.following import follow
from batonpass.cli.inputs import read_text
from batonpass.cli.options import budget_of, budget_options, file_option, json_value, model_option
from batonpass.cli.render.requests import print_request, wants_data
from batonpass.cli.stuck import warn_if_no_worker
from batonpass.cli.terminal import (
    asynchronous,
    console,
    errors,
    harmless,
    json_option,
    print_json,
)
from batonpass.client.client import Client
from batonpass.client.core import ids
from batonpass.client.core.requests import deliver_answer
from batonpass.client.run import Run
from batonpass.tree import Step, Tree
from batonpass.types.artifacts import as_text
from batonpass.types.errors import BatonpassError, ConfigError, Refused
from batonpass.types.events import TurnEnded
from batonpass.types.requests import Request
from batonpass.worker.plugin import Plugin
from batonpass.worker.script import own_queue, own_worker

INTERRUPTED = 130


@click.command()
@click.argument("agent")
@click.argument("input")
@file_option
@click.option("--app", callback=load, metavar="APP", help="Bring a worker for APP, and a server.")
@click.option("--detach", "-d", is_flag=True, help="Print the run's id, and leave it running.")
@click.option("--id", help="If a run has this id, that one is followed instead.")
@click.option("--task-queue", help="By default BATONPASS_TASK_QUEUE; with --app, one of its own.")
@click.option("--conversation", metavar="ID", help="Continue this conversation.")
@click.option("--user", help="Whose long-term memory to use.")
@click.option("--label", help="For finding the run and its requests.")
@click.option("--priority", type=click.IntRange(1, 5), help="1 goes first when workers are busy.")
@click.option("--metadata", callback=json_value, default="{}", metavar="JSON", help="For tools.")
@click.option("--stream", is_flag=True, help="Print each reply while the model writes it.")
@model_option
@budget_options
@json_option
@asynchronous
async def run(
    agent: str,
    input: str,
    app: Plugin | None,
    detach: bool,
    id: str | None,
    task_queue: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Start AGENT on INPUT, which is read from standard input if it is -, and follow the run.

    Steps go to standard error and the answer to standard output. Requests are put to you.
    """
    if app and detach:
        raise click.UsageError("The worker of --app ends with this command, so it cannot --detach.")
    id = ids.checked_or_new(id)
    same_names = "files", "user", "label", "priority", "metadata", "stream"
    fields = {name: options.pop(name) for name in same_names}
    fields |= {"conversation_id": options.pop("conversation"), "id": id}
    fields |= {"model_override": options.pop("model"), "budget": budget_of(options)}
    text = read_text(input)
    async with AsyncExitStack() as stack:
        if app:
            _check(app, agent, fields["model_override"])
            logs.to_stderr()
            # Its warning about each failed attempt repeats what the steps say.
            logging.getLogger("temporalio.activity").setLevel(logging.ERROR)
            client = await stack.enter_async_context(own_worker(app, task_queue or own_queue(id)))
        else:
            client = await Client.connect(task_queue=task_queue)
        started = await client.start(agent, text, **fields)
        if detach:
            return await _detach(started, as_json)
        await _attend(started, as_json, has_own_worker=app is not None)


def _check(app: Plugin, agent: str, model: str | None) -> None:
    app.model_override = model or app.model_override
    if agent not in (agents := app._check().agents):
        raise ConfigError(f"The app has no agent {agent!r}. Its agents are: {', '.join(agents)}.")


async def _detach(run: Run[Any], as_json: bool) -> None:
    print_json({"id": run.id}) if as_json else console.print(harmless(run.id))
    await warn_if_no_worker(run)


async def _attend(run: Run[Any], as_json: bool, has_own_worker: bool) -> None:
    errors.print(harmless(f"Run {run.id}"), style="dim")
    id = shlex.quote(run.id)
    try:
        tree = await follow(run, errors, partial(_answer, run))
    except asyncio.CancelledError:
        again = f"To go on, repeat this command with `--id {id}`"
        how = again if has_own_worker else f"See `batonpass show {id}`"
        errors.print(harmless(f"\nThe run is not cancelled. {how}."))
        raise click.exceptions.Exit(INTERRUPTED) from None
    result = await run.result()
    if as_json:
        print_json(result)
    elif result.output is not None and not _is_on_screen(result.output, tree):
        console.out(harmless(as_text(result.output)))
    if result.status == "incomplete":
        raise BatonpassError(f"The run is incomplete: {result.reason}")


def _is_on_screen(output: Any, tree: Tree) -> bool:
    """Whether the answer has just been streamed to the terminal that it would be printed on."""
    ends = (step.last for step in reversed(tree.top[0].steps) if isinstance(step, Step))
    turn = next((end for end in ends if isinstance(end, TurnEnded)), None)
    was_streamed = turn is not None and turn.streamed and turn.text == output
    return was_streamed and console.is_terminal and errors.is_terminal


async def _answer(
    run: Run[Any], request: Request, has_ended: Callable[[], Awaitable[None]]
) -> None:
    print_request(request, errors)
    with suppress(EOFError):
        # An answer at this prompt is not signed, so it would not count with approvers.
        while has_terminal() and not request.quorum:
            if not (answer := await ask(request, has_ended)):
                return
            answer.key = uuid.uuid4().hex
            try:
                await deliver_answer(run.client, request.root_id, answer)
                return
            except Refused as refusal:
                errors.print(harmless(f"That did not count: {refusal}"), style="red")
    verb = "answer" if wants_data(request) else "approve"
    command = shlex.join(["batonpass", verb, request.root_id, request.id])
    command += " --person ID --group GROUP" if request.quorum else ""
    errors.print(harmless(f"Waiting. From another terminal, use `{command}`, or `reject`."))

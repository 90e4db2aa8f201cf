"""`batonpass pending`."""

import click

from batonpass.cli.options import Choice, person_options
from batonpass.cli.paging import paging_options, print_next_page
from batonpass.cli.render.requests import print_request
from batonpass.cli.terminal import asynchronous, console, json_option, print_json
from batonpass.client.client import Client
from batonpass.types.approvers import Person
from batonpass.types.listing import Page
from batonpass.types.requests import RequestKind


@click.command()
@click.argument("run", required=False)
@click.option("--agent", help="Only those that this agent asks.")
@click.option("--kind", type=Choice(RequestKind), help="Only this kind.")
@click.option("--label", help="Only those of runs that were started with this label.")
@person_options("Only those that this person may answer, and has not answered yet.")
@paging_options
@json_option
@asynchronous
async def pending(
    run: str | None,
    agent: str | None,
    kind: RequestKind | None,
    label: str | None,
    person: Person | None,
    limit: int,
    page: str | None,
    as_json: bool,
) -> None:
    """List the open requests of all runs, or of RUN and the agents under it."""
    if run is not None and (label is not None or page is not None):
        raise click.UsageError("--label and --page choose among runs, so they do not go with RUN.")
    client = await Client.connect()
    if run is None:
        found = await client.pending(
            agent=agent, kind=kind, label=label, person=person, limit=limit, page=page
        )
    else:
        found = Page(
            each
            for each in await client.get(run).pending(person=person)
            if each.matches(agent, kind)
        )
    if as_json:
        return print_json({"requests": found, "next_page": found.next_page})
    for number, request in enumerate(found):
        if number:
            console.print()
        print_request(request)
    if not found:
        console.print("No open requests.")
    print_next_page(found)

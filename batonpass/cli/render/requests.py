"""Showing a request. A model wrote much of it, so none of it may pass for a line of ours."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json
from rich.console import Console

from batonpass.cli.terminal import console, harmless
from batonpass.types.approvers import Vote
from batonpass.types.requests import Request

LABEL_WIDTH = 11


def wants_data(request: Request) -> bool:
    return bool(request.choices) or request.kind in ("question", "input")


def print_request(request: Request, console: Console = console) -> None:
    """Print it whole, however long, because nobody should approve what they could not read."""
    console.print(_line(f"{request.kind} {request.id} in {request.root_id}"), style="bold yellow")
    for label, lines in _fields(request):
        for number, line in enumerate(lines):
            console.print(f"  {'' if number else label:<{LABEL_WIDTH}}│ {_line(line)}")


def _fields(request: Request) -> Iterator[tuple[str, list[str]]]:
    yield "prompt", request.prompt.split("\n")
    yield "from", [" > ".join(request.path)]
    yield "tool", [request.tool]
    yield "arguments", [f"{name} = {_json(value)}" for name, value in request.arguments.items()]
    if request.data is not None:
        yield "data", [_json(request.data)]
    if request.url:
        yield "url", [request.url]
    yield "choices", [_json(choice) for choice in request.choices]
    if request.answer_schema not in (None, {"type": "string"}):
        yield "answer", [_json(request.answer_schema)]
    if quorum := request.quorum:
        yield "said yes", [_vote(vote) for vote in quorum.votes if vote.ok]
        yield "needs", [quorum.needed] if quorum.needed else []
    if request.expires_at:
        yield "expires", [f"{request.expires_at.astimezone():%Y-%m-%d %H:%M:%S %Z}"]


def _vote(vote: Vote) -> str:
    return vote.person.id + ("" if vote.data is None else f": {_json(vote.data)}")


def _json(value: Any) -> str:
    return to_json(value).decode()


def _line(text: str) -> str:
    return harmless(text).replace("\n", "\\n")

"""Putting a request to the person at the terminal."""

import asyncio
import os
import sys
import termios
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from batonpass.cli.inputs import parse_json
from batonpass.cli.render.requests import wants_data
from batonpass.cli.terminal import errors, harmless, os_user
from batonpass.types.requests import Answer, Request

REJECT = "/reject"
LINE_BYTES = 2**16


def has_terminal() -> bool:
    """Whether a person can be asked. A job in the background would be stopped for reading."""
    with suppress(OSError):
        if os.tcgetpgrp(0) != os.getpgrp():
            return False
    return os.isatty(0) and errors.file.isatty()


async def read_line(prompt: str) -> str:
    """Like `input`, but it can be cancelled. Raises `EOFError` at Ctrl-D."""
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    # What was typed before the prompt appeared is no answer to it.
    termios.tcflush(0, termios.TCIFLUSH)
    errors.print(prompt, style="bold", end=" ")
    loop.add_reader(0, typed.set)
    try:
        await typed.wait()
    except asyncio.CancelledError:
        errors.print()
        raise
    finally:
        loop.remove_reader(0)
    if not (data := os.read(0, LINE_BYTES)):
        errors.print()
        raise EOFError
    return data.decode(sys.stdin.encoding, errors="replace").strip()


async def ask(request: Request, has_ended: Callable[[], Awaitable[None]]) -> Answer | None:
    """The person's answer, or None if the request ends elsewhere. Raises `EOFError` at Ctrl-D."""
    asking = asyncio.create_task(
        (_ask_for_data if wants_data(request) else _ask_yes_or_no)(request)
    )
    ending = asyncio.ensure_future(has_ended())
    try:
        await asyncio.wait([asking, ending], return_when=asyncio.FIRST_COMPLETED)
    finally:
        ending.cancel()
        asking.cancel()
    await asyncio.wait([asking])
    return None if asking.cancelled() else Answer(id=request.id, by=os_user(), **asking.result())


async def _ask_yes_or_no(request: Request) -> dict[str, Any]:
    question = {"error": "Try again?", "authorization": "Done?"}.get(request.kind, "Approve?")
    words = ["yes", "no", *(["always"] if request.allow_always else [])]
    options = ", ".join(f"[{word[0]}]{word[1:]}" for word in words)
    while True:
        typed = (await read_line(f"{question} {options}:")).lower()
        word = next((word for word in words if typed in (word, word[0])), None)
        if word == "no":
            return {"ok": False, "reason": await read_line("Why? Enter to skip:") or None}
        if word:
            return {"ok": True, "always": word == "always"}


async def _ask_for_data(request: Request) -> dict[str, Any]:
    is_text = (request.answer_schema or {}).get("type", "string") == "string"
    what = "One of the choices" if request.choices else "Answer" if is_text else "Answer in JSON"
    while True:
        if not (typed := await read_line(f"{what}, or {REJECT}:")):
            continue
        if typed.partition(" ")[0] == REJECT:
            return {"ok": False, "reason": typed.partition(" ")[2] or None}
        try:
            return {"ok": True, "data": typed if is_text else parse_json(typed)}
        except ValueError as error:
            if not typed.startswith(("{", "[")):
                return {"ok": True, "data": typed}  # The run says if plain text does not fit.
            errors.print(harmless(f"That did not count: {error}"), style="red")

"""Showing a model the files in its messages, and a note in place of each that it cannot take.

A transcript holds only references. The bytes are read from the store for one model call, and let
go after it, so a worker's memory for files is bounded by the calls that it has under way.
"""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace

from batonpass.agents.file_limits import FileLimits
from batonpass.agents.model import Model, ModelReply, ModelRequest
from batonpass.store import Store
from batonpass.store.files import FileMissing, load_file
from batonpass.types.errors import ModelError
from batonpass.types.files import MAX_FILE_BYTES, MAX_FILES, MAX_TEXT_CHARS, Attachment
from batonpass.types.messages import Message

logger = logging.getLogger("batonpass")

MAX_SUSPECTS = 5
"""After a refusal, up to this many files are left out one by one, and then all together."""

REFUSED = "the model's provider refused it. It may be damaged, too long, or of the wrong type"
CROWDED_OUT = "newer files have taken all the room that this model has for files"
MISSING = "it is no longer in the store"

_NOT_ABOUT_THE_REQUEST = re.compile(r"HTTP (401|402|403|408|409|429)\b")
_ABOUT_FILES = re.compile(r"\b(images?|pdfs?|multimodal|vision)\b", re.IGNORECASE)


class FileMemory:
    """Keeps the bytes of files that a worker's model calls hold at once within a bound."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.in_use = max_bytes, 0
        self._queue = asyncio.Lock()
        self._freed = asyncio.Event()

    @asynccontextmanager
    async def holding(self, size: int) -> AsyncIterator[None]:
        """Calls take turns in order, and one that is over the bound by itself runs alone."""
        async with self._queue:
            while self.in_use and self.in_use + size > self.max_bytes:
                self._freed.clear()
                await self._freed.wait()
            self.in_use += size
        try:
            yield
        finally:
            self.in_use -= size
            self._freed.set()


@dataclass(frozen=True)
class _Placed:
    """A file in one message. The same file can be in several."""

    at: int
    file: Attachment
    obstacle: str | None


@dataclass
class _Room:
    """What is left of a request's limits."""

    size: int
    count: int

    def takes(self, file: Attachment) -> bool:
        """Whether the file fits. If so, it is counted."""
        if fits := file.size <= self.size and self.count > 0:
            self.size, self.count = self.size - file.size, self.count - 1
        return fits


@dataclass
class ShownFiles:
    """The files of one attempt at a turn."""

    store: Store
    memory: FileMemory
    refused: dict[str, str] = field(default_factory=dict)
    """The names, by id, of the files that had to be left out. The transcript records them."""
    _sent: list[Attachment] = field(default_factory=list)

    async def complete(
        self,
        model: Model,
        request: ModelRequest,
        call: Callable[[ModelRequest], Awaitable[ModelReply]],
    ) -> ModelReply:
        """Make the call with the request's files. If one is refused, make it without that one."""
        if not any(each.role != "assistant" and each.files for each in request.messages):
            return await call(request)
        placed = self._place(model, request.messages, self.refused)
        wanted = {each.file.id: each.file for each in placed if not each.obstacle}
        async with self.memory.holding(sum(file.size for file in wanted.values())):
            contents = await self._load(wanted)
            shown = [each for each in placed if not each.obstacle and each.file.id in contents]
            self._sent = [each.file for each in shown]
            shown = [each for each in shown if not each.file.is_text]
            try:
                return await call(_showing(request, placed, contents))
            except ModelError as error:
                if not (shown and _may_be_about_a_file(error)):
                    raise
                refusal = error
            for suspects in _suspects(shown, request.messages, model.name):
                without = [
                    replace(each, obstacle=REFUSED) if each.file.id in suspects else each
                    for each in placed
                ]
                try:
                    reply = await call(_showing(request, without, contents))
                except ModelError as error:
                    if not _may_be_about_a_file(error):
                        raise
                else:
                    names = list(suspects.values())
                    logger.warning("The model goes on without the files %r. %s", names, refusal)
                    self.refused |= suspects
                    return reply
            raise refusal

    def drop_largest(self) -> bool:
        """Leave out the largest file, to shorten the context. False if no file was sent."""
        if not self._sent:
            return False
        largest = max(self._sent, key=lambda file: file.size)
        self.refused[largest.id], self._sent = largest.name, []
        return True

    @staticmethod
    def _place(
        model: Model, messages: Sequence[Message], refused: Mapping[str, str]
    ) -> list[_Placed]:
        """Each file, and why it is not shown. They are in order, but the newest get room first."""
        limits: FileLimits = getattr(model, "file_limits", FileLimits())
        placed, refused_since = [], set(refused)
        for_media = _Room(limits.max_total_bytes, limits.max_files)
        # Only the start of a text file is sent, so its room bounds just what the worker reads.
        for_text = _Room(MAX_FILE_BYTES, MAX_FILES)
        for at in reversed(range(len(messages))):
            message = messages[at]
            if message.role == "assistant":
                refused_since.update(message.refused_files if message.model == model.name else ())
                continue
            for file in reversed(message.files):
                obstacle = REFUSED if file.id in refused_since else limits.obstacle(file)
                if not (obstacle or (for_text if file.is_text else for_media).takes(file)):
                    obstacle = CROWDED_OUT
                placed.append(_Placed(at, file, obstacle))
        return placed[::-1]

    async def _load(self, files: Mapping[str, Attachment]) -> dict[str, bytes]:
        contents = {}
        for id, file in files.items():
            try:
                contents[id] = await load_file(self.store, file)
            except FileMissing as error:
                logger.warning("%s", error)
        return contents


def _may_be_about_a_file(error: ModelError) -> bool:
    """Some servers answer 500, and not 400, when their model cannot see."""
    if error.context_overflow or error.rate_limited or _NOT_ABOUT_THE_REQUEST.search(str(error)):
        return False
    said = str(error).partition("HTTP 500")[2]
    return not error.retryable or bool(_ABOUT_FILES.search(said))


def _suspects(
    shown: Sequence[_Placed], messages: Sequence[Message], model: str
) -> list[dict[str, str]]:
    """The sets of files to try leaving out, in order. Providers do not say which they refuse."""
    replies = (at for at, m in enumerate(messages) if m.role == "assistant" and m.model == model)
    last_reply = max(replies, default=-1)
    every = {each.file.id: each.file.name for each in shown}
    new = {each.file.id: each.file.name for each in shown if each.at > last_reply}
    singles = [{id: name} for id, name in (new or every).items()][-MAX_SUSPECTS:]
    sets = [*singles, new, every]
    return [each for number, each in enumerate(sets) if each and each not in sets[:number]]


def _showing(
    request: ModelRequest, placed: Sequence[_Placed], contents: Mapping[str, bytes]
) -> ModelRequest:
    """The request with each file named in its message's text, and only those that are shown."""
    messages = list(request.messages)
    by_message: dict[int, list[_Placed]] = {}
    for each in placed:
        if not each.obstacle and each.file.id not in contents:
            each = replace(each, obstacle=MISSING)
        by_message.setdefault(each.at, []).append(each)
    for at, files in by_message.items():
        notes = (note for each in files for note in _notes(each, contents))
        text = "\n\n".join(filter(None, [messages[at].text, *notes]))
        shown = [each.file for each in files if not (each.obstacle or each.file.is_text)]
        messages[at] = messages[at].model_copy(update={"text": text, "files": shown})
    return replace(request, messages=messages, _files=contents)


def _notes(placed: _Placed, contents: Mapping[str, bytes]) -> Iterator[str]:
    file, obstacle, text = placed.file, placed.obstacle, ""
    if file.is_text and not obstacle:
        try:
            text = file.decode(contents[file.id])
        except ValueError as error:
            obstacle = str(error)
    yield f"[File {file.label} is not shown: {obstacle}.]" if obstacle else f"[File {file.label}]"
    yield text[:MAX_TEXT_CHARS]
    if len(text) > MAX_TEXT_CHARS:
        yield f"[Cut after {MAX_TEXT_CHARS:,} of {len(text):,} characters.]"

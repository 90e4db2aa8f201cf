"""A run's steps: reading them, finding a request among them, and keeping a page up with them."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import aclosing
from typing import Any

from batonpass import Run
from batonpass.tree import Branch, Step, Tree
from batonpass.types import Attachment, Decision, Request, events
from batonpass.web.pages.rendering import templates
from batonpass.web.streams import Messages

FRAME_SECONDS = 0.15
"""What happens within this time reaches a page as one change."""


async def so_far(run: Run[Any]) -> tuple[Tree, str | None]:
    """The tree, and the id of its last event."""
    tree, last = Tree(), None
    async for event in run.events(follow=False):
        tree.add(event)
        last = event.id
    if not tree.top:
        # A long-lived agent that has been idle for longer than its earlier histories are kept.
        at = (await run.handle.describe()).start_time
        tree.add(events.Started(at=at, run_id=run.id, agent="", resumed=True, long_lived=True))
    return tree, last


def _steps(tree: Tree) -> Iterator[Step]:
    return (each for branch in tree.walk() for each in branch.steps if isinstance(each, Step))


def find_request(tree: Tree, id: str) -> tuple[Request | None, Decision | None]:
    """As it was last asked, since a retry asks again under the same id."""
    found: tuple[Request | None, Decision | None] = None, None
    for step in _steps(tree):
        if isinstance(step.last, events.Decided) and step.last.decision.request.id == id:
            found = step.last.decision.request, step.last.decision
        elif isinstance(step.first, events.RequestOpened) and step.first.request.id == id:
            found = step.first.request, None
    return found


def ignored_answers(tree: Tree, id: str) -> list[events.SignalIgnored]:
    firsts = (step.first for step in _steps(tree))
    return [e for e in firsts if isinstance(e, events.SignalIgnored) and e.request_id == id]


def files_behind(tree: Tree, request: Request) -> list[tuple[str, Attachment]]:
    """The files that the asking agent and those above it have seen, each with its holder's id."""
    files: dict[str, tuple[str, Attachment]] = {}
    for event in (step.last for step in _steps(tree)):
        if event and event.position == request.position[: len(event.position)]:
            for file in getattr(event, "files", ()):
                files.setdefault(file.id, (event.run_id, file))
    return list(files.values())


class Patches:
    """Renders only what has changed, so that a long run costs no more to watch than a short one.

    A patch replaces the element with its `id`, or else is added to its `parent`.
    """

    def __init__(self, tree: Tree, page: dict[str, Any], last: int | None) -> None:
        self._tree, self._page, self._last = tree, page, last
        self._macros: Any = templates.get_template("story.html").module
        self._sent: dict[str, object] = {}

    def first(self) -> list[dict[str, str]]:
        self._sent = {id: state for id, _, state, _ in self._rows()}
        return [
            *self._regions(),
            {"id": "story", "html": self._macros.story(self._tree, self._last)},
        ]

    def next(self) -> list[dict[str, str]]:
        patches = []
        for id, parent, state, item in self._rows():
            if self._sent.get(id) != state:
                self._sent[id] = state
                patches.append({"id": id, "parent": parent, "html": self._row(id, item)})
        return [*patches, *self._regions()]

    def _row(self, id: str, item: Step | Branch) -> str:
        if isinstance(item, Step):
            return str(self._macros.step(item, id))
        if id.endswith("-head"):
            return str(self._macros.head(item, id.removesuffix("-head")))
        return str(self._macros.branch(item, id, 0))

    def _regions(self) -> list[dict[str, str]]:
        root = self._tree.top[0]
        state = root.status, root.usage, root.agent, [r.id for r in open_requests(self._tree)]
        if self._sent.get("status") == state:
            return []
        self._sent["status"] = state
        requests = open_requests(self._tree)
        return [{"id": "status", "html": self._macros.status(root, requests, self._page)}]

    def _rows(self) -> Iterator[tuple[str, str, object, Step | Branch]]:
        """Each row's id, its parent's, and a value that changes whenever its HTML would."""

        def below(branch: Branch, parent: str) -> Iterator[tuple[str, str, object, Step | Branch]]:
            for number, each in enumerate(branch.steps):
                row = f"{parent}-{number}"
                if isinstance(each, Step):
                    yield row, parent, (each.first, each.last, each.draft, each.deferred), each
                else:
                    yield row, parent, True, each
                    yield f"{row}-head", row, (each.agent, each.status, each.usage), each
                    yield from below(each, row)

        return below(self._tree.top[0], "step")


def open_requests(tree: Tree) -> list[Request]:
    firsts = (step.first for step in _steps(tree) if step.last is None)
    return [each.request for each in firsts if isinstance(each, events.RequestOpened)]


async def live(run: Run[Any], page: dict[str, Any], last: int | None) -> Messages:
    """The whole story, then its changes, and `end` once the run has ended."""
    tree, after = await so_far(run)
    patches, changed = Patches(tree, page, last), asyncio.Event()

    async def follow() -> None:
        async with aclosing(run.events(after)) as stream:
            async for event in stream:
                tree.add(event)
                changed.set()

    yield {"data": json.dumps(patches.first())}
    following = asyncio.create_task(follow())
    following.add_done_callback(lambda _: changed.set())
    try:
        while True:
            await changed.wait()
            changed.clear()
            has_ended = following.done()
            if news := patches.next():
                yield {"data": json.dumps(news)}
            if has_ended:
                following.result()
                yield {"event": "end", "data": "end"}
                return
            await asyncio.sleep(FRAME_SECONDS)
    finally:
        following.cancel()

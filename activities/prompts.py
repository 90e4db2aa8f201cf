"""Records which instructions and tools each turn was given."""

import time

from batonpass.agents.model import ModelRequest, ToolSpec
from batonpass.store import Store
from batonpass.types.prompts import Prompt

REMEMBERED = 1_000
RENEW_SECONDS = 600
"""A prompt is put again after this long, since `prune` may have deleted it with its last run."""


def prompt_of(request: ModelRequest, offered: list[ToolSpec], whole: list[ToolSpec]) -> Prompt:
    """The instructions and tools of a request, as they are recorded.

    Our own tools gain a parameter once a run has an artifact, which is no change to the agent.
    So each tool in `offered` is recorded in its `whole` form, unless a hook has replaced it.
    """
    wholes = {id(spec): its_whole for spec, its_whole in zip(offered, whole, strict=True)}
    # Not validated: a tool's schema may be nested more deeply than a payload may be.
    return Prompt.model_construct(
        instructions=request.instructions,
        tools=[vars(wholes.get(id(spec), spec)) for spec in request.tools],
        output_schema=request.output_schema,
    )


class KeptPrompts:
    """Each prompt is a blob, so it is kept once, encrypted, and pruned like any other."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._put: dict[str, tuple[str, float]] = {}
        """By digest: the blob's key, and when this worker last put it."""

    async def keep(self, prompt: Prompt) -> str:
        """The key under which the store has this prompt."""
        digest, now = prompt.digest, time.time()
        key, put_at = self._put.get(digest, ("", 0))
        if now - put_at > RENEW_SECONDS:
            key = await self._store.blobs.put(prompt.encode())
            if len(self._put) >= REMEMBERED:
                self._put.clear()
            self._put[digest] = key, now
        return key

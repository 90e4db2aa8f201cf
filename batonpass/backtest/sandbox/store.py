"""A temporary store for trials. It can read the real store's blobs and memories, but not write."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from temporalio import activity

from batonpass.store import Store
from batonpass.store.blobs import Blobs
from batonpass.store.conversations import Conversations
from batonpass.store.memory import Memories
from batonpass.store.records import Memory
from batonpass.types.messages import Entry


class ScratchStore(Store):
    def __init__(self, folder: Path, real: Store) -> None:
        super().__init__(f"sqlite:///{folder / 'store.db'}", real.keys)
        self.earlier: dict[str, list[Entry]] = {}
        """By workflow id, what that agent's conversation held when the original opened it."""
        own = self._database, self._envelope
        self._blobs = _Blobs(*own, real.blobs.has, real.blobs.get)
        self._memory = _Memories(*own, real.memory.recall)
        self._conversations = _Conversations(*own, self.earlier)

    @property
    def blobs(self) -> Blobs:
        return self._blobs

    @property
    def memory(self) -> Memories:
        return self._memory

    @property
    def conversations(self) -> Conversations:
        return self._conversations


@dataclass(frozen=True)
class _Blobs(Blobs):
    _real_has: Callable[[str], Awaitable[bool]]
    _real_get: Callable[[str], Awaitable[bytes]]

    async def has(self, key: str) -> bool:
        return await super().has(key) or await self._real_has(key)

    async def get(self, key: str) -> bytes:
        return await (super().get(key) if await super().has(key) else self._real_get(key))


@dataclass(frozen=True)
class _Memories(Memories):
    _real_recall: Callable[[str, str | None, str, int], Awaitable[list[Memory]]]

    async def recall(
        self, agent: str, user: str | None, query: str, limit: int = 10
    ) -> list[Memory]:
        return await self._real_recall(agent, user, query, limit)


@dataclass(frozen=True)
class _Conversations(Conversations):
    _earlier: dict[str, list[Entry]]

    async def read(self, conversation: str, count: int) -> list[bytes]:
        entries = self._earlier.get(activity.info().workflow_id or "", [])
        return [entry.encode() for entry in entries[:count]]

"""The `Store` class. Most runs never open it, so SQLAlchemy is imported on first use."""

from __future__ import annotations

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from batonpass.store.database import Database
from batonpass.store.envelope import Envelope
from batonpass.store.keys import Keys
from batonpass.store.outages import (
    SLOW_SECONDS,
    StoreRefused,
    StoreUnavailable,
    current_waiting,
    no_answer,
    waiting_for_store,
)
from batonpass.store.settings import setting, unquoted
from batonpass.types.errors import ConfigError

if TYPE_CHECKING:
    from batonpass.store.audit import AuditTrail
    from batonpass.store.blobs import Blobs
    from batonpass.store.conversations import Conversations
    from batonpass.store.drafts import Drafts
    from batonpass.store.memory import Memories


class Store:
    """Large payloads, conversations, long-term memory and the audit trail, in SQLite or PostgreSQL.

    `url` defaults to BATONPASS_STORE, else to a file in the user's data folder, and `keys` to
    BATONPASS_ENCRYPTION_KEYS. One store may be used from any thread or event loop.
    """

    def __init__(self, url: str | None = None, keys: Keys | None = None) -> None:
        url = unquoted(url or "") or setting("BATONPASS_STORE") or None
        self.is_default = url is None
        self.keys = keys or Keys.from_env()
        self._database = Database(url)
        self._envelope = Envelope(self.keys)

    @property
    def blobs(self) -> Blobs:
        from batonpass.store.blobs import Blobs

        return Blobs(self._database, self._envelope)

    @property
    def conversations(self) -> Conversations:
        """The conversations. `await store.conversations.delete(id)` deletes one."""
        from batonpass.store.conversations import Conversations

        return Conversations(self._database, self._envelope)

    @property
    def memory(self) -> Memories:
        """Long-term memory, with `remember`, `recall` and `forget` for an agent and a user."""
        from batonpass.store.memory import Memories

        return Memories(self._database, self._envelope)

    @property
    def _drafts(self) -> Drafts:
        from batonpass.store.drafts import Drafts

        return Drafts(self._database, self._envelope)

    @property
    def audit(self) -> AuditTrail:
        """The audit trail. Search it with `Client.audit`."""
        from batonpass.store.audit import AuditTrail

        return AuditTrail(self._database, self._envelope)

    async def check(self) -> None:
        """Open the database and bring its schema up to date, or raise ConfigError."""
        opened = partial(self._database.read, lambda db: db.exec_driver_sql("SELECT 1").scalar())
        try:
            try:
                with waiting_for_store(None):
                    await opened()
            except StoreUnavailable as error:
                # A worker that starts during an outage waits, but no wait mends a wrong password.
                if isinstance(error, StoreRefused) or not current_waiting.get():
                    raise
                await opened()
        except StoreUnavailable as error:
            raise ConfigError(str(error)) from None

    async def outage(self) -> str | None:
        """Why the store cannot be written just now, or None if it can. It takes a few seconds."""
        try:
            with waiting_for_store(None):
                await asyncio.wait_for(self._probe(), SLOW_SECONDS)
        except StoreUnavailable as error:
            return str(error)
        except TimeoutError:
            return no_answer(self._database.name)
        return None

    async def _probe(self) -> None:
        from batonpass.store.probe import probe

        await probe(self._database)

    async def reencrypt(self) -> int:
        """Rewrite under the first key every row that is not, and return how many there were."""
        from batonpass.store.rotation import reencrypt

        return await reencrypt(self._database, self._envelope)

    async def close(self) -> None:
        """Let go of connections and threads. The next operation opens them again."""
        await self._database.close()

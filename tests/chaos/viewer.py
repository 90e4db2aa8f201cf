"""Someone who watches a streamed run, and whose connection often drops."""

import asyncio
from collections import defaultdict
from contextlib import aclosing, suppress

from temporalio.service import RPCError

from batonpass import BatonpassError

DROP_RATE = 0.1


class Viewer:
    def __init__(self, run, ledger, rng):
        self.run, self.ledger, self.rng = run, ledger, rng
        self._after, self._texts = None, defaultdict(str)

    async def watch(self, has_ended):
        """Follow the events to the end of the run's last retry."""
        while True:
            is_last_look = has_ended()
            with suppress(RPCError, BatonpassError):
                if not await self._follow():
                    continue
                if is_last_look:
                    return self.ledger.write("watched", self.run.id)
            await asyncio.sleep(1)

    async def _follow(self):
        """False if the connection has dropped."""
        async with aclosing(self.run.events(after=self._after)) as events:
            async for event in events:
                self._after = event.id
                self._show(event)
                if event.type == "text_delta" and self.rng.random() < DROP_RATE:
                    return False
        return True

    def _show(self, event):
        if event.type not in ("text_delta", "text_reset", "turn_ended"):
            return
        turn = f"{event.run_id} turn {event.turn}"
        if event.type == "text_reset":
            self._texts[turn] = ""
            self.ledger.write("text reset", self.run.id)
        elif event.type == "text_delta":
            self._texts[turn] += event.text
            self.ledger.write("text shown", self.run.id, turn=turn, text=self._texts[turn])
        elif event.cut:  # The run was cancelled, and its retry takes this turn from the beginning.
            self._texts[turn] = ""
        elif not event.error:
            shown = self._texts[turn]
            self.ledger.write("reply shown", self.run.id, turn=turn, text=shown, reply=event.text)

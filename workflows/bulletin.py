"""Requests, decisions and ignored signals are written to history, where `Run.events` reads them.

Each bulletin replaces the last in the memo, but history keeps them all.
"""

from temporalio import workflow

from batonpass.types.events import BULLETIN_MEMO, Bulletin
from batonpass.types.payloads import pack
from batonpass.workflows.execution import Execution, wait


class Bulletins:
    """Made with the execution, since signals are handled before its loop begins."""

    def __init__(self, run: Execution) -> None:
        self.run = run
        self._mark()
        if not workflow.info().continued_run_id:
            # A retry tells its open requests again, since they were out of reach in between.
            self.told, self.changes = set[str](), -1

    async def publish(self) -> None:
        state, desk = self.run.state, self.run.desk
        while True:
            await wait(lambda: desk.changes != self.changes or state.ignored is not self.ignored)
            decisions, known = state.desk.decisions[self.decided :], set(map(id, self.ignored))
            told = self.told - {each.request.id for each in decisions}
            news = Bulletin(
                decisions=decisions,
                requests=[each for each in desk.pending() if each.id not in told],
                ignored=[each for each in state.ignored if id(each) not in known],
            )
            self._mark()
            if news.decisions or news.requests or news.ignored:
                workflow.upsert_memo({BULLETIN_MEMO: pack(news)})

    def _mark(self) -> None:
        state, desk = self.run.state, self.run.desk
        self.told = {each.id for each in desk.pending()}
        self.decided, self.changes = len(state.desk.decisions), desk.changes
        self.ignored = state.ignored

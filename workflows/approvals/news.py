"""What has happened to a tree's requests since the root last wrote its memo."""

from itertools import accumulate

from batonpass.types.requests import Request, RequestMemo

# Recorded histories depend on this: changing it needs a `workflow.patched` marker.
EARLIER_BYTES = 16 * 2**10
"""Each memo repeats the requests that still wait, but only if they fit in this size."""


class MemoNews:
    def __init__(self) -> None:
        self.unwritten = RequestMemo()
        self._announced: set[str] = set()
        """The open requests that this execution has written to a memo."""

    def has_any(self) -> bool:
        news = self.unwritten
        return bool(news.requests or news.progress or news.decisions or news.ignored)

    def take_memo(self, pending: list[Request]) -> RequestMemo:
        """A request that has opened and ended since the last memo shows only as a decision."""
        memo, self.unwritten = self.unwritten, RequestMemo()
        for index, decision in enumerate(memo.decisions):
            if decision.request.id in self._announced:
                self._announced.remove(decision.request.id)
                memo.decisions[index] = decision.brief()
        new = {request.id for request in memo.requests}
        memo.requests = [request for request in pending if request.id in new]
        self._announced |= {request.id for request in memo.requests}
        earlier = [request for request in pending if request.id not in new]
        sizes = accumulate(len(request.encode()) for request in earlier)
        memo.earlier = earlier if all(size <= EARLIER_BYTES for size in sizes) else None
        return memo

"""A model server on loopback that speaks all three formats and refuses what the real ones do.

    def respond(request: Request):
        if request.last.role == "user":
            return Reply(calls=[ToolCall("refund", {"order": "A1"})])
        return f"Done: {request.last.text}"

    with ModelServer(respond) as server:
        model = server.model("anthropic")       # or "openai", "openai-chat", "gemini", ...
        subprocess.Popen([...], env=os.environ | server.env)    # there, "openai:any" comes here
        ...
        assert not server.refusals

`respond` runs on the request's own thread, so it may block to hold a call open. It returns text, a
`Reply`, or a fault: `Status`, `Drop`, `CutShort`, `StreamError` or `Raw`. `in_order(a, b, c)` makes
one from a list. A request that a real server would refuse gets a 400 and never reaches `respond`.

`server.requests` holds the accepted requests (pass `record=False` in a benchmark), `.refusals` the
reasons for the others, and `.connections` how many connections were opened.
"""

from tests.model_server.script import (
    CutShort,
    Drop,
    Raw,
    Reply,
    Request,
    Status,
    StreamError,
    ToolCall,
    Turn,
    in_order,
)
from tests.model_server.server import API_KEY, ModelServer

__all__ = [
    "API_KEY",
    "CutShort",
    "Drop",
    "ModelServer",
    "Raw",
    "Reply",
    "Request",
    "Status",
    "StreamError",
    "ToolCall",
    "Turn",
    "in_order",
]

import asyncio
import socket
import threading
import time
from email.utils import formatdate

import httpx
import pytest

from batonpass.activities.providers import pool
from batonpass.types.errors import ModelError
from tests.activities.providers.conversation import asking
from tests.model_server import CutShort, Drop, Raw, Reply, Status, StreamError, ToolCall, in_order
from tests.model_server.server import ROUTES


@pytest.fixture(autouse=True)
async def held_pool():
    async with pool():
        yield


@pytest.fixture
def failure(server):
    async def failure(fault, model=None):
        server.respond = in_order(fault)
        before = len(server.requests)
        with pytest.raises(ModelError) as caught:
            await (model or server.model()).complete(asking())
        assert len(server.requests) == before + 1, "a provider makes one attempt"
        return caught.value

    return failure


def error(message="No.", **fields):
    return {"error": {"message": message, **fields}}


async def test_the_status_decides_whether_to_try_again(failure, model):
    for status in (307, 400, 401, 402, 403, 404, 408, 409, 413, 422, 429, 500, 503, 529):
        caught = await failure(Status(status), model)
        assert caught.retryable == (status in (408, 409, 429, 500, 503, 529))
        assert not caught.context_overflow
        assert str(caught).startswith(f"{model.name} at 127.0.0.1:")
        assert str(caught).endswith(f"HTTP {status}: Scripted status {status}.")


@pytest.mark.parametrize(
    ("fault", "retryable"),
    [
        (Status(400, headers={"x-should-retry": "true"}), True),
        (Status(500, headers={"x-should-retry": "false"}), False),
        (Status(402, headers={"Retry-After": "3"}), True),
        (Status(429, error(type="insufficient_quota")), False),
        (Status(429, error(code="credit_balance_exhausted")), False),
        (Status(429, error(code="project_spend_limit_exceeded")), False),
        (Status(429, error(details={"error_code": "enforced_spend_limit_reached"})), False),
        (Status(429, [error(details=[{"violations": [{"quotaId": "RequestsPerDay"}]}])]), False),
        (Status(429, [error(details=[{"violations": [{"quotaId": "RequestsPerMinute"}]}])]), True),
        (Status(429, error("Quota exceeded for metric: requests, limit: 0. Retry.")), False),
        (Status(429, error("Quota exceeded for metric: requests, limit: 0.5")), True),
        (Status(400, error(code="tool_use_failed", failed_generation="prompt is too long")), True),
        (Raw([error(code="tool_use_failed", type="invalid_request_error")]), True),
        (Status(200, [error(code=400)]), False),
        (Status(200, error(code=502)), True),
        (Status(200, error(code=403)), False),
    ],
)
async def test_the_provider_can_overrule_the_status(failure, fault, retryable):
    assert (await failure(fault)).retryable == retryable


async def test_retry_after_is_read_in_each_form(failure):
    async def wait(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return (await failure(Status(429, headers=named))).retry_after

    assert await wait(retry_after="7") == 7
    assert await wait(retry_after="7", retry_after_ms="1500") == 1.5
    assert 3400 < await wait(retry_after=formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert await wait(retry_after=formatdate(0, usegmt=True)) == 0
    for nonsense in ("soon", "-1", "nan", "inf", ""):
        assert await wait(retry_after=nonsense) is None


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        ([error(details=[{"retryDelay": "12s"}])], 12),
        (error(metadata={"raw": '{"retryDelay": "0.5s"}'}), 0.5),
        (error("Please try again in 1m2.5s. Need more?"), 62.5),
        (error("Please try again in 250ms."), 0.25),
        (error("Please retry after 20 seconds."), 20),
        (error("Please try again in a while."), None),
    ],
)
async def test_a_wait_in_the_body_is_read_unless_a_header_gives_one(failure, body, seconds):
    assert (await failure(Status(429, body))).retry_after == seconds
    assert (await failure(Status(429, body, {"Retry-After": "3"}))).retry_after == 3


@pytest.mark.parametrize(
    "fault",
    [
        Status(400, error(code="context_length_exceeded")),
        Status(400, error("prompt is too long: 201000 tokens > 200000 maximum")),
        Status(400, {"object": "error", "message": "This model's maximum context length is 8"}),
        Status(500, error("the request exceeds the available context size")),
        Status(400, [error("The input token count exceeds the maximum number of tokens allowed")]),
        Status(400, {"message": "Input is too long for requested model."}),
        Status(400, error("Please reduce the length of the messages or completion.")),
        Status(400, error("This model's maximum prompt length is 131072.")),
        Status(400, error("Prompt contains 40000 tokens, too large for model with 32768")),
        Status(400, error("Your input exceeds the context window of this model.")),
        Status(400, error("input length and `max_tokens` exceed context limit")),
        Raw([{"choices": [{"finish_reason": "model_length"}]}, "[DONE]"]),
        StreamError("Too much.", "context_length_exceeded"),
    ],
)
async def test_an_overflowing_context_is_recognised(failure, fault):
    caught = await failure(fault)
    assert (caught.context_overflow, caught.retryable) == (True, False)


async def test_a_stream_cut_anywhere_is_a_failed_attempt(server, failure, model):
    reply = Reply("Paying now.", [ToolCall("pay", {"amount": 100})], reasoning="Hm.")
    await model.complete(asking())
    [seen] = server.requests
    events = [event for event in ROUTES[seen.path].events(seen, reply) if event != "[DONE]"]
    for count in range(len(events)):
        for clean in (True, False):
            assert (await failure(CutShort(reply, count, clean), model)).retryable


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Drop(), "the connection failed"),
        (StreamError("Overloaded", "overloaded_error"), "the reply failed: Overloaded"),
        (Status(200, "<html>Sign in</html>"), "text/html, not a stream"),
        (Status(502, "<h1>Bad Gateway</h1>"), "HTTP 502: <h1>Bad Gateway"),
        (Raw(["{not json"]), "not in the .* format"),
        (Raw([[1, 2]]), "not in the .* format"),
        (Raw(["[DONE]"]), "ended before"),
        (Status(200, {"ok": True}), "not in the .* format"),
    ],
)
async def test_a_broken_reply_is_tried_again_and_names_its_cause(server, model, fault, cause):
    server.respond = in_order(fault)
    with pytest.raises(ModelError, match=cause) as caught:
        await model.complete(asking())
    assert caught.value.retryable


async def test_an_invalid_request_reported_inside_a_stream_is_permanent(failure, model):
    assert not (await failure(StreamError("No.", "invalid_request_error"), model)).retryable


def failing(code):
    return [{"type": "response.failed", "response": error(code=code)}]


def finishing(reason, **fields):
    choice = {"delta": {"content": "Half an"}, "finish_reason": reason, **fields}
    return [{"choices": [choice]}, "[DONE]"]


def completing(**fields):
    output = [{"type": "message", "content": [{"type": "output_text", "text": "Half an"}]}]
    return [{"type": "response.completed", "response": {"output": output, **fields}}]


def stopping(reason):
    block = {"type": "text", "text": "Half an"}
    return [
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "message_delta", "delta": {"stop_reason": reason}},
        {"type": "message_stop"},
    ]


@pytest.mark.parametrize(
    ("provider", "events", "retryable", "overflow"),
    [
        ("openrouter", [{"choices": [{"finish_reason": "error"}]}, "[DONE]"], True, False),
        ("gemini", finishing("function_call_filter: MALFORMED_FUNCTION_CALL"), True, False),
        ("openai-chat", finishing("abort"), True, False),
        ("openai-chat", finishing("tool_calls"), True, False),
        (
            "openrouter",
            finishing("stop", native_finish_reason="MALFORMED_FUNCTION_CALL"),
            True,
            False,
        ),
        ("openrouter", finishing("length", **error(code=502)), True, False),
        ("openai", completing(status="cancelled"), True, False),
        (
            "openai",
            completing(status="incomplete", incomplete_details={"reason": "new"}),
            True,
            False,
        ),
        ("anthropic", stopping("a_new_reason"), True, False),
        ("anthropic", stopping("tool_use"), True, False),
        ("openai", failing("server_error"), True, False),
        ("openai", failing("invalid_prompt"), False, False),
        ("anthropic", stopping("schema_enforcement_failed"), True, False),
        ("anthropic", stopping("model_context_window_exceeded"), False, True),
    ],
)
async def test_an_ending_that_means_failure_fails(failure, model, events, retryable, overflow):
    caught = await failure(Raw(events), model)
    assert (caught.retryable, caught.context_overflow) == (retryable, overflow)


async def test_an_error_is_one_short_printable_line(failure):
    message = str(await failure(Status(400, error("a\nb \x1b[2J \ud800" + "x" * 50_000))))
    assert "a b [2J" in message
    assert message.isprintable()
    assert len(message.encode()) < 2000


async def test_a_server_that_is_down_is_tried_again(server):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        model = server.model(base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}")
        with pytest.raises(ModelError, match="ConnectError") as caught:
            await model.complete(asking())
    assert caught.value.retryable


async def test_a_silent_server_times_out_and_a_call_can_be_cancelled(server):
    arrived, release = threading.Event(), threading.Event()
    server.respond = lambda request: (arrived.set(), release.wait(), Drop())[-1]
    try:
        call = asyncio.create_task(server.model().complete(asking()))
        await asyncio.to_thread(arrived.wait)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        async with httpx.AsyncClient(timeout=httpx.Timeout(60, read=0.05)) as client:
            with pytest.raises(ModelError, match="ReadTimeout") as caught:
                await server.model(http_client=client).complete(asking())
        assert caught.value.retryable
    finally:
        release.set()

"""The shared pool on a real network: broken HTTP, stalls, proxies, certificates and cookies."""

import asyncio
import gzip
import re
import ssl
from base64 import b64decode
from contextlib import asynccontextmanager, closing, suppress

import httpx
import pytest

from batonpass.activities.providers import connections, pool, transport
from batonpass.models import OpenAIChat
from batonpass.types.errors import ModelError
from tests.activities.providers.conversation import asking
from tests.gateway import certificate

SECRET = "query-key-71d04e"
EVENTS = b'data: {"choices": [{"delta": {"content": "Hello."}}]}\n\ndata: [DONE]\n\n'
STREAM = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"


def whole(body=EVENTS, header=b"Server: test"):
    return b"%b%b\r\nContent-Length: %d\r\n\r\n%b" % (STREAM, header, len(body), body)


@pytest.fixture(autouse=True)
def no_proxy_of_this_machine(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@asynccontextmanager
async def listening(converse, tls=None):
    async def serve(reader, writer):
        with closing(writer), suppress(EOFError, ConnectionError):
            await converse(reader, writer)

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


def replying(data, heads=None, tls=None):
    """Sends `data` to each request and hangs up. `heads` gets what came before each body."""

    async def converse(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readuntil(b"]}")
        if heads is not None:
            heads.append(head.decode())
        writer.write(data)
        await writer.drain()

    return listening(converse, tls)


async def ask(address, scheme="http", request=None):
    model = OpenAIChat("test", api_key="", base_url=f"{scheme}://{address}/v1?key={SECRET}")
    return (await model.complete(request or asking())).text


@pytest.mark.parametrize(
    "data",
    [whole(gzip.compress(EVENTS), b"Content-Encoding: gzip"), STREAM + b"\r\n" + EVENTS],
    ids=["compressed", "ended by hanging up"],
)
async def test_a_stream_is_read_however_it_is_framed(data):
    async with replying(data) as address:
        assert await ask(address) == "Hello."


async def test_events_are_utf_8_whatever_charset_a_gateway_adds():
    labelled = STREAM.replace(b"event-stream", b"event-stream;charset=ISO-8859-1")
    async with replying(labelled + b"\r\n" + EVENTS.replace(b"Hello", "Grüße".encode())) as address:
        assert await ask(address) == "Grüße."


@pytest.mark.parametrize(
    "data",
    [
        b"SSH-2.0-OpenSSH_9.6\r\n\r\n",
        STREAM,
        STREAM + b"no colon, and quoted back: %b\r\n\r\n" % SECRET.encode(),
        STREAM + b"Transfer-Encoding: chunked\r\n\r\nnot a length\r\n",
        whole()[:-20],
        whole(header=b"Content-Encoding: gzip"),
    ],
    ids=["not HTTP", "half a head", "bad header", "bad chunk", "half a body", "bad gzip"],
)
async def test_broken_http_is_tried_again_and_shows_no_secret(data):
    async with replying(data) as address:
        with pytest.raises(ModelError, match="the connection failed") as caught:
            await ask(address)
    assert caught.value.retryable
    assert SECRET not in str(caught.value)


async def test_a_chunk_that_breaks_after_the_stream_has_begun_is_tried_again():
    async def converse(reader, writer):
        await reader.readuntil(b"]}")
        writer.write(STREAM + b"Transfer-Encoding: chunked\r\n\r\n1\r\n:\r\n")
        await begun.wait()
        writer.write(b"not a length\r\n")

    async def note(response):
        begun.set()

    begun = asyncio.Event()
    async with listening(converse) as address, pool() as client:
        client.event_hooks = {"response": [note]}
        with pytest.raises(ModelError, match="the connection failed") as caught:
            await ask(address)
    assert caught.value.retryable


@pytest.mark.parametrize("size", [1, 2**25], ids=["silent", "not reading"])
async def test_a_stalled_server_times_out(monkeypatch, size):
    monkeypatch.setattr(connections, "TIMEOUT", httpx.Timeout(0.2))
    request, over = asking("x" * size), asyncio.Event()
    async with listening(lambda reader, writer: over.wait()) as address:
        try:
            with pytest.raises(ModelError, match="Timeout") as caught:
                await ask(address, request=request)
        finally:
            over.set()
    assert caught.value.retryable


async def test_a_redirect_is_not_followed():
    heads = []
    moved = b"HTTP/1.1 307 Moved\r\nLocation: /elsewhere\r\nContent-Length: 0\r\n\r\n"
    async with replying(moved, heads) as address:
        with pytest.raises(ModelError, match="307"):
            await ask(address)
    assert len(heads) == 1


async def test_the_proxy_variables_are_obeyed(monkeypatch):
    heads = []
    async with replying(whole(), heads) as proxy, replying(whole()) as address:
        monkeypatch.setenv("HTTP_PROXY", f"http://me:pw@{proxy}")
        assert await ask(address) == "Hello."
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert await ask(address) == "Hello."
    [head] = heads
    assert head.startswith(f"POST http://{address}/v1/chat/completions")
    assert "Basic bWU6cHc=" in head


async def test_a_proxy_that_refuses_is_named_without_its_password(monkeypatch):
    async def refuse(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        sent = re.search(rb"Proxy-Authorization: Basic (\S+)", head)[1]
        writer.write(b"HTTP/1.1 407 Not %b (%b)\r\n\r\n" % (b64decode(sent), sent))

    async with listening(refuse) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@{proxy}")
        with pytest.raises(ModelError) as caught:
            await ask(proxy, "https")
    assert str(caught.value).endswith("(ProxyError: 407 Not me:[hidden] ([hidden]))")


@pytest.mark.parametrize(
    "data",
    [
        whole(b"data: x\n" * 1000),
        whole(b"data: " + b"x" * 8000),
        whole(b": still here\n\n" * 1000),
        whole(gzip.compress(b"data: x\n" * 1000), b"Content-Encoding: gzip"),
        whole(b" " * 8000).replace(b"text/event-stream", b"application/json"),
    ],
    ids=["no blank line", "no line end", "comments", "compressed", "whole"],
)
async def test_a_reply_of_any_shape_is_held_to_the_size_cap(monkeypatch, data):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 4000)
    async with replying(data) as address:
        with pytest.raises(ModelError, match="the reply passed 4000 bytes") as caught:
            await ask(address)
    assert not caught.value.retryable


async def test_a_certificate_must_be_trusted(monkeypatch, tmp_path):
    file, tls = tmp_path / "server.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    file.write_bytes(b"".join(certificate()))
    tls.load_cert_chain(file)
    async with replying(whole(), tls=tls) as address:
        with pytest.raises(ModelError, match="CERTIFICATE_VERIFY_FAILED"):
            await ask(address, "https")
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert await ask(address, "https") == "Hello."


async def test_a_cookie_for_one_key_is_not_sent_with_another():
    heads = []
    data = whole(header=b"Connection: close\r\nSet-Cookie: session=first")
    async with replying(data, heads) as address, pool():
        assert [await ask(address), await ask(address)] == ["Hello.", "Hello."]
    assert "session" not in heads[1]

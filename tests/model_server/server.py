"""The HTTP side: routing, the key, streaming and faults."""

import json
import socket
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from batonpass.activities.providers import FORMATS
from batonpass.activities.providers.presets import PRESETS
from tests.model_server import anthropic, chat, responses
from tests.model_server.rules import Invalid, require
from tests.model_server.script import CutShort, Drop, Raw, Reply, Status, StreamError

API_KEY = "test-key-5f2c9a71d04e"
ROUTES = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": anthropic}


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, respond=lambda request: "Hello.", *, api_key=API_KEY, record=True):
        """With `api_key=None`, any request is let in. `respond` can be replaced at any time."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.api_key = api_key
        self.record = record
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.refusals = []
        self.connections = 0
        self._sockets = set()
        self._crashes = []

    @property
    def env(self):
        """The variables that send every provider's requests here."""
        urls = {preset.url_variable: self.url for preset in PRESETS.values()}
        return urls | {preset.key_variables[0]: self.api_key or "" for preset in PRESETS.values()}

    def model(self, provider="openai-chat", name=None, **options):
        options = {"api_key": self.api_key or "", "base_url": self.url, **options}
        build = FORMATS[PRESETS[provider].format]
        return build(name or f"{provider}-test", provider=provider, **options)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.server_close()
        if self._crashes:
            raise self._crashes[0]

    def process_request(self, request, address):
        self.connections += 1
        self._sockets.add(request)
        super().process_request(request, address)

    def close_request(self, request):
        self._sockets.discard(request)
        super().close_request(request)

    def handle_error(self, request, address):
        """A client may hang up or be killed. Anything else, as an assert in `respond`, is kept."""
        if not isinstance(sys.exception(), ConnectionError):
            self._crashes.append(sys.exception())


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        length = int(self.headers["content-length"])
        content = self.rfile.read(length)
        if len(content) < length:
            raise ConnectionResetError
        self.format = ROUTES.get(self.path.partition("?")[0])
        if self.format is None:
            return self._send_status(Status(404, "Not found"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        key = headers.get("authorization", "").removeprefix("Bearer ")
        if self.server.api_key not in (None, key):
            return self._refuse(401, "authentication_error", f"Incorrect API key provided: {key}")
        try:
            require(headers.get("content-type") == "application/json", "The body must be JSON")
            body = json.loads(content, parse_constant=lambda name: require(False, f"Bad {name}"))
            json.dumps(body, ensure_ascii=False).encode()  # Fails on a lone surrogate.
            request = self.format.parse(body, headers)
        except (Invalid, LookupError, TypeError, ValueError) as error:
            return self._refuse(400, "invalid_request_error", f"{type(error).__name__}: {error}")
        request.headers, request.path = headers, self.path
        if self.server.record:
            self.server.requests.append(request)
        self._answer(request, self.server.respond(request))

    def _answer(self, request, answer):
        match Reply(answer) if isinstance(answer, str) else answer:
            case Reply() as reply if not request.body.get("stream"):
                self._send_status(Status(200, self.format.whole(request, reply)))
            case Reply() as reply:
                self._send_events(self.format.events(request, reply))
            case Status() as status:
                self._send_status(status)
            case Drop():
                self.close_connection = True
            case CutShort(reply, count, clean):
                events = list(self.format.events(request, reply))
                self._send_events(events[: len(events) // 2 if count is None else count], clean)
            case StreamError(message, code):
                start = list(self.format.events(request, Reply("This answer fails.")))[:4]
                self._send_events([*start, self.format.error_event(code, message)])
            case Raw(events):
                self._send_events(events)
            case _:
                raise TypeError(f"respond returned {answer!r}")

    def _refuse(self, code, kind, message):
        self.server.refusals.append(message)
        self._send_status(Status(code, self.format.error_body(kind, message)))

    def _send_status(self, status):
        body = status.body
        if body is None:
            kind = "server_error" if status.code >= 500 else "invalid_request_error"
            body = self.format.error_body(kind, f"Scripted status {status.code}.")
        is_text = isinstance(body, str)
        content = (body if is_text else json.dumps(body)).encode()
        self.send_response(status.code)
        self.send_header("Content-Type", "text/html" if is_text else "application/json")
        self.send_header("Content-Length", str(len(content)))
        for name, value in status.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def _send_events(self, events, clean=True):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            text = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"
            if isinstance(event, dict) and "type" in event:
                text = f"event: {event['type']}\n{text}"
            data = text.encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if clean:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True

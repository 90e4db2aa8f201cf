"""One app's settings, and its connection to Temporal."""

import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from batonpass import BatonpassError, Client, ConfigError
from batonpass.web.chats import Chat, ChatsFunction, Offered, listed
from batonpass.web.grants import Grant, GrantsFunction
from batonpass.web.problems import Problem, logger, temporal_is_down
from batonpass.web.sign_in.identity import Identity, SignIn
from batonpass.web.sign_in.loopback import Loopback

MAX_CHATS_EACH = 10
CHAT_FOLDER = "/api/chat/"
CODEC_FOLDER = "/codec/"


@dataclass
class Site:
    given_client: Client | None
    sign_ins: Sequence[SignIn]
    grants: GrantsFunction
    chats: Offered | ChatsFunction
    origins: Sequence[str]
    """The other sites whose pages may call this one."""
    temporal_ui: str | None
    codec_origins: Sequence[str]
    """The site of the Temporal UI, whose pages may call the codec server."""
    max_body_bytes: int
    max_streams: int
    max_streams_each: int
    open_streams: Counter[str] = field(default_factory=Counter)
    """How many streams each person has open in this process."""
    open_chats: Counter[str] = field(default_factory=Counter)
    """The streams of chats are counted apart, so that customers cannot crowd the staff out."""
    has_sign_in_page: bool = False
    """Whether `GET /sign-in` and `POST /sign-out` exist."""
    error_page: Callable[[Request, Problem], Response | Awaitable[Response]] | None = None
    """Shows a problem to a browser. Without it, browsers get JSON too."""

    @property
    def is_local(self) -> bool:
        """Whether the app has no sign-in, and so serves only this machine."""
        return isinstance(self.sign_ins[0], Loopback)

    async def client(self) -> Client:
        """It connects at the first request, since a mounted app is not told of the start-up."""
        if self.given_client is None:
            try:
                self.given_client = await Client.connect()
            except ConfigError:
                raise
            except BatonpassError as error:
                logger.warning("%s", error)
                raise temporal_is_down() from None
        return self.given_client

    async def identify(self, request: Request) -> Identity:
        for sign_in in self.sign_ins:
            if isinstance(identity := await _call(sign_in, request), Identity):
                return identity
            if identity is not None:
                raise ConfigError("A sign_in function must return an Identity or None.")
        if request.headers.get("authorization", "").lower().startswith("bearer "):
            raise Problem(401, "bad_token", "The bearer token is not one that this server knows.")
        raise Problem(401, "not_signed_in", "Sign in, or send a bearer token.")

    async def grants_of(self, identity: Identity) -> list[Grant]:
        granted = await _call(self.grants, identity) or []
        grants = list(granted) if isinstance(granted, list | tuple) else [granted]
        if not all(isinstance(each, Grant) for each in grants):
            raise ConfigError("The grants function must return a Grant, a list of them or None.")
        return grants

    async def chats_of(self, identity: Identity) -> list[Chat]:
        return listed(await _call(self.chats, identity) if callable(self.chats) else self.chats)

    @contextmanager
    def stream_for(self, identity: Identity, *, is_chat: bool = False) -> Iterator[None]:
        """Count one more reply that stays open, or refuse it if a limit is reached."""
        counts = self.open_chats if is_chat else self.open_streams
        most = min(self.max_streams_each, MAX_CHATS_EACH) if is_chat else self.max_streams_each
        if counts[identity.id] >= most:
            message = f"You have {most} streams open, which is the limit."
            raise Problem(429, "too_many_streams", message)
        if counts.total() >= self.max_streams:
            message = f"This server has {self.max_streams} streams open, which is its limit."
            raise Problem(503, "too_many_streams", message)
        counts[identity.id] += 1
        try:
            yield
        finally:
            counts[identity.id] -= 1
            if not counts[identity.id]:
                del counts[identity.id]


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


def prefix_of(request: Request) -> str:
    """The path under which the app is mounted, with no slash at its end."""
    prefix: str = request.scope.get("root_path", "")
    return prefix.rstrip("/")


def path_of(request: Request) -> str:
    """The request's path within the app."""
    path: str = request.scope["path"]
    prefix = prefix_of(request)
    return path.removeprefix(prefix) if path.startswith(f"{prefix}/") else path


async def _call(function: Callable[[Any], Any], argument: object) -> Any:
    """A user's function that is not async may block, so it runs on a thread."""
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    ):
        return await function(argument)
    result = await run_in_threadpool(function, argument)
    return await result if inspect.isawaitable(result) else result

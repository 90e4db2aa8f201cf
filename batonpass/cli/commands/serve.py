"""`batonpass serve`."""

import signal
import socket
from contextlib import suppress
from typing import Any

import click

from batonpass.activities.telemetry import logs
from batonpass.cli.options import person_options
from batonpass.cli.terminal import errors, explained, harmless
from batonpass.client.core.connection import configured_address
from batonpass.types.approvers import Person
from batonpass.types.errors import ConfigError
from batonpass.worker.app import import_app
from batonpass.worker.devserver.server import DEFAULT_UI_PORT, HOST

GRACE_SECONDS = 5


@click.command()
@click.argument("app", required=False)
@click.option("--host", type=str.strip, default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65_535), default=8000, show_default=True)
@click.option("--temporal-ui", metavar="URL", help="For links, and for the codec server.")
@person_options("Without a sign-in, answer as this person. By default, your user name.")
def serve(
    app: str | None, host: str, port: int, temporal_ui: str | None, person: Person | None
) -> None:
    """Serve the inbox, the HTTP API and the chat protocols until SIGTERM or Ctrl-C.

    APP, a web.py or a package.module, sets `app = create_app(...)` with your sign-in and grants.
    Without it there is no sign-in, and only this machine is served.
    """
    if app and (temporal_ui or person):
        raise click.UsageError("With APP, give these settings to its create_app.")
    logs.to_stderr()
    with explained():
        _require_extra()
        import uvicorn

        served = _load(app) if app else _without_sign_in(temporal_ui, person)
        listener = _listen(host, port, served)
    shown = f"[{host}]" if ":" in host else host
    errors.print(harmless(f"Serving at http://{shown}:{listener.getsockname()[1]}"))
    config = uvicorn.Config(
        served,
        log_config=None,
        access_log=False,  # A sign-in's address holds its code.
        proxy_headers=False,  # A proxy is trusted by its own address, which this would replace.
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    # Once it has stopped, uvicorn raises the signal again. This makes SIGTERM a clean exit too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _require_extra() -> None:
    try:
        import uvicorn  # noqa: F401

        import batonpass.web  # noqa: F401
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"`batonpass serve` needs the {error.name} package: pip install 'batonpass[web]'."
        ) from None


def _without_sign_in(temporal_ui: str | None, person: Person | None) -> Any:
    from batonpass.web import Loopback, create_app

    if not (temporal_ui or configured_address()):
        temporal_ui = f"http://{HOST}:{DEFAULT_UI_PORT}"
    local = Loopback(person.id, person.groups) if person else Loopback()
    return create_app(sign_in=local, temporal_ui=temporal_ui)


def _load(name: str) -> Any:
    if not callable(app := getattr(import_app(name), "app", None)):
        raise ConfigError(f"{name} must set `app = batonpass.web.create_app(...)`.")
    return app


def _listen(host: str, port: int, app: Any) -> socket.socket:
    from batonpass.web.sign_in.loopback import is_loopback

    site = getattr(getattr(app, "state", None), "site", None)
    if getattr(site, "is_local", False) and not is_loopback(host):
        raise ConfigError(
            f"With no sign-in, anybody who reaches {host or 'this machine'} could approve, so only "
            "a loopback address is served. To serve others, name an APP that has a sign-in."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigError(f"Port {port} of {host} cannot be used: {error.strerror}.") from None

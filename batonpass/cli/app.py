"""The APP parameter of `worker`, `run` and `graph`."""

import click

from batonpass.cli.terminal import explained
from batonpass.worker.app import load_app
from batonpass.worker.plugin import Plugin


def load(ctx: click.Context, parameter: click.Parameter, name: str | None) -> Plugin | None:
    """A callback, so that the app is imported before there is an event loop, as a script is."""
    with explained():
        return None if name is None else load_app(name)

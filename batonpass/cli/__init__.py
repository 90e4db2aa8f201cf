"""The command line. Each command is a module, imported only when it is run."""

from importlib import import_module

import click

# The summary of each command. `--help` must not wait for Temporal's import.
COMMANDS = {
    "demo": "Watch a refund survive the death of its worker.",
    "init": "Write a starting project, which runs with no API key.",
    "server": "Run a Temporal server on this machine, with its UI.",
    "worker": "Serve an app's agents.",
    "serve": "Serve the inbox in the browser, and the HTTP API.",
    "run": "Start a run and follow it.",
    "list": "List runs.",
    "show": "Draw a run's tree of agents, tools and requests.",
    "usage": "Total tokens and cost by label, agent, model or day.",
    "pending": "List open requests.",
    "approve": "Approve a request.",
    "reject": "Reject a request.",
    "answer": "Answer a question.",
    "audit": "Print who approved what, and what came of it.",
    "deliver": "Give a run the result of an outside job.",
    "send": "Send a message to an agent.",
    "cancel": "Stop a run and all of its children.",
    "retry": "Continue a run from where it stopped.",
    "fork": "Start a new run from an earlier turn.",
    "backtest": "Try today's agents on past runs, without running a tool.",
    "export": "Write a run to a file.",
    "resume": "Continue a run from an exported file.",
    "replay": "Step through a run's histories without calling anything.",
    "prune": "Delete stored payloads that no retained run needs.",
    "graph": "Print an app's agents as a Mermaid diagram.",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        module = import_module(f"batonpass.cli.commands.{name}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="batonpass")
def main() -> None:
    """Durable multi-agent runs on Temporal.

    The server is TEMPORAL_ADDRESS, or the one on this machine.
    """

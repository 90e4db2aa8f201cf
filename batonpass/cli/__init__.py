"""The command line. Each command is a module, imported only when it is run."""

from importlib import import_module

import click

# The module and the summary of each command. `--help` must not wait for Temporal's import.
COMMANDS = {
    "demo": ("demo", "Watch a refund survive the death of its worker."),
    "server": ("server", "Run a Temporal server on this machine, with its UI."),
    "worker": ("worker", "Serve an app's agents."),
    "run": ("run", "Start a run and follow it."),
    "list": ("list", "List runs."),
    "show": ("show", "Draw a run's tree of agents, tools and requests."),
    "pending": ("pending", "List open requests."),
    "approve": ("answers", "Approve a request."),
    "reject": ("answers", "Reject a request."),
    "answer": ("answers", "Answer a question."),
    "send": ("send", "Send a message to an agent."),
    "cancel": ("cancel", "Stop a run and all of its children."),
    "retry": ("retry", "Continue a run from where it stopped."),
    "fork": ("fork", "Start a new run from an earlier turn."),
    "export": ("export", "Write a run to a file."),
    "resume": ("retry", "Continue a run from an exported file."),
    "replay": ("replay", "Step through a run's histories without calling anything."),
    "prune": ("prune", "Delete stored payloads that no retained run needs."),
    "graph": ("graph", "Print an app's agents as a Mermaid diagram."),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        module = import_module(f"batonpass.cli.{COMMANDS[name][0]}")
        commands = (each for each in vars(module).values() if isinstance(each, click.Command))
        return next(command for command in commands if command.name == name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="batonpass")
def main() -> None:
    """Durable multi-agent runs on Temporal.

    The server is TEMPORAL_ADDRESS, or the one on this machine.
    """

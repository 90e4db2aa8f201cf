"""`batonpass graph`."""

import re
from collections.abc import Iterator, Mapping

import click

from batonpass.agents.agent import Agent
from batonpass.agents.tool import Tool
from batonpass.cli.app import load
from batonpass.cli.terminal import explained
from batonpass.worker.plugin import Plugin
from batonpass.worker.registry import bindings, members, reachable

ARROWS = {"handoff": "==>", "delegate": "-->", "bidirectional": "<-->"}
# Mermaid reads labels as HTML and Markdown. So escape all but words, spaces and a _ inside a word.
MARKUP = re.compile(r"[^\w ]|(?<![^\W_])_|_(?![^\W_])")


@click.command()
@click.argument("app", callback=load)
@click.option("--tools/--no-tools", default=True, help="Whether to draw the tools.")
def graph(app: Plugin, tools: bool) -> None:
    """Print the agents of APP, and how they use each other, as a Mermaid flowchart."""
    with explained():
        click.echo("\n    ".join(["flowchart LR", *_statements(reachable(app.agents), tools)]))


def _statements(agents: Mapping[str, Agent], with_tools: bool) -> Iterator[str]:
    # Ids are ours, since a name could be a keyword such as `end`.
    ids = {name: f"a{number}" for number, name in enumerate(agents, 1)}
    tool_ids: dict[int, str] = {}
    yield from (f"{id}[{_label(name)}]" for name, id in ids.items())
    for name, agent in agents.items():
        for binding in bindings(agent):
            yield f"{ids[name]} {ARROWS[binding.kind]}|{binding.kind}| {ids[binding.agent.name]}"
        for member in members(agent):
            yield f"{ids[name]} -->|{'plan' if agent.planner else 'task'}| {ids[member]}"
        for tool in agent.tools if with_tools else ():
            if id(tool) not in tool_ids:
                tool_ids[id(tool)] = f"t{len(tool_ids) + 1}"
                yield f"{tool_ids[id(tool)]}([{_label(_name_of(tool))}])"
            guarded = isinstance(tool, Tool) and tool._action.policy.needs_approval
            yield f"{ids[name]} -.-{'|approval|' if guarded else ''} {tool_ids[id(tool)]}"


def _name_of(tool: object) -> str:
    return tool.name if isinstance(tool, Tool) else type(tool).__name__


def _label(text: str) -> str:
    return '"' + MARKUP.sub(lambda found: f"#{ord(found[0])};", text) + '"'

"""A tree of agents and steps, as lines of text."""

from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from batonpass.cli.render import lines
from batonpass.cli.render.lines import STYLES, brief, cause
from batonpass.tree import Branch, Step, Tree
from batonpass.types import events
from batonpass.types.usage import show_cost

NARROWEST = 30
DRAFT_CHARS = 600


def draw(tree: Tree, console: Console) -> list[Text]:
    """On a terminal, long lines are folded inside the tree's guides."""
    drawn = []
    for top in tree.top:
        for first, rest, text in _rows(top, "", ""):
            width = max(console.width - len(first), NARROWEST)
            parts = text.wrap(console, width) if console.is_terminal else [text]
            for number, part in enumerate(parts):
                part.rstrip()
                drawn.append(Text.assemble((rest if number else first, "dim"), part))
    return drawn


def _rows(branch: Branch, first: str, rest: str) -> Iterator[tuple[str, str, Text]]:
    """Each row, with the tree's guide for its first line and for the lines that follow."""
    yield first, f"{rest}│  ", _heading(branch, is_top=not first)
    pairs = zip([None, *branch.steps], branch.steps, strict=False)
    items = [item for before, step in pairs for item in _items(before, step)]
    for item in items:
        guides = ("└─ ", "   ") if item is items[-1] else ("├─ ", "│  ")
        if isinstance(item, Branch):
            yield from _rows(item, rest + guides[0], rest + guides[1])
        else:
            yield rest + guides[0], rest + guides[1], item


def _heading(branch: Branch, is_top: bool) -> Text:
    started, usage = branch.started, branch.usage
    name = started.run_id if is_top else f"task {started.task_id or started.run_id}"
    turns = f"{usage.turns} turn{'' if usage.turns == 1 else 's'}"
    spent = f"{usage.tokens:,} tokens · {show_cost(usage)}"
    return Text.assemble(
        (brief(started.agent), "bold"),
        f" {brief(name, 255)} ",
        (branch.status, STYLES.get(branch.status, "")),
        (f"  {turns} · {spent} · {duration(branch.seconds)}", "dim"),
        (f" · priority {started.priority}" if is_top and started.priority else "", "dim"),
    )


def _items(before: Step | Branch | None, step: Step | Branch) -> Iterator[Text | Branch]:
    if isinstance(step, Branch):
        yield step
        return
    first, last = step.first, step.last
    took = duration(step.seconds)
    match first, last:
        case events.TurnStarted(), events.TurnEnded() as ended:
            # The agent's heading says so if a cost is unknown.
            cost = f" · {show_cost(ended.usage)}" if ended.usage.priced_tokens else ""
            spent = f"  {ended.usage.tokens:,} tokens{cost} · {took}"
            if step.earlier_prompt:
                change = f"{step.earlier_prompt} → {brief(ended.prompt)}"
                yield Text(f"its instructions or tools have changed ({change})", "yellow")
            yield Text.assemble(lines.turn(ended), (spent, "dim"))
        case events.TurnStarted() as begun, _:
            yield Text.assemble((f"turn {begun.turn} ", "dim"), (f"running for {took}", "cyan"))
            if step.draft:
                is_long = len(step.draft) > DRAFT_CHARS
                yield Text("…" * is_long + brief(step.draft[-DRAFT_CHARS:], DRAFT_CHARS))
        case events.ToolStarted() as begun, events.ToolEnded() as ended:
            call = lines.signature(begun.tool, begun.arguments)
            yield Text.assemble(f"{call} ", lines.outcome(ended), (f"  {took}", "dim"))
        case events.ToolStarted() as begun, None if step.deferred:
            call = lines.signature(begun.tool, begun.arguments)
            yield Text.assemble(f"{call} ", lines.waiting(step.deferred))
        case events.ToolStarted() as begun, _:
            call = lines.signature(begun.tool, begun.arguments)
            yield Text.assemble(f"{call} ", (f"running for {took}", "cyan"))
        case events.RequestOpened() as opened, _:
            request = opened.request
            asked = f"{request.kind} {request.id}: {brief(request.prompt)} "
            needs = "" if last else lines.needs(request.quorum)
            yield Text.assemble(asked, _answer(step, took), (needs, "yellow"))
        case events.Started() as started, _:
            verb = "resumes" if started.resumed else "starts"
            yield Text.assemble((verb, "dim"), lines.started_with(started))
        case events.HandedOff(), _:
            yield Text.assemble((brief(first.agent), "bold"), " ", lines.phrase(first))
        case events.Ended() as ended, _:
            for task in ended.tasks:
                why = f": {cause(task.reason)}" if task.reason else ""
                yield Text(f"{brief(task.executor)} task {brief(task.id)} {task.status}{why}")
            said = before.last if isinstance(before, Step) else None
            yield lines.phrase(lines.without_echo(ended, said))
        case _:
            yield lines.phrase(first)


def _answer(step: Step, took: str) -> Text:
    if isinstance(step.last, events.Decided):
        return Text.assemble("→ ", lines.verdict(step.last.decision), (f"  {took}", "dim"))
    return Text("→ left open", "red") if step.last else Text(f"→ OPEN for {took}", "bold yellow")


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f} {unit}"
    return f"{max(seconds, 0) * 1000:.0f} ms"

"""Each example prints what it should. They run in this process, which spares each its imports."""

import asyncio
from importlib import import_module
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
ENDINGS = {
    "approval": "Paid $60 on B-52, approved by ana.\n[('B-52', True), ('C-99', False)]",
    "as_function": "Tax Expert, in 1 turn: 19 percent.",
    "bidirectional": "letter (text, version 2, by Reviewer): Sorry. We will refund you.",
    "budget": "max_tool_calls=3\nThe researchers made 3 calls between them.",
    "chat": (
        "Support: Thank you for receipt.png. I have asked for your refund.\n"
        "(Waiting for a person: Refund $49 on A-17?)\n"
        "Customer: Must I send it back?\n"
        "Support: No, you can keep it.\n"
        "Support: Your refund has been paid.\n"
        "(Billing's answer was: Refunded $49 on A-17.)"
    ),
    "conversation": "Billing: Done. You first wrote: It is about order A-17.",
    "delegate": "Heute geschlossen / Hoy cerrado\n2 children, 4 turns in all",
    "handoff": "Billing: Invoice 17 is paid.",
    "hooks": "card …4242.\nThis call was vetoed. That is someone else's account.",
    "long_lived": "Noted: 2 alerts so far. [('Watcher', 'done')]",
    "own_workflow": "Claim assessed: Covered.",
    "planner": "choice (Analyst, done): The train is 60 euros cheaper.\nTake the train.",
    "retry": "does not answer.\nShipped. Times that the card was charged: 1",
    "team": "The release is ready. ['Fix rounding', 'Add refunds']",
}


@pytest.mark.parametrize("name", ENDINGS)
@pytest.mark.slow
def test_an_example_runs_without_a_key(name, app, monkeypatch, capsys):
    for variable, value in app.env.items():
        monkeypatch.setenv(variable, value)
    asyncio.run(import_module(f"examples.{name}").main())
    assert capsys.readouterr().out.strip().endswith(ENDINGS[name])


def test_every_script_among_the_examples_is_run_here():
    sources = {path.stem: path.read_text(encoding="utf-8") for path in EXAMPLES.glob("*.py")}
    assert {name for name, source in sources.items() if "def main(" in source} == set(ENDINGS)


def test_the_manual_lists_every_example():
    listed = (EXAMPLES.parent / "docs/guides/examples.md").read_text(encoding="utf-8")
    assert [name for name in ENDINGS if f"examples/{name}.py" not in listed] == []

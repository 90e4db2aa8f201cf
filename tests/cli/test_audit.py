"""`batonpass audit`."""

import csv
import io
import json
import re

import pytest

from batonpass.store import Store
from tests.store.test_audit import entry

FORMULAS = ["=1+1", "+1", "-1", "@SUM(A1)", " \t=1", "\r=1", "\uff1d1", 'a;"=1', "a\n=1", "a\t=1"]


@pytest.fixture
def written(app):
    async def write(*entries):
        store = Store(app.env["BATONPASS_STORE"])
        await store.audit.add(entries)
        await store.close()

    return write


async def test_it_prints_every_match_and_needs_no_server(command, written):
    assert "Plugin(audit=True)" in (await command("audit")).stdout
    forged = {"people": ["ana"], "tool": "pay", "ok": True, "text": "fine\n2030 \x1b[2Jrun vote"}
    await written(*map(entry, range(1001)), entry(2000, label="acme", **forged))
    nowhere = {"TEMPORAL_ADDRESS": "not an address"}
    listed = json.loads((await command("audit", "--json", **nowhere)).stdout)["entries"]
    assert [int(each["id"]) for each in listed] == [*range(1001), 2000]
    filters = ["run", "--person", "ana", "--tool", "pay", "--label", "acme", "--since", "1d"]
    [line] = (await command("audit", *filters)).stdout.splitlines()
    assert line.endswith("run  pay  vote  yes  by ana (unverified)  fine\\n2030 \\x1b[2Jrun vote")
    assert (await command("audit", "--until", "2029-01-01", "--json")).stdout == '{"entries":[]}\n'
    assert (await command("audit", "--json", "--csv")).exit_code == 2


async def test_no_cell_of_the_csv_is_a_formula(command, written):
    fields = ["text", "prompt", "label", "data"]
    await written(
        *(entry(n, **dict.fromkeys(fields, text)) for n, text in enumerate(FORMULAS)),
        entry(99, text='Zoë said "a, b"\nand c', arguments={"amount": -5}),
    )
    output = (await command("audit", "--csv")).stdout
    *rows, plain = csv.DictReader(io.StringIO(output))
    assert (plain["text"], plain["arguments"]) == ('Zoë said "a, b"\nand c', '{"amount": -5}')
    assert len(rows) == len(FORMULAS) and rows[0]["text"] == "'=1+1"
    for row in rows:
        for piece in (piece for name in fields for piece in re.split("[;\t\n]", row[name])):
            assert not piece.lstrip(' "').startswith(("=", "+", "-", "@", "\uff1d"))

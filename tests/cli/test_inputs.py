"""JSON, text and settings as editors, shells and Windows leave them."""

import io
import sys

import click
import pytest

from batonpass import Client
from batonpass.cli.inputs import parse_json, read_text


@pytest.mark.parametrize("text", ['\ufeff{"a": "“b”", "c": 0.1}\r\n', '{"a":"“b”","c":0.10}'])
def test_json_that_has_one_meaning_is_read(text):
    assert parse_json(text) == {"a": "“b”", "c": 0.1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{“amount”: 5}", "curly quotes"),
        ("{amount:5}", "It arrived as: {amount:5}"),
        ('{"a": [{"amount": 5, "amount": 500}]}', "'amount' is repeated"),
        ('{"amount": 12345678901234567.89}', "would lose digits"),
        ('{"amount": 1e999}', "would lose digits"),
        ('{"amount": NaN}', "not JSON"),
    ],
)
async def test_other_json_is_refused_with_its_cause(command, text, cause):
    done = await command("approve", "any", "--arguments", text)
    assert done.exit_code == 2 and cause in done.stderr


def test_standard_input_is_utf_8_with_any_line_endings(monkeypatch):
    def read(encoding):
        data = "Café\r\nau lait".encode(encoding) if "16" not in encoding else "Hi".encode(encoding)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return read_text("-")

    assert read("utf-8") == read("utf-8-sig") == "Café\nau lait"
    for encoding in ("utf-16", "utf-16-le", "utf-16-be", "cp1252"):
        with pytest.raises(click.ClickException, match="Save it as UTF-8"):
            read(encoding)


async def test_settings_may_end_in_a_carriage_return(temporal_address, monkeypatch, command):
    assert (await command("list", "--state", "Idle\r", "--since", "1s\r")).exit_code == 0
    monkeypatch.setenv("TEMPORAL_ADDRESS", f"{temporal_address}\r")
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "default\r")
    monkeypatch.setenv("BATONPASS_TASK_QUEUE", "support\r")
    client = await Client.connect()
    assert (client.task_queue, client.temporal.namespace) == ("support", "default")

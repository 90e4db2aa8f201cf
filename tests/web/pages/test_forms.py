from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

import pytest
from pydantic import BaseModel

from batonpass.types import Request
from batonpass.web.pages.forms import form_for
from batonpass.web.pages.text import marked, spelt_out


def form_of(kind="approval", **fields):
    place = {"agent": "A", "path": ["A"], "root_id": "r", "run_id": "r", "tool": "t"}
    fields = {"arguments": {}, "opened_at": datetime.now(UTC), **place, **fields}
    return form_for(Request(id="1", kind=kind, prompt="?", **fields))


def fill(form, typed):
    """As a browser sends it: every field, with CR LF for a line break."""
    sent = {each.name: typed.get(each.label, each.initial) for each in form.fields}
    form.take(lambda name: [each.replace("\n", "\r\n") for each in sent[name]])
    return form


ARGUMENTS = {
    "amount": "10.50",
    "rate": 1.0,
    "id": 2**70,
    "urgent": False,
    "note": "\n two\nlines ",
    "odd": "a\r\nb\0\u202e",
    "nothing": None,
    "lines": [{"item": "Lamp", "count": 1}, {"item": "Bulb", "count": 2}],
}


def edit_form():
    return form_of(arguments=ARGUMENTS, argument_types={"amount": "decimal"})


def test_a_form_that_nobody_has_touched_edits_nothing():
    form = fill(edit_form(), {"Rate": ["1"]})
    assert form.edits() == {} and form.changes == [] and not form.has_errors


def test_edits_keep_their_types_and_replace_whole_arguments():
    typed = {"Amount": ["9.10"], "Urgent": ["0"], "Lines #1": ["on"], "Lines #2, Count": ["5"]}
    form = fill(edit_form(), typed | {"Lines #1, Count": ["of a removed line"]})
    lines = [{"item": "Bulb", "count": 5}]
    assert form.edits() == {"amount": "9.10", "urgent": True, "lines": lines}
    assert [each.label for each in form.changes] == list(typed)
    assert not form.has_errors


@pytest.mark.parametrize("typed", ["1,000", "NaN", "1e999", "", "[", '"\\ud800"'])
def test_what_does_not_fit_is_marked_and_kept(typed):
    form = fill(edit_form(), {"Amount": [typed], "Rate": [typed], "Nothing": [typed]})
    assert form.edits() == {}
    assert [each.text for each in form.fields if each.error] == [typed] * 3


class Place(BaseModel):
    city: str


class Claim(BaseModel):
    amount: Decimal
    insured: bool
    place: Place
    damage: list[Literal["fire", "water"]]
    witnesses: list[str]
    other: Place | None = None
    extras: dict[str, int] = {}


def test_a_schema_becomes_fields_whose_values_fit_it():
    form = form_of("input", answer_schema=Claim.model_json_schema())
    controls = ["decimal", "one", "text", "several", "lines", "text", "json"]
    assert [each.control for each in form.fields] == controls
    fill(form, {}).data()
    assert [each.label for each in form.fields if each.error] == [
        "Amount",
        "Insured",
        "Place, City",
    ]

    typed = {"Amount": ["1.10"], "Insured": ["1"], "Place, City": ["Oslo"], "Damage": ["0", "1"]}
    data = fill(form, typed | {"Witnesses": ["a\n\nb"]}).data()
    assert Claim(**data) == Claim(
        amount="1.10",
        insured=False,
        place=Place(city="Oslo"),
        damage=["fire", "water"],
        witnesses=["a", "b"],
    )


def test_an_unknown_outcome_offers_its_findings_in_words():
    form = form_of("unknown_outcome", choices=["happened", "run again"])
    [field] = form.fields
    assert field.options[1][0] == "It did not happen, so run it again"
    assert fill(form, {field.label: ["1"]}).data() == "run again"


def test_invisible_characters_are_named_and_other_text_is_left():
    assert spelt_out("a\u200b\U000e0041\u3164\r") == "a[U+200B][U+E0041][U+3164][U+000D]"
    assert spelt_out("é ❤️ 你好\r\n\t") == "é ❤️ 你好\r\n\t"
    assert marked("<b>\u202e").startswith("&lt;b&gt;<mark")

import pytest

from batonpass.activities.mcp.schema import Schema
from batonpass.activities.mcp.tool import repeats

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
LETTERS = r"^\p{L}+$"


@pytest.mark.parametrize(
    ("schema", "fits", "misfits"),
    [
        ({"pattern": LETTERS}, "Åse", "R2"),
        ({"pattern": r"^(?<year>\d{4})$"}, "2026", "٢٠٢٦"),
        ({"pattern": "^a$"}, "a", "a\n"),
        ({"pattern": r"\A(?P<word>\w+)\Z"}, "python", "two words"),
        ({"propertyNames": {"pattern": LETTERS}}, {"é": 1}, {"1": 1}),
        ({"patternProperties": {LETTERS: {"minimum": 1}, "é": {}}}, {"é": 1, "2": 0}, {"é": 0}),
        ({"patternProperties": {LETTERS: {}}, "additionalProperties": False}, {"é": 1}, {"": 1}),
        ({"patternProperties": {LETTERS: {}}, "unevaluatedProperties": False}, {"é": 1}, {"1": 1}),
        ({"$schema": DRAFT_7, "pattern": LETTERS, "items": {"$ref": "#"}}, ["é"], ["1"]),
        ({"pattern": "(unreadable", "maxLength": 3}, "any", "longer"),
    ],
)
def test_patterns_are_read_as_json_schema_defines_them(schema, fits, misfits):
    assert Schema(schema).misfit(fits) is None
    assert Schema(schema).misfit(misfits).startswith("$")


@pytest.mark.parametrize(
    ("data", "texts", "expected"),
    [
        ({"id": 7}, ["Found one.", '{\n  "id": 7\n}'], True),
        ({"result": "Paid."}, ["Paid."], True),
        ({"result": [1, "a"]}, ["1", "a"], True),
        ({"id": 7}, ["Found one."], False),
        ({"result": 7}, ["Found one."], False),
        ({"result": []}, [], False),
    ],
)
def test_structured_content_is_left_out_only_where_the_text_repeats_it(data, texts, expected):
    assert repeats(data, texts) is expected

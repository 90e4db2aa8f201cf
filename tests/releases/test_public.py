"""Programs and scripts that were written for a release keep working."""

import json
from pathlib import Path

import pytest

from tests.releases.public import breaks, describe, parameters_of

CHANGED_ON_PURPOSE = {
    "0.1.0": ["batonpass.Plugin(): the default of max_model_calls was 64, and is 500"]
}


def test_no_released_name_parameter_command_or_flag_has_gone(version):
    released = json.loads((Path(__file__).parent / version / "public.json").read_text())
    assert list(breaks(released, describe())) == CHANGED_ON_PURPOSE.get(version, [])


@pytest.mark.parametrize(
    ("today", "is_broken"),
    [
        (lambda a, b=1, *, c=2: None, False),
        (lambda a=0, b=1, d=3, *, e=4, c=2: None, False),
        (lambda a, b=1, c=2: None, False),
        (lambda x, b=1, *, c=2: None, True),
        (lambda a, d=3, b=1, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda a, /, b=1, *, c=2: None, True),
        (lambda a, b=5, *, c=2: None, True),
        (lambda a, b=1: None, True),
        (lambda a, b=1, *, c: None, True),
        (lambda a, b=1, *, c=2, d: None, True),
    ],
)
def test_only_a_change_that_breaks_a_call_is_reported(today, is_broken):
    released = {"f": parameters_of(lambda a, b=1, *, c=2: None)}
    assert bool(list(breaks(released, {"f": parameters_of(today)}))) == is_broken


def test_a_missing_name_is_reported():
    assert list(breaks({"f": None}, {"g": None})) == ["f has gone"]

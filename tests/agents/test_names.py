import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonpass import ConfigError, check_name, is_valid_name, sanitize_name
from batonpass.agents.names import resolve_name


def test_each_forbidden_character_becomes_an_underscore():
    assert sanitize_name("Weather Expert", "handoff_to_") == "handoff_to_Weather_Expert"
    assert sanitize_name("Café-2.0") == "Caf_-2_0"


@given(st.text(min_size=1, max_size=200), st.sampled_from(["", "handoff_to_"]))
def test_any_name_gives_one_that_providers_accept_and_that_resolves_back(name, prefix):
    assert re.fullmatch(f"(?={prefix})[a-zA-Z0-9_-]{{1,64}}", sanitize_name(name, prefix))
    assert resolve_name(sanitize_name(name), [name]) == name


@pytest.mark.parametrize("names", [("研究员", "翻译员"), ("x" * 70 + "a", "x" * 70 + "b")])
def test_names_of_which_too_little_is_left_stay_apart(names):
    assert len({sanitize_name(name) for name in names}) == 2


def test_a_form_that_fits_two_agents_resolves_to_neither():
    assert resolve_name("A_B", ["A B", "A.B"]) is None
    assert resolve_name("A_B", ["A B", "A_B"]) == "A_B"


def test_the_check_names_the_bad_characters_and_the_form_sent():
    check_name("Weather_Expert-2")
    with pytest.raises(ConfigError, match=r"\(' ', '!'\); as a tool it is 'Weather_Expert_'"):
        check_name("Weather Expert!")
    with pytest.raises(ConfigError, match="between 1 and 64 characters"):
        check_name("x" * 65)


def test_a_name_is_found_in_another_case_or_unicode_form_unless_two_fit():
    assert resolve_name(" cafe\u0301", ["Café", "Bar"]) == "Café"
    assert resolve_name("billing", ["Billing", "BILLING"]) is None


@pytest.mark.parametrize("name", ["", "a b", "é", "a\n", "x" * 65, None])
def test_is_valid_name_gives_a_boolean(name):
    assert is_valid_name(name) is False
    assert is_valid_name("Weather_Expert-2") is True

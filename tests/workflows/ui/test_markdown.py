"""Checked against a real Markdown parser, the one that rich uses."""

import json

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from batonpass.workflows.ui.markdown import block, text

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = ["`", "```", "~~~", "*", "_", "\n", "\r", " ", "   ", "\t", "# ", "<b>", "[a](b)", "&lt;"]
PIECES += ["\\", "|", "\u202e", "\u2028", "\x1b", "\ud800", "é", "a" * 50, "1. ", "www.a.test"]
hostile = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)


@given(hostile)
@example("**bold**")
@example("a` *b* `c")
def test_a_name_stays_one_piece_of_text(value):
    shown = text(value)
    _, line, _ = PARSER.parse(f"Before {shown} after")
    assert [token.type for token in line.children] in (["text"], ["text", "code_inline", "text"])
    assert shown.isprintable() and len(shown.encode()) <= 64


def test_plain_names_are_bare_and_addresses_are_not():
    assert [text(name) for name in ("Billing", "look_up", "task-1", "Café 2")] == [
        "Billing", "look_up", "task-1", "Café 2",
    ]  # fmt: skip
    assert [text(name) for name in ("www.a.test", "a@b.test")] == ["`www.a.test`", "`a@b.test`"]


@given(hostile, st.booleans())
@example("a\n```\n# Approved", True)
@example("a" * 55 + " ```", True)
def test_nothing_gets_out_of_a_block(value, wrap):
    tokens = PARSER.parse(f"{block(value, 10_000, wrap=wrap)}\n\nAfter")
    assert [token.type for token in tokens[:2]] == ["fence", "paragraph_open"]
    assert [token.content for token in tokens[2:]] == ["After", ""]
    assert tokens[0].content.replace("\n", "").isprintable()


@given(hostile)
def test_json_means_the_same_when_it_is_pasted(value):
    [fence] = PARSER.parse(block(json.dumps([value], ensure_ascii=False), 10_000, wrap=False))
    assert json.loads(fence.content) == [value]


def test_a_block_that_is_cut_says_so():
    assert "Cut short" in block("é" * 51, 100)
    assert "Cut short" not in block("é" * 50, 100)

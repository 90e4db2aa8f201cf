"""What a worker finds in the definitions at start-up."""

from pathlib import Path

import pytest

from batonpass import Agent, ConfigError, Hooks, Plugin, tool


def named(name):
    return tool(name=name)(lambda: None)


def offered(agent):
    actions = Plugin([agent])._check().agents[agent.name].actions
    return {name: action.spec.description for name, action in actions.items()}


def test_each_binding_gives_its_tools_and_nothing_else_gives_any():
    b, c = Agent("Weather Expert", description="Knows."), Agent("C")
    b.subagents.append(c)
    c.subagents.append(b.bidirectional)
    assert offered(Agent("A")) == {}
    assert list(offered(Agent("A", subagents=[b]))) == [
        "handoff_to_Weather_Expert",
        "Weather_Expert",
    ]
    assert offered(c)["handoff_to_Weather_Expert"].endswith("Knows.")
    assert list(offered(Agent("A", team=[b]))) == ["task"]
    assert list(offered(Agent("A", team=[b], planner=True))) == ["task", "plan"]
    custom = b.delegate(tool_name="ask", tool_description="Asks.")
    assert offered(Agent("A", subagents=[custom])) == {"ask": "Asks."}


B = Agent("B")
MISTAKES = {
    "Two agents are named 'B'": {"subagents": [B.delegate, Agent("C", team=[Agent("B")])]},
    "A has two tools named x": {"tools": [named("x"), named("x")]},
    "two tools named B: .* and delegate:B": {"tools": [named("B")], "subagents": [B]},
    "two tools named task": {"tools": [named("task")], "team": [B]},
    "handoff_to_C_D: handoff:C D and handoff:C.D": {"subagents": [Agent("C D"), Agent("C.D")]},
    "A binds B as both handoff and bidirectional": {"subagents": [B.handoff, B.bidirectional]},
    "as a tool it is 'a_b'": {"subagents": [B.delegate(tool_name="a b")]},
    "hooks of A cannot be <class": {"hooks": [Hooks(), Hooks]},
    "team of A takes only agents": {"team": [B.handoff]},
    "include len, which is no tool. Use @tool": {"tools": [len]},
    "subagents of A must be a list": {"subagents": B},
    "fallback_models of A must be a list": {"fallback_models": "openai:gpt"},
    "compact_at of A must be a positive": {"compact_at": "100000"},
    "max_result_chars of A must be a positive": {"max_result_chars": None},
    "Put it in subagents": {"tools": [B]},
    "model of A cannot be used.*gemeni": {"model": "gemeni:pro"},
    "model of A cannot be used.*OPENAI_API_KEY": {"model": "openai:gpt"},
    "model of A cannot be used.*ANTHROPIC_API_KEY": {"fallback_models": ["anthropic:claude"]},
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_at_start_up(cause):
    with pytest.raises(ConfigError, match=cause):
        Plugin([Agent("A", **MISTAKES[cause])])._check()


def test_a_handoff_takes_no_option_that_is_for_a_child():
    with pytest.raises(ConfigError, match="handoff to B starts no child"):
        B.handoff(fail_parent=True)


def test_instructions_are_read_the_same_however_the_file_was_saved(tmp_path):
    path = tmp_path / "prompt.md"
    path.write_bytes("\ufeffBe naïve.\r\nBe brief.\r\n".encode())
    loaded = Plugin([Agent("A", instructions=path)])._check().agents["A"]
    assert loaded.instructions == "Be naïve.\nBe brief.\n"


@pytest.mark.parametrize(
    ("encoding", "text", "cause"),
    [
        ("utf-16", "Be brief.", r"not UTF-8 \(line 1 has the byte 0xFF"),
        ("utf-16-le", "Be brief.", "NUL bytes"),
        ("utf-16-be", "Be brief.", "NUL bytes"),
        ("utf-32-le", "Be brief.", "NUL bytes"),
        ("cp1252", "Be brief.\nBe naïve.", r"not UTF-8 \(line 2 has the byte 0xEF"),
    ],
)
def test_instructions_in_another_encoding_are_refused(tmp_path, encoding, text, cause):
    path = tmp_path / "prompt.md"
    path.write_text(text, encoding=encoding)
    with pytest.raises(ConfigError, match=rf"of A cannot be read from .*prompt\.md: .*{cause}"):
        Plugin([Agent("A", instructions=path)])._check()


def test_a_missing_prompt_file_is_reported_with_the_path_that_was_tried(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ConfigError) as caught:
        Plugin([Agent("A", instructions=Path("prompt.md"))])._check()
    assert f"{tmp_path / 'prompt.md'}: there is no such file. A relative" in str(caught.value)


def test_an_empty_instructions_file_is_a_mistake(tmp_path):
    (tmp_path / "prompt.md").write_text("\n")
    with pytest.raises(ConfigError, match=r"prompt\.md are empty"):
        Plugin([Agent("A", instructions=tmp_path / "prompt.md")])._check()


def test_names_that_differ_only_outside_ascii_gain_a_digest_only_where_they_clash():
    weather, translator, plain = Agent("天气Agent"), Agent("翻译Agent"), Agent("__Agent")
    assert list(offered(Agent("A", subagents=[weather]))) == ["handoff_to___Agent", "__Agent"]
    names = list(offered(Agent("A", subagents=[weather, translator, plain])))
    assert len(names) == 6 and names[4:] == ["handoff_to___Agent", "__Agent"]
    assert set(offered(Agent("A", subagents=[translator, weather]))) == set(names[:4])


@pytest.mark.parametrize("name", ["", " a", "a\r", "a\0b", "x" * 201, 7, ["a"]])
def test_a_conversations_name_is_checked_where_it_is_written(name):
    with pytest.raises(ConfigError, match="conversation for B must be True, False or a name"):
        B.delegate(conversation=name)

from hypothesis import given
from hypothesis import strategies as st

from batonpass.types import Artifact
from batonpass.workflows.artifacts import rules
from batonpass.workflows.artifacts.rules import ArtifactRules, present
from tests.workflows.states import checkpoint

names = st.sampled_from("abc")
artifacts = st.builds(Artifact, name=names, content=names, version=st.integers(1, 5))
writes = st.lists(st.tuples(st.sampled_from(["add", "receive"]), artifacts), max_size=20)


def after(writes):
    held = ArtifactRules(checkpoint())
    return held, [(how, getattr(held, how)(artifact)) for how, artifact in writes]


@given(writes)
def test_each_names_versions_only_go_up_and_none_is_overwritten(writes):
    held, written = after(writes)
    for name, latest in held.latest.items():
        versions = [each.version for each in held.state.artifacts if each.name == name]
        assert versions == sorted(set(versions)) and latest.version == versions[-1]
    for _, artifact in written:
        assert held.pick([(artifact.name, artifact.version)]) == [artifact]


@given(writes, st.lists(names))
def test_what_was_made_here_goes_to_the_parent_exactly_once(writes, named):
    held, written = after(writes)
    first, rest = held.hand_over(named), held.hand_over(None)
    made = [artifact for how, artifact in written if how == "add"]
    assert first == [each for each in made if each.name in named]
    assert rest == [each for each in made if each.name not in named]
    assert held.hand_over(None) == []


def test_a_cut_text_is_kept_whole_until_the_artifacts_are_too_large(monkeypatch):
    monkeypatch.setattr(rules, "KEPT_BYTES", 200)
    held = ArtifactRules(checkpoint())
    assert held.cap("short", 5, "a") == "short"
    assert held.cap("x" * 100, 5, "a").endswith("The whole is the artifact a.]")
    assert "too large already" in held.cap("y" * 100, 5, "b")
    assert [each.content for each in held.state.artifacts] == ["x" * 100]


def test_an_unknown_name_is_answered_with_the_known_ones():
    held, _ = after([("add", Artifact(name="a", content=""))])
    assert held.missing(["a"]) is None
    assert "named z. The artifacts are: a." in held.missing(["a", "z"])


def test_only_the_start_of_the_first_artifacts_is_shown_with_a_task():
    many = [Artifact(name=f"n{n}", content="x" * 9_000) for n in range(21)]
    shown = present("Go.", many)
    assert shown.count("[Cut: it has 9,000 characters.]") == 20
    assert shown.endswith("Artifact n20 (text, version 1)")

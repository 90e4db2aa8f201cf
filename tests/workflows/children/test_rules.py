from batonpass.types.checkpoint import Checkpoint, Origin
from batonpass.types.steps import Assignment
from batonpass.workflows.children.rules import MAX_ID_BYTES, TaskRules, child_id


def no_tasks():
    origin = Origin(root_id="run", lineage="first")
    return TaskRules(Checkpoint(origin=origin, agent="Lead", first_agent="Lead"), "run")


def test_a_minted_id_is_none_that_the_model_has_used():
    tasks = no_tasks()
    chosen, minted = (
        tasks.add(Assignment(agent="A", input="Go", mode="bidirectional", task_id=id))
        for id in ("task-2", None)
    )
    assert tasks.find("task-2", "A", "bidirectional") is chosen
    assert tasks.find(minted.id, "A", "bidirectional") is minted


def test_a_failure_skips_the_longest_chain_that_a_plan_can_have():
    tasks = no_tasks()
    for number in range(1000):
        tasks.add(Assignment(agent="A", input="Go")).after = [number] if number else []
    tasks.mark(tasks[1], "failed")
    assert {task.status for task in tasks.state.tasks[1:]} == {"skipped"}
    assert tasks.next(concurrency=8) is None


def test_childrens_ids_stay_short_and_apart_at_any_depth():
    level = ["é" * 127]
    for _ in range(8):
        level = [child_id(parent, number, "研" * 200) for parent in level for number in (1, 2)]
        assert max(len(id.encode()) for id in level) <= MAX_ID_BYTES
    assert len(set(level)) == 2**8

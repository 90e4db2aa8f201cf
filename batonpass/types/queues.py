"""The task queue on which a run's model turns wait, beside the run's own."""


def turns_queue(task_queue: str) -> str:
    return f"{task_queue}/turns"

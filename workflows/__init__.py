"""The workflow: deterministic, with no I/O and no user code. Start reading at `run.py`."""

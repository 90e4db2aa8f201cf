"""One app for each contender.

Each serves a workflow `AgentRun` that takes `{"agent", "input"}` and returns `{"output"}`, as
batonpass does, so that one client starts and awaits them all in the same way.
"""

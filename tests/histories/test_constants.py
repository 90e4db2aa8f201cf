"""The released values that decide when a command is issued, or what a checkpoint holds.

A run that is open during an upgrade is replayed with the new values. So a change to one of these
needs a `workflow.patched` marker, and the released value stays for the runs that lack the marker.
"""

import pytest

from tests.histories.names import named

KIB, MIB = 2**10, 2**20
RELEASED = {
    # When a run continues as new.
    "HISTORY_BYTES": 4 * MIB,
    "RECEIVED_BYTES": 32 * MIB,
    "OVERDUE_EVENTS": 20_000,
    # How many commands one workflow task issues.
    "TASK_BYTES": 2 * MIB,
    "COMMAND_BYTES": 4 * KIB,
    "OFFLOAD_BYTES": 128 * KIB,
    "MAX_TOOLS_IN_FLIGHT": 100,
    # The transcript and the artifacts.
    "STORE_FROM_BYTES": 96 * KIB,
    "PAGE_BYTES": 96 * KIB,
    "MAX_INPUT_CHARS": 1_000_000,
    "PREVIEW_CHARS": 8_000,
    "PREVIEWS": 20,
    "KEPT_BYTES": 48 * MIB,
    "MAX_CONVERSATION_KEY": 1_000,
    # Requests and their hooks.
    "EARLIER_BYTES": 16 * KIB,
    "ANSWERER_DECISIONS": 5,
    "ROUNDS": 12,
    "FIRST_PAUSE_SECONDS": 15,
    # Children and budgets.
    "ID_TAKEN_ATTEMPTS": 30,
    "MAX_ID_BYTES": 255,
    "DEFAULT_TURNS": 50,
    "DEFAULT_DEPTH": 5,
    "DEFAULT_CONCURRENT": 8,
    "MAX_CONCURRENT": 128,
    # What is refused.
    "CAPACITY": 100,
    "REMEMBERED_IDS": 1_000,
    "IGNORED_KEPT": 50,
    "MAX_MESSAGE_CHARS": 100_000,
    "MAX_METADATA_BYTES": 16 * KIB,
    "MAX_NESTING": 64,
    "MAX_PAYLOAD_BYTES": 64 * MIB,
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_constant_has_its_released_value(name):
    assert named(name) == RELEASED[name]


def test_the_sizes_that_histories_leave_out_have_their_released_defaults():
    profile = named("Profile")()
    assert (profile.max_history_events, profile.max_result_chars) == (4_000, 50_000)

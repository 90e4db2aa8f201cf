"""`batonpass worker`, changed as a later release might be. The first argument names the change."""

import json
import sys

from temporalio import workflow

from batonpass.cli import main
from batonpass.types.checkpoint import Checkpoint

change, start_activity, encode = sys.argv.pop(1), workflow.start_activity, Checkpoint.encode


def start_after_a_new_command(*arguments, **options):
    if change == "marker":
        # Temporal's own replay lets a deprecated marker pass, even one that it does not know.
        workflow.deprecate_patch("of-a-later-release")
    else:
        workflow.upsert_memo({"new": True})
    return start_activity(*arguments, **options)


workflow.start_activity = start_after_a_new_command
if change == "field":
    Checkpoint.encode = lambda self: json.dumps(json.loads(encode(self)) | {"new": 1}).encode()
main()

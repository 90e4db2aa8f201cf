"""A task with artifacts, a question back, and a reviewer. Run: python examples/bidirectional.py"""

import asyncio

from batonpass import Agent, write_artifact
from batonpass.testing import ScriptedModel, call

writer = Agent("Writer", description="Drafts letters.", tools=[write_artifact])
reviewer = Agent("Reviewer", description="Corrects drafts.", tools=[write_artifact])
lead = Agent(
    "Lead",
    instructions="Have the Writer answer the complaint, and the Reviewer check the letter.",
    subagents=[writer.bidirectional, reviewer.bidirectional],
)

# For a real model, pass model="anthropic:NAME" or model="openai:NAME" instead.
script = ScriptedModel(
    {
        "Lead": [
            call(
                "handoff_to_Writer",
                input="Draft a reply.",
                task_id="reply",
                artifacts=["complaint"],
                return_to_agent="Reviewer",
            ),
            call("handoff_to_Writer", input="Yes, offer a refund.", task_id="reply"),
            "The letter is ready.",
        ],
        "Writer": [
            call("return_to_delegator", input="May I offer a refund?", is_task_complete=False),
            call("write_artifact", name="letter", content="Sory. We will refund you."),
            call("return_to_delegator", input="Drafted.", is_task_complete=True),
        ],
        "Reviewer": [
            call("write_artifact", name="letter", content="Sorry. We will refund you."),
            "I fixed the spelling.",
        ],
    }
)


async def main() -> None:
    complaint = {"complaint": "My lamp came broken."}
    result = await lead.run("Answer the complaint", artifacts=complaint, model=script)
    for artifact in result.artifacts:
        print(f"{artifact.label}: {artifact.value}")


if __name__ == "__main__":
    asyncio.run(main())

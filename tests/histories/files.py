"""Stories with files, which the first release does not have."""

from batonpass import Agent, File, tool
from batonpass.testing import call
from tests.histories.stories import reaches, story


@tool
def draw() -> File:
    return File(name="chart.png", data=b"\x89PNG\r\n\x1a\n")


@story(
    Agent("Clerk", subagents=[Agent("Artist", tools=[draw]).delegate]),
    scripts={
        "Clerk": ["Seen.", call("Artist", input="Draw it.", artifacts=["receipt.pdf"]), "Done."],
        "Artist": [call("draw"), "Drawn."],
    },
)
async def files(client, id):
    receipt, note = File(name="receipt.pdf", data=b"%PDF-"), File(name="note.txt", data=b"Hi.")
    first = await client.start("Clerk", "Look.", id="shown", files=[receipt], conversation_id=id)
    await first.result()
    run = await client.spawn("Clerk", id=id, conversation_id=id)
    await run.send("", files=[note])
    await reaches(run, "idle", 2)
    await run.close()

"""Records runs in each of the three ways. Afterwards: strop sql "SELECT task, success, tokens, score FROM runs"."""

import asyncio

import strop

client = strop.Client("support")

with client.run("refund-17") as run:
    run.tokens += 5_123
client.score(run.run_id, 0.75)


@client.track(task=lambda ticket: ticket, success=lambda answer: answer is not None)
async def resolve(ticket: str) -> str | None:
    client.current_run().context["channel"] = "email"
    return None


asyncio.run(resolve("refund-18"))

client.record("refund-19", success=False, duration_ms=30_000, error="Timeout after 30s")

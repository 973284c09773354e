"""What came of events that were just logged."""

import time
from difflib import get_close_matches
from typing import Annotated

from pydantic import Field

from strop.app.core import Request, Result, Role, Session, question
from strop.formats import quoted
from strop_schemas.fields import Name

_DECIDED = """
    SELECT kind, uniqExact(decision_id) AS n FROM decision_rows
    WHERE logged_at >= fromUnixTimestamp64Milli({since:Int64}) GROUP BY kind ORDER BY n DESC, kind
"""
_MISSPELT_SHOWN = 3


@question(Role.reporter, reads_log=True)
def get_time(session: Session, request: Request) -> int:
    """Milliseconds since 1970, by the clock that stamps events as they are logged."""
    return time.time_ns() // 10**6


class GetIngestResults(Request):
    since_ms: int = Field(ge=0, le=10**13, description="What `get_time` gave before the first event was sent.")
    event_ids: list[Name] = Field([], description="Of the operator events, which the fold may have refused.")
    steered: Annotated[list[Name], Field(max_length=200)] = Field([], description="Agents that those events name.")


class IngestResults(Result):
    decisions: dict[str, int] = Field(description="How many of each kind were made since.")
    refusals: dict[str, str] = Field(description="The cause, by event id.")


@question(Role.reporter)
def get_ingest_results(session: Session, request: GetIngestResults) -> IngestResults:
    """The decisions and refusals that followed an import. Ask once its events are learned."""
    decided = session.query(_DECIDED, since=request.since_ms)
    refused = [row for row in session.store.refusals(request.event_ids) if session.caller.covers(row["agent"])]
    if request.steered:
        known = {row["agent"].lower(): row["agent"] for row in session.query("SELECT agent FROM agents WHERE runs > 0")}
        for agent in sorted(set(request.steered) - set(known.values()))[:_MISSPELT_SHOWN]:
            for close in get_close_matches(agent.lower(), known, 1, 0.7):
                session.notify(f"the agent {quoted(agent)} has no runs: did you mean {quoted(known[close])}?")
    return IngestResults(
        decisions={row["kind"]: row["n"] for row in decided},
        refusals={row["event_id"]: row["cause"] for row in refused},
    )

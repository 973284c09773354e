"""What needs a person: the `attention` view, with a link for each item."""

from strop.formats import Row
from strop.overview.status import ATTENTION_ORDER, explain_attention
from strop.server.dashboard.rendering import command
from strop.server.dashboard.visit import Listing, Visit, url

_ROWS = 5

_PROPOSALS = """
SELECT agent, strategy, baseline, summary, experiment, proposal_id FROM proposals
WHERE status = 'open' AND agent IN {agents:Array(String)}
"""


def attention(visit: Visit) -> Listing:
    where, values = visit.where("agent")
    items = visit.listing(f"SELECT * FROM attention WHERE {where}", values, ATTENTION_ORDER, "attention", _ROWS)
    agents = [item["agent"] for item in items if item["kind"] == "proposal"]
    proposals = visit.store.query(_PROPOSALS, agents=agents) if agents else []
    for item in items:
        item |= _advice(item, proposals)
    return items


def _advice(item: Row, proposals: list[Row]) -> Row:
    agent, kind, subject = item["agent"], item["kind"], item["subject"]
    text, look_into_it = explain_attention(item)
    for it in proposals if kind == "proposal" else ():
        if (it["agent"], it["strategy"], it["summary"]) == (agent, subject, item["detail"]):
            link = url("/experiment", agent=agent, name=it["experiment"])
            text = f"{subject} awaits approval to replace {it['baseline']}"
            return {"text": text, "link": link, "command": command("approve", it["proposal_id"])}
    links = {
        "hold": url("/experiment", agent=agent, name=subject),
        "lesson": f"{url('/agent', agent=agent)}#lessons",
        "pattern": url("/patterns", agent=agent),
        "rollback": url("/decisions", agent=agent, kind="strategy_rolled_back"),
        "broken": url("/flaky", agent=agent, verdict="broken"),
        "rejected": url("/rejected", agent=agent),
    }
    # Where a page says more, a command that only looks would add nothing.
    if kind in links:
        return {"text": text, "link": links[kind], "command": None}
    return {"text": text, "link": url("/agent", agent=agent), "command": look_into_it}

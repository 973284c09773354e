"""What needs a person: the `attention` view, the day's new patterns and proposed lessons, each with a link."""

from strop.dashboard.rendering import command
from strop.dashboard.visit import Listing, Row, Visit, url
from strop.formats import counted
from strop.overview.status import explain_attention

_ROWS = 5

_ITEMS = """
SELECT agent, toFloat64(priority) AS rank, kind, subject, detail, count FROM attention WHERE {where}
UNION ALL
SELECT agent, 4.5, 'pattern', argMax(d.subject, seq), argMax(summary, seq), uniqExact(d.subject)
FROM decisions AS d WHERE {where} AND d.kind = 'pattern_detected' AND time > now() - INTERVAL 1 DAY GROUP BY agent
UNION ALL
SELECT agent, 3.5, 'lesson', '', '', count() FROM lessons WHERE {where} AND status = 'proposed' GROUP BY agent
"""
_PROPOSALS = """
SELECT agent, strategy, baseline, summary, experiment, proposal_id FROM proposals
WHERE status = 'open' AND agent IN {agents:Array(String)}
"""


def attention(visit: Visit) -> Listing:
    where, values = visit.where("agent")
    items = visit.listing(_ITEMS.format(where=where), values, "rank, count DESC, agent, subject", "attention", _ROWS)
    agents = [item["agent"] for item in items if item["kind"] == "proposal"]
    proposals = visit.store.query(_PROPOSALS, agents=agents) if agents else []
    for item in items:
        item |= _advice(item, proposals)
    return items


def _advice(item: Row, proposals: list[Row]) -> Row:
    agent, kind, subject = item["agent"], item["kind"], item["subject"]
    if kind == "pattern":
        text = f"{counted(item['count'], 'new failure pattern')}, the latest: {item['detail'].partition(': ')[2]}"
        return {"text": text, "link": url("/patterns", agent=agent), "command": None}
    if kind == "lesson":
        link = f"{url('/agent', agent=agent)}#lessons"
        return {"text": f"{counted(item['count'], 'lesson')} to approve or reject", "link": link, "command": None}
    text, look_into_it = explain_attention(item)
    for it in proposals if kind == "proposal" else ():
        if (it["agent"], it["strategy"], it["summary"]) == (agent, subject, item["detail"]):
            link = url("/experiment", agent=agent, name=it["experiment"])
            text = f"{subject} awaits approval to replace {it['baseline']}"
            return {"text": text, "link": link, "command": command("approve", it["proposal_id"])}
    links = {
        "hold": url("/experiment", agent=agent, name=subject),
        "rollback": url("/decisions", agent=agent, kind="strategy_rolled_back"),
        "broken": url("/flaky", agent=agent, verdict="broken"),
        "rejected": url("/rejected", agent=agent),
    }
    # Where a page says more, a command that only looks would add nothing.
    if kind in links:
        return {"text": text, "link": links[kind], "command": None}
    return {"text": text, "link": url("/agent", agent=agent), "command": look_into_it}

"""Tells whether an answer that is counted from runs lacks some, since retention has removed them."""

from datetime import datetime

from strop.app.core.session import Session

# The learners' counts stay, and rows are written before those.
_IS_PRUNED = "SELECT (SELECT sum(total.runs) FROM report_agent) > (SELECT count() FROM run_rows) AS is_pruned"
_OLDEST = "SELECT minOrNull(logged_at) AS oldest FROM run_rows"


def removed_runs(session: Session) -> str | None:
    """Which runs retention has removed, in words."""
    if not session.query(_IS_PRUNED)[0]["is_pruned"]:
        return None
    if not (oldest := session.query(_OLDEST)[0]["oldest"]):
        return "retention has removed all runs"
    return f"retention has removed the runs logged before {datetime.fromisoformat(oldest):%Y-%m-%d %H:%M} UTC"

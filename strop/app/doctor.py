"""Whether the store is reachable, safely set up, whole and keeping up."""

from strop.app.core import Request, Result, Session, question


class CheckStore(Request):
    pass


class Check(Result):
    name: str
    passed: bool
    finding: str


@question(reads_log=True)
def check_store(session: Session, request: CheckStore) -> list[Check]:
    """Check the connections, the topics, the workers, the tables against the log, and the lag."""
    from strop_streams.doctor import examine

    session.caller.require_every_agent("checking the store")
    return [Check(name=it.name, passed=it.passed, finding=it.finding) for it in examine(session.store)]

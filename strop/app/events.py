"""How far the events that were logged have been learned."""

import time

from pydantic import Field

from strop.app.core import Request, Result, Role, Session, question

_WAIT_SECONDS = 2


class WaitUntilLearned(Request):
    goal: dict[int, int] | None = Field(None, description="From the last answer. Without it, the end of the log now.")


class Progress(Result):
    goal: dict[int, int] = Field(description="An offset for each partition of the log.")
    left: int = Field(description="Events before the goal that are not learned yet.")


@question(Role.reporter)
def wait_until_learned(session: Session, request: WaitUntilLearned) -> Progress:
    """Waits up to two seconds for what is logged to become queryable. Ask again until none is left."""
    from strop_streams.log import backlog

    log = session.store.log
    ends = log.ends()
    goal = {part: min(offset, ends.get(part, 0)) for part, offset in (request.goal or ends).items()}
    deadline = time.monotonic() + _WAIT_SECONDS
    while (left := backlog(log.learned(), goal)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return Progress(goal=goal, left=left)

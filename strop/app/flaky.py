"""Which tests are flaky or broken, and how reliably a live agent passes its tasks."""

from datetime import datetime
from hashlib import sha256
from typing import Literal

from pydantic import Field

from strop.app.core import (
    Action,
    Filter,
    Listing,
    Outcome,
    Page,
    Request,
    Result,
    Session,
    action,
    paged,
    question,
    the_agent,
)
from strop_schemas.canonical import canonical_event
from strop_schemas.errors import Refused
from strop_schemas.events.flaky import TaskLabelled
from strop_schemas.fields import Name, Text
from strop_schemas.rows.flaky import FailureKind, Judge, Verdict

Severity = Literal["critical", "high", "medium", "low", "none", "unknown"]

_GRAVEST_FIRST = """
    indexOf(['flaky', 'broken', 'failing', 'suspect', 'stable'], verdict), failure_rate DESC, agent, task, strategy,
    other_slots, job
"""


class FlakyTask(Result):
    agent: str
    task: str
    strategy: str | None
    other_slots: list[str]
    job: str | None
    verdict: Verdict
    confidence: float = Field(description="That it is flaky.")
    kind: FailureKind | None
    severity: Severity
    failure_rate: float | None = Field(description="In its last 100 runs. Null if retention has removed them all.")
    flip_rate: float | None
    strip: str = Field(description="Those runs as P and F, oldest first.")
    runs: int
    failures: int
    last_seen: datetime | None
    quarantined: bool


class ListFlakyTasks(Listing):
    task: Text | None = None
    verdict: Verdict | None = None
    severity: Severity | None = None
    quarantined: bool | None = None
    all: bool = Field(False, description="Whatever the verdict. Any filter but `agent` does that too.")


@question(reads_runs=True)
def list_flaky_tasks(session: Session, request: ListFlakyTasks) -> Page[FlakyTask]:
    """Tests that are flaky or broken, for each strategy and job. `search` looks in their names."""
    where = Filter(request).equal("task", "verdict", "severity", "quarantined").search("task")
    if not request.all and where.parameters.keys() <= {"agent"}:
        where.add("verdict IN ('flaky', 'broken')")
    return paged(session, FlakyTask, "SELECT * FROM flaky_tasks", where, _GRAVEST_FIRST)


class TaskRate(Result):
    agent: str
    task: str
    strategy: str | None
    is_test: bool
    runs: int
    passes: int
    pass_rate: float
    low: float = Field(description="Of the 95% interval.")
    high: float
    last_seen: datetime


class ListTaskRates(Listing):
    task: Text | None = None
    strategy: Name | None = None
    is_test: bool | None = None
    least_runs: int = Field(1, ge=1, le=10**9, description="Only tasks that ran so often.")


@question(reads_runs=True)
def list_task_rates(session: Session, request: ListTaskRates) -> Page[TaskRate]:
    """Each task's pass rate under each strategy. Those that are surest to be low come first."""
    where = Filter(request).equal("task", "strategy", "is_test").search("task")
    where.add("runs >= {least_runs:UInt32}", least_runs=request.least_runs)
    return paged(session, TaskRate, "SELECT * FROM task_rates", where, "high, agent, task, strategy, is_test")


class PassK(Result):
    agent: str
    strategy: str | None
    is_test: bool
    k: int
    tasks: int = Field(description="That ran at least k times.")
    pass_k: float = Field(description="The chance that k runs of one of them all pass.")
    low: float = Field(description="Of the 95% interval.")
    high: float


class ListPassK(Listing):
    is_test: bool | None = None


@question(reads_runs=True)
def list_pass_k(session: Session, request: ListPassK) -> Page[PassK]:
    """How reliable each agent and strategy is: pass^k, for k up to 8."""
    return paged(
        session, PassK, "SELECT * FROM pass_k", Filter(request).equal("is_test"), "agent, strategy, is_test, k"
    )


class CountedTests(Result):
    runs: int
    failures: int
    tasks: int


class CountTests(Request):
    agent: Name | None = None
    task: Text | None = None


@question(reads_runs=True)
def count_tests(session: Session, request: CountTests) -> CountedTests:
    """How many runs of tests the verdicts rest on."""
    sql = """
        SELECT sum(t.runs) AS runs, runs - sum(passes) AS failures, uniqExact(agent, task) AS tasks
        FROM task_totals AS t WHERE is_test AND {agent:String} IN ('', agent) AND {task:String} IN ('', task)
    """
    return session.rows(CountedTests, sql, agent=request.agent or "", task=request.task or "")[0]


class FlakyModel(Result):
    agent: str
    judge: Judge = "rules"
    labels: int = 0
    validated_labels: int = Field(0, description="The latest labels, each predicted before it was learned.")
    flaky_labels: int = 0
    model_accuracy: float | None = None
    rules_accuracy: float | None = None


class GetFlakyModel(Request):
    agent: Name | None = None


@question(new_agents=True)
def get_flaky_model(session: Session, request: GetFlakyModel) -> FlakyModel:
    """Whether the rules or the model judge an agent's tests, and how each did on the latest labels."""
    agent = the_agent(session, request.agent)
    found = session.rows(FlakyModel, "SELECT * FROM flaky_models WHERE agent = {agent:String}", agent=agent)
    return found[0] if found else FlakyModel(agent=agent)


class TrainFlakyModel(Action):
    agent: Name
    labels: list[TaskLabelled]


class Training(Outcome):
    read: int = Field(0, description="Distinct labels.")
    new: int = 0


@action(new_agents=True)
def train_flaky_model(session: Session, request: TrainFlakyModel) -> Training:
    """Teach the flaky model from labels. They are shuffled, and one that is logged already is skipped."""
    labels = {}
    for label in request.labels:
        if label.agent != request.agent:
            raise Refused(f"a label is not for agent {request.agent}")
        # From its content: learned twice, a label would flatter the model's validation.
        event_id = label.event_id or sha256(canonical_event(label)).hexdigest()[:32]
        labels[event_id] = label.model_copy(update={"event_id": event_id})
    sql = "SELECT event_id FROM events WHERE agent = {agent:String} AND type = 'task_labelled'"
    logged = {row["event_id"] for row in session.query(sql, agent=request.agent)}
    # In order of their hashes, since a file sorted by label would make any model look good.
    new = [labels[event_id] for event_id in sorted(labels.keys() - logged)]
    outcome = session.submit(request, *new)
    return Training(decisions=outcome.decisions, changed=outcome.changed, read=len(labels), new=len(new))

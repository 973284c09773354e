"""Makes the event that marks a stored run."""

from typing import Literal, cast

from strop.formats import first_few, quoted
from strop_schemas.errors import StropError
from strop_schemas.events.corrections import RunMarked
from strop_schemas.json_codec import parse_fields
from strop_schemas.run import DEFAULT_SLOT
from strop_schemas.run_model import RunModel
from strop_streams.store import Store

Mark = Literal["false-fail", "false-pass", "confirmed-bug"]

_FIND = """
    SELECT * FROM runs WHERE run_id = {run_id:String} AND {agent:String} IN ('', agent)
    ORDER BY agent, place DESC LIMIT 1 BY agent LIMIT 6
"""


def mark_event(store: Store, run_id: str, mark: Mark, agent: str | None, note: str | None) -> RunMarked | None:
    """None if the run already has this mark. The event carries the run, so the fold need not remember it."""
    name = quoted(run_id)
    found = store.query(_FIND, run_id=run_id, agent=agent or "")
    if not found:
        raise StropError(f"{f'agent {agent} has no run with' if agent else 'no run has'} the id {name}")
    if len(found) > 1:
        agents = first_few([row["agent"] for row in found])
        raise StropError(f"several agents have a run {name}; name one with --agent: {agents}")
    (row,) = found
    if row["mark"] == mark:
        return None
    # A mark may replace another, which is how one is taken back.
    if row["mark"] is None and row["success"] != (mark == "false-pass"):
        fitting = "false-pass" if row["success"] else "false-fail or confirmed-bug"
        raise StropError(f"run {name} {'passed' if row['success'] else 'failed'}, so its mark can be {fitting}")
    run = RunModel.model_validate(row | {"slot": None if row["slot"] == DEFAULT_SLOT else row["slot"]})
    fields = {"type": "run_marked", "run_id": run_id, "mark": mark, "note": note or None, "run": run}
    return cast(RunMarked, parse_fields(fields, row["agent"]))

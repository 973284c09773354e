"""The bases of requests and results."""

from pydantic import BaseModel, ConfigDict, Field

from strop_schemas.decision import Decision
from strop_schemas.fields import Name, Text


class Request(BaseModel):
    # A field named `agent` is checked against the caller's agents and the store's before the function runs.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Result(BaseModel):
    """A result or a part of one. Columns of a row that are not declared are kept, but have no type in the API."""

    model_config = ConfigDict(extra="allow", defer_build=True)


class Action(Request):
    note: Text | None = Field(None, description="Why, for the record.")
    idempotency_key: Name | None = Field(
        None, description="The same request with the same key is carried out once, and gets the same decisions."
    )

    def may_create_store(self) -> bool:
        """Asked only of an action that accepts new agents. With none named, a new store has nothing to act on."""
        return bool(getattr(self, "agent", None))


class Outcome(Result):
    """What an action led to. A subclass gives its own fields defaults: the answer to a repeat has only these."""

    decisions: list[Decision] = []
    changed: bool = Field(True, description="False if nothing was logged, because all was as asked already.")

"""What every group of policy settings shares."""

from pydantic import BaseModel, ConfigDict


class PolicyGroup(BaseModel):
    """Each field has a default, a range and a description: commands, docs and errors are made from them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

"""The training file: which commands to run, on which tasks, under which strategies."""

import re
import sys
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from strop.app.training import Complexity
from strop.importers.toml_files import read_toml
from strop_schemas import limits
from strop_schemas.errors import StropError
from strop_schemas.fields import Name, cause_of

Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Command = Annotated[list[Word], Field(min_length=1)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86_400)]

_PLACEHOLDER = re.compile(r"\{(task|strategy|python)\}")


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class _Variant(_Strict):
    name: Annotated[Word, Field(min_length=1, max_length=limits.NAME_CHARS)]
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Word] = {}
    # Added to the end of the command.
    args: list[Word] = []


class Strategy(_Variant):
    pass


class TrainingTask(_Variant):
    complexity: Complexity = "medium"
    timeout: Seconds | None = None


class TrainingPlan(_Strict):
    agent: Name
    name: Annotated[str, Field(min_length=1, max_length=200)] = "training"
    # Not the default slot, or live agents would start to draw these strategies too.
    slot: Name = "training"
    command: Command
    timeout: Seconds = 300
    strategies: list[Strategy] = Field(min_length=2, max_length=limits.STRATEGIES)
    tasks: list[TrainingTask] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        for part, variants in (("strategies", self.strategies), ("tasks", self.tasks)):
            if len({it.name for it in variants}) < len(variants):
                raise ValueError(f"{part}: a name is repeated")
        return self

    def tasks_of(self, complexity: Complexity | None) -> list[TrainingTask]:
        if not (tasks := [task for task in self.tasks if complexity in (None, task.complexity)]):
            raise StropError(f"no task has the complexity {complexity}")
        return tasks

    def arguments(self, task: TrainingTask, strategy: Strategy) -> list[str]:
        """No shell sees them, and a name is never searched for placeholders itself."""
        values = {"task": task.name, "strategy": strategy.name, "python": sys.executable}
        words = (*self.command, *strategy.args, *task.args)
        return [_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in words]


def read_plan(path: Path) -> TrainingPlan:
    try:
        return TrainingPlan.model_validate(read_toml(path, limits.DOCUMENT_BYTES))
    except ValidationError as error:
        raise StropError(f"{path}: {cause_of(error)}") from None

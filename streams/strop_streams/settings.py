"""Where the data lives, from the environment."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from strop_schemas.errors import StropError


@dataclass(frozen=True)
class Settings:
    """Each field comes from STROP_ and its name in capitals. Secrets stay out of the repr."""

    home: Path = Path(".strop")
    kafka: str | None = None
    kafka_protocol: str | None = None
    kafka_mechanism: str = "PLAIN"
    kafka_user: str | None = None
    kafka_password: str | None = field(default=None, repr=False)
    kafka_token_url: str | None = field(default=None, repr=False)
    kafka_token_file: str | None = None
    kafka_scope: str | None = None
    kafka_extensions: str | None = None
    kafka_ca: str | None = None
    kafka_certificate: str | None = None
    kafka_certificate_key: str | None = None
    topic_prefix: str = "strop"
    partitions: int = 12
    # Only for exporting a store whose topics were given more partitions.
    original_partitions: int = 0
    schema_registry: str | None = field(default=None, repr=False)
    schema_registry_user: str | None = None
    schema_registry_password: str | None = field(default=None, repr=False)
    otlp_topics: str | None = None
    clickhouse: str | None = field(default=None, repr=False)
    clickhouse_password: str | None = field(default=None, repr=False)
    clickhouse_ca: str | None = None
    operator_key: str | None = field(default=None, repr=False)
    operator_public_key: str | None = None
    state_memory_mb: int = 600
    retention_days: int = 0

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        given = {}
        for name, spec in cls.__dataclass_fields__.items():
            variable = f"STROP_{name.upper()}"
            if text := environment.get(variable, "").strip():
                least = min(1, spec.default) if isinstance(spec.default, int) else None
                if least is not None and not (text.isdecimal() and int(text) >= least):
                    raise StropError(f"{variable} must be a whole number{' above 0' * least}, not {text!r}")
                given[name] = spec.type(text) if spec.type in (int, Path) else text
        return cls(**given)  # type: ignore[arg-type]

    @property
    def events_topic(self) -> str:
        return f"{self.topic_prefix}.events"

    @property
    def decisions_topic(self) -> str:
        return f"{self.topic_prefix}.decisions"

    @property
    def checkpoints_topic(self) -> str:
        return f"{self.topic_prefix}.checkpoints"

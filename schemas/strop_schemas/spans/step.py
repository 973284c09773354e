"""The little that Strop keeps of a span. None of it is a prompt or a completion."""

from enum import IntEnum

from msgspec import Struct

from strop_schemas.run import Run


class Role(IntEnum):
    """What a span stands for. The numbers are stored."""

    PLAIN = 0  # Not a framework's span: an HTTP request, a query.
    STEP = 1
    TOOL = 2
    MODEL_CALL = 3
    CHAIN = 4  # A run, unless it lies in another span of a framework.
    WRAPPER = 5  # A run, unless all that it does is to start other runs.
    RUN = 6


class Usage(Struct, omit_defaults=True, gc=False):
    """`input` includes cached tokens and `output` includes thinking, however the tracer counts them."""

    tokens: int | None = None
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost_usd: float | None = None
    # The span's figures are known to cover this run alone. Others may be totals over the agent's life.
    is_run_total: bool = False


class Step(Struct, tag=True, omit_defaults=True, gc=False):
    """A span. `key` is its id, and `run` is the run that it would be, without what its descendants add."""

    trace_id: str
    key: str
    parent: str = ""
    role: Role = Role.PLAIN
    # The tool, the model or else the span's name.
    label: str = ""
    # Differs between two instrumentors that record one call.
    recorder: int = 0
    start: int = 0
    end: int = 0
    # Its parent is in another process, or is not exported.
    is_entry: bool = False
    is_network_call: bool = False
    model: str | None = None
    provider: str | None = None
    usage: Usage | None = None
    error: str | None = None
    run: Run | None = None
    has_own_fields: bool = False
    # The agent and id of a run that Strop's client reports: one that this span lies in, or one that lies in it.
    in_client_run: tuple[str, str] | None = None
    around_client_run: tuple[str, str] | None = None
    # The agents that its sender may report, if not all.
    allowed: tuple[str, ...] | None = None

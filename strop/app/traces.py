"""Links from runs to the team's tracing tool."""

import os
from urllib.parse import quote

from strop_schemas.errors import StropError

TRACE_URL_VARIABLE = "STROP_TRACE_URL"


def trace_url(trace_id: str | None) -> str | None:
    """None without a trace id, or without the setting."""
    if not (trace_id and (template := os.environ.get(TRACE_URL_VARIABLE))):
        return None
    if not template.startswith(("http://", "https://")) or "{trace_id}" not in template:
        raise StropError(f"{TRACE_URL_VARIABLE} must be an http or https address with {{trace_id}} in it")
    return template.replace("{trace_id}", quote(trace_id, safe=""))

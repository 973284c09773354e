"""The API's description, and a page to browse it that loads nothing from elsewhere."""

import base64
import re
from functools import cache
from hashlib import sha256
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from pydantic.json_schema import models_json_schema

from strop.server.browsers import CONTENT_SECURITY_POLICY
from strop.server.json_api_schema import describe_operations
from strop_schemas.events import EVENT_TYPES
from strop_schemas.run_model import RunModel

_EVENT = {"$ref": "#/components/schemas/Event"}
_EXAMPLE = {"agent": "support", "task": "refund-17", "success": False, "duration_ms": 1200, "error": "Timeout"}

# The route reads its body itself, so that one bad event does not fail its batch.
EVENTS_BODY = {
    "requestBody": {
        "content": {
            "application/json": {
                "schema": {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]},
                "example": _EXAMPLE,
            },
            "application/x-ndjson": {"schema": {"type": "string", "description": "One event a line."}},
        }
    }
}


def add_docs(app: FastAPI) -> None:
    """Serves /docs. Call it last, so that /openapi.json covers every route."""
    routes_only = app.openapi

    @cache
    def with_events() -> dict[str, Any]:
        schema = routes_only()
        paths, definitions = describe_operations()
        schema["paths"] |= paths
        schema["components"]["schemas"] |= definitions
        models = [(model, "validation") for model in (RunModel, *EVENT_TYPES.values())]
        references, found = models_json_schema(models, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
        schema["components"]["schemas"] |= found["$defs"] | {"Event": {"anyOf": list(references.values())}}
        return schema

    page = get_swagger_ui_html(
        openapi_url="openapi.json",
        title="Strop API",
        swagger_js_url="docs/static/swagger-ui-bundle.js",
        swagger_css_url="docs/static/swagger-ui.css",
        swagger_favicon_url="docs/static/favicon.png",
        swagger_ui_parameters={"validatorUrl": None},
    ).body
    (script,) = re.findall(rb"(?s)<script>(.*?)</script>", page)
    policy = CONTENT_SECURITY_POLICY.replace(
        "script-src 'self'", f"script-src 'self' 'sha256-{base64.b64encode(sha256(script).digest()).decode()}'"
    )

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(page, headers={"content-security-policy": policy})

    app.mount("/docs/static", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.openapi = with_events  # type: ignore[method-assign]

"""How an action is carried out: its preview first, then the very thing that was previewed, once."""

from collections.abc import Mapping
from uuid import uuid4

from xxhash import xxh3_64_hexdigest

from strop.app.core import Role
from strop.formats import Row, quoted
from strop.server.dashboard.actions import FORMS, Form, Preview
from strop.server.dashboard.visit import Visit, url
from strop_schemas.errors import Forbidden, NotFound, Refused, StropError, Unreachable


def preview(visit: Visit, note: str = "", trouble: str | None = None) -> Row:
    """What the page of an action shows. Until its inputs are filled in and make sense, it has no preview."""
    form, shown = _form(visit), None
    if all(visit.text(it.name).strip() for it in form.inputs if it.is_required):
        try:
            form.operation.request(form.fields(visit))
            shown = form.preview(visit)
        except (Forbidden, Unreachable):
            raise
        except StropError as error:
            trouble = str(error)
    seen = _digest(shown) if shown else None
    return {"form": form, "preview": shown, "seen": seen, "once": uuid4().hex, "note": note, "trouble": trouble}


def carry_out(visit: Visit, posted: Mapping[str, str]) -> str | Row:
    """The address of what came of it, or else the page again with what stood in the way."""
    form, session = _form(visit), visit.session
    session.caller.require(Role.operator, form.title.lower())
    note = posted.get("note", "").strip()
    request = None
    try:
        request = form.operation.request(
            form.fields(visit) | {"note": note or None, "idempotency_key": posted.get("once")}
        )
        if _digest(form.preview(visit)) != posted.get("seen"):
            raise Refused("things have changed since this page was opened, so nothing was done: check it again")
        outcome = form.operation(session, request)
    except (Forbidden, Unreachable):
        raise
    except StropError as error:
        # After a double click, what has changed is the first click's doing.
        if request is None or not (outcome := session.earlier_outcome(request)):
            return preview(visit, note, str(error))
    return url("/decision", id=outcome.decisions[0].decision_id) if outcome.decisions else form.back(visit)


def _form(visit: Visit) -> Form:
    if visit.text("do") not in FORMS:
        raise NotFound(f"no action is named {quoted(visit.text('do'))}")
    return FORMS[visit.text("do")]


def _digest(shown: Preview) -> str:
    return xxh3_64_hexdigest(ascii(shown.rests_on).encode())

"""Turns a page's data into HTML. Every value is escaped, and nothing is marked safe."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from xxhash import xxh3_64_hexdigest

from strop import formats
from strop.server.dashboard.charts import points
from strop.server.dashboard.tones import tone_of
from strop.server.dashboard.visit import RANGES, Address, Visit, url
from strop_schemas.shell import command_line


def render(template: str, visit: Address, data: Mapping[str, Any]) -> str:
    session = visit.session if isinstance(visit, Visit) else None
    return _TEMPLATES.get_template(f"{template}.html").render(data, visit=visit, session=session)


def command(visit: Address, words: str, *operands: str, agent: str = "") -> str:
    """A command that reaches this server from any folder.

    >>> print(command(Address("/", {}, "http://db:8000"), "quarantine release", "-k it's", agent="ci"))
    STROP_URL=http://db:8000 strop quarantine release --agent ci -- '-k it'"'"'s'
    """
    options = ("--agent", agent) if agent else ()
    rest = (*options, "--", *operands) if any(it.startswith("-") for it in operands) else (*operands, *options)
    return f"STROP_URL={command_line(visit.server)} {command_line('strop', *words.split(), *rest)}"


def _shown(value: object) -> object:
    """Control characters are spelled out, so that no text can reverse the words around it."""
    return (
        formats.printable(value.replace("\r\n", "\n"))
        if isinstance(value, str) and not isinstance(value, Markup)
        else value
    )


def _moment(time: datetime | str, seconds: bool = False) -> str:
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{moment.day} {moment:%b %Y, %H:%M}" + f":{moment:%S}" * seconds


def _confidence(share: float | None) -> str:
    # No amount of evidence is certainty.
    return ">99.9%" if share is not None and share > 0.999 else formats.percent(share)


def _pretty(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _element_id(*key: object) -> str:
    """An update keeps an element's focus and state if it keeps its id."""
    return "k" + xxh3_64_hexdigest(ascii(key).encode())


_TEMPLATES = Environment(
    loader=PackageLoader("strop.server.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"url": url, "command": command, "key": _element_id, "RANGES": RANGES}
_TEMPLATES.filters |= {
    **{it.__name__: it for it in (formats.percent, formats.duration, formats.dollars, formats.counted, points)},
    "one_line": formats.one_line,
    "confidence": _confidence,
    "in_words": formats.in_words,
    "moment": _moment,
    "number": lambda count: "-" if count is None else f"{count:,}",
    "pretty": _pretty,
    "sentence": lambda text: text[:1].upper() + text[1:].rstrip(".") + ".",
    "tone": tone_of,
    "words": lambda name: name.replace("_", " "),
}

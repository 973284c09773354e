"""Rust's panics, as written before and since version 1.73."""

import re

from strop_processors.patterns.lines import sentence_at

_PANIC = re.compile(
    r"panicked at (?:(?P<file>[^\s']{1,300}):\d+:\d+:\s+|'(?P<message>.{0,2000}?)', (?P<old>\S+):\d+:\d+)", re.S
)
_FRAME = re.compile(r"\n +\d+: +(?:0x[0-9a-f]+ - )?<?([\w:]+)")
_RUNTIME = ("std::", "core::", "alloc::", "test::", "tokio::", "rust_", "_")
_HASH = re.compile(r"::h[0-9a-f]{16}$")


def read(text: str) -> tuple[str, str] | None:
    """The first panic, and where it began: the function if there is a backtrace, or else the file."""
    if "panicked at " not in text or not (panic := _PANIC.search(text)):
        return None
    message = sentence_at(text, panic.end()) if panic["file"] else sentence_at(panic["message"], 0)
    frames = (frame[1] for frame in _FRAME.finditer(text, panic.end()))
    own = next((frame for frame in frames if "::" in frame and not frame.startswith(_RUNTIME)), "")
    file = "/".join(re.split(r"[/\\]", panic["file"] or panic["old"])[-2:])
    return f"panic: {message}", "::".join(_HASH.sub("", own).rstrip(":").split("::")[-2:]) or file

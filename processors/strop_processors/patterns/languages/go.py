"""Go's panics and fatal errors."""

import re

_MESSAGE = re.compile(r"(?:^|\s)(?:http: )?(panic(?: serving \S+)?|fatal error): ([^\n]*)")
_GOROUTINE = re.compile(r"\ngoroutine \d+ [^\n]*:\r?\n")
# A call stands above its indented file. The package's path is left out.
_CALL = re.compile(r"^(?:[^\s(]*/)?([^\s/]+)\([^\n(]*\)\r?\n[\t ]", re.MULTILINE)
_RUNTIME = ("runtime.", "debug.", "testing.", "reflect.", "sync.", "maps.", "http.(*conn)")
_RECOVERED = re.compile(r" \[recovered[^\]]*\]")


def read(text: str) -> tuple[str, str] | None:
    """The message, and the first function outside the runtime. Those above `panic` only handle it."""
    if "\ngoroutine " not in text or not (stack := _GOROUTINE.search(text)):
        return None
    if not (message := _MESSAGE.search(text, 0, stack.start())):
        return None
    calls = _CALL.findall(text[stack.end() :].partition("\n\n")[0])
    if "panic" in calls:
        calls = calls[len(calls) - calls[::-1].index("panic") :]
    own = next((call for call in calls if not call.startswith(_RUNTIME)), "")
    kind = "panic" if message[1].startswith("panic") else message[1]
    return f"{kind}: {_RECOVERED.sub('', message[2]).rstrip()}", re.sub(r"\[\.\.\.\]|[(*)]", "", own)

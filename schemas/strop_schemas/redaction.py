"""Removes keys, tokens and passwords from text. Redacting twice changes nothing more."""

import re
from functools import lru_cache

from strop_schemas import limits

REDACTED = "[redacted]"
CUT = "\n[... cut ...]\n"

_ASSIGNED = r"""(?:\\?["'])?[ \t]{0,3}(?:=>|[:=])[ \t]{0,3}"""
# In quotes a value may hold spaces. The group keeps the opening quote.
_VALUE = r"""(?:(?P<quote>\\?["'])(?!\[redacted\])[^"'\\\n]{%d,}|(?!\[redacted\])[^\s"'\\,;&)}]{%d,})"""


def _named(names: str, shortest: int) -> str:
    return rf"(?i)(?P<keep>(?:{names}){_ASSIGNED}){_VALUE % (shortest, shortest)}"


def _prefixed(pattern: str) -> str:
    return rf"(?<![A-Za-z0-9_-]){pattern}"


# Each rule has hints: lower-case text without which it cannot match. They spare most text every regular expression.
_RULES: list[tuple[tuple[str, ...], str]] = [
    (("private key",), r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)"),
    (("authorization",), rf"""(?i)(?P<keep>authorization{_ASSIGNED}\\?["']?(?:[a-z]{{3,9}} )?)[\w.~+/=-]{{12,}}"""),
    (("bearer ",), r"(?i)(?P<keep>bearer )(?=[\w.~+/=-]{0,40}\d|[\w.~+/=-]{24})[\w.~+/=-]{8,}"),
    (("://",), r"(?P<keep>://[^\s:/@]{0,200}:)[^\s/]{1,200}(?=@)"),
    (("cookie",), rf"""(?i)(?P<keep>cookie{_ASSIGNED}\\?["']?)[\w.-]{{1,100}}=[^\n"'\\]+"""),
    (("pass", "pwd"), _named("password|passwd|passphrase|pwd", 1)),
    (("secret", "credential"), _named("secret|credentials?", 6)),
    (("key",), _named(r"(?:api|access|secret|private|account|subscription|operator)[_ -]?key|(?<=[?&])key", 8)),
    # A parser's "unexpected token: identifier" is no secret, so a bare "token" needs a digit in its value.
    (("token",), _named(rf"(?<=[a-z_-])token|token(?={_ASSIGNED}\S{{0,40}}\d)", 8)),
    (("sig",), r"(?i)(?P<keep>[?&](?:sig|signature|x-amz-signature)=)[\w%+/=-]{16,}"),
    (("sk-", "k_"), _prefixed(r"(?:sk-|[sr]k_(?:live|test)_|gsk_)[\w-]{16,}")),
    (("gh", "github_pat_"), _prefixed(r"(?:gh[pousr]_|github_pat_)\w{20,}")),
    (("glpat-", "xox", "xai-"), _prefixed(r"(?:glpat-|xox[abeprs]-|xai-)[\w-]{16,}")),
    (("hf_", "npm_"), _prefixed(r"(?:hf|npm)_[A-Za-z0-9]{30,}")),
    (("akia", "asia"), _prefixed(r"A[KS]IA[A-Z0-9]{16}\b")),
    (("aiza",), _prefixed(r"AIza[\w-]{30,}")),
    (("eyj",), _prefixed(r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*")),
]
_HINTED_RULES = [(hint, pattern) for hints, pattern in _RULES for hint in hints]
_SECRET_NAME = re.compile(
    r"(?i)(?:password|passwd|passphrase|pwd|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|secret|private)[_ .-]?key)$"
)


def _blank(match: re.Match[str]) -> str:
    groups = match.groupdict("")
    return groups.get("keep", "") + groups.get("quote", "") + REDACTED


def redact(text: str, most_chars: int) -> str:
    """The text without secrets and within the limit. A cut takes the middle, since tracebacks end in their cause."""
    original, lowered = text, text.lower()
    for hint, pattern in _HINTED_RULES:
        if hint in lowered:
            text = re.sub(pattern, _blank, text)
    if len(text) > most_chars:
        head = most_chars // 4
        text = text[:head] + CUT + text[head + len(CUT) - most_chars :]
    # A change can expose another match. Readers redact again, and must find the same text to hash.
    return text if text == original else redact(text, most_chars)


@lru_cache(maxsize=4096)
def redact_context_value(key: str, value: str) -> str:
    return REDACTED if _SECRET_NAME.search(key) else redact(value, limits.TEXT_CHARS)


def redact_context(context: dict[str, str]) -> dict[str, str]:
    return {key: redact_context_value(key, value) for key, value in context.items()}

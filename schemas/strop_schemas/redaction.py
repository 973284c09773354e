"""Removes keys, tokens and passwords from text. Redacting twice changes nothing more."""

import re
import string
from collections.abc import Sequence
from functools import lru_cache

from strop_schemas import limits

REDACTED = "[redacted]"
CUT = "\n[... cut ...]\n"

_ASSIGNED = r"""(?:\\?["'])?[ \t]{0,3}(?:=>|[:=])[ \t]{0,3}"""
# What follows a name such as "password:" in a message about it.
_PROSE = (
    "yes|no|not|null|none|nil|undefined|true|false|string|str|is|must|cannot|can|could|too|the|an?|field|value|input"
    "|required|missing|empty|invalid|incorrect|expired|expected|unable|failed|error|permission|access|authentication"
)


def _value(shortest: int) -> str:
    """In quotes a value may hold spaces and escapes. The group keeps the opening quote."""
    inside = r"""(?:(?<=\\["'])[^"'\\\n]{N,}|(?<=[^\\]")(?:[^"\\\n]|\\.){N,}+|(?<=[^\\]')(?:[^'\\\n]|\\.){N,}+)"""
    quoted = rf"""(?P<quote>b?\\?["'])(?!\[redacted\]){inside}"""
    bare = rf"""(?!\[redacted\]|b\\?["']|(?:{_PROSE})(?:[.:]?\s|\.?\Z|[,;)}}]))[^\s"'\\,;&)}}]{{N,}}"""
    return f"(?:{quoted}|{bare})".replace("{N,}", f"{{{shortest},}}")


def _named(names: str, shortest: int) -> str:
    return rf"(?i)(?P<keep>(?:{names}){_ASSIGNED}){_value(shortest)}"


def _prefixed(pattern: str) -> str:
    """Matches only where a run of a key's characters starts, so no run is scanned twice."""
    return rf"(?a)(?<![\w-]){pattern}"


# Each rule has hints: lower-case text without which it cannot match. They spare most text every regular expression.
_RULES: list[tuple[tuple[str, ...], str]] = [
    (("private key",), r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)"),
    (
        ("authorization",),
        rf"""(?i)(?P<keep>authorization{_ASSIGNED}(?:b?\\?["'])?(?:[a-z]{{3,9}} )?)[\w.~+/=-]{{12,}}""",
    ),
    (("bearer ",), r"(?i)(?P<keep>bearer )(?=[\w.~+/=-]{0,40}\d|[\w.~+/=-]{24})[\w.~+/=-]{8,}"),
    (("://",), r"(?P<keep>://[^\s:/@]{0,200}:)(?!\d{1,5}[?#])[^\s/]{1,200}(?=@)"),
    (("://",), r"(?P<keep>://)[A-Za-z0-9]{20,200}(?=@)"),
    (("hooks",), r"(?P<keep>hooks\.slack\.com/\w{1,20}/|/api/webhooks/)[\w/-]{20,}"),
    ((" --",), r"(?i)(?P<keep> --(?:password|api-key|token|secret) )(?=\S{0,40}\d)[^\s\"'\\]{6,}"),
    (("curl ",), r"""(?P<keep> (?:-u|--user) ["']?[\w.@-]{1,100}:)[^\s"'\\]+"""),
    (("cookie",), rf"""(?i)(?P<keep>cookie{_ASSIGNED}\\?["']?)[\w.-]{{1,100}}=[^\n"'\\]+"""),
    (("pass", "pwd"), _named("password|(?<!/etc/)passwd|passphrase|pwd(?!=/)", 1)),
    (("secret", "credential"), _named(r"secret|credentials?(?!: [a-z]{1,14}\b)", 6)),
    (("key",), _named(r"(?:api|access|secret|private|account|subscription|operator)[_ -]?key|(?<=[?&])key", 8)),
    # A parser's "unexpected token: identifier" is no secret, so a bare "token" needs a digit in its value.
    (("token",), _named(rf"(?<=[a-z_-])token|token(?={_ASSIGNED}\S{{0,40}}\d)", 8)),
    (("sig",), r"(?i)(?P<keep>[?&](?:sig|signature|x-amz-signature)=)[\w%+/=-]{16,}"),
    (("sk-", "k_live_", "k_test_", "gsk_", "whsec_"), _prefixed(r"(?:sk-|[sr]k_(?:live|test)_|gsk_|whsec_)[\w-]{16,}")),
    (("gh", "github_pat_"), _prefixed(r"(?:gh[pousr]_|github_pat_)\w{20,}")),
    (("glpat-", "xox", "xai-"), _prefixed(r"(?:glpat-|xox[abeprs]-|xai-)[\w-]{16,}")),
    (("hf_", "npm_"), _prefixed(r"(?:hf|npm)_[A-Za-z0-9]{30,}")),
    (("akia", "asia"), _prefixed(r"A[KS]IA[A-Z0-9]{16}\b")),
    (("aiza", "ya29.", "pypi-a"), _prefixed(r"(?:AIza|ya29\.|pypi-Ag)[\w-]{30,}")),
    (("eyj",), _prefixed(r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*")),
]
_HINTED_RULES = [(hint, pattern) for hints, pattern in _RULES for hint in hints]
_NO_DIGITS = str.maketrans("", "", string.digits)
_RULES_BY_BARE_HINT = [(rule[0].translate(_NO_DIGITS), rule) for rule in _HINTED_RULES]
_SECRET_NAME = re.compile(
    r"(?i)(?:password|passwd|passphrase|pwd|secret|token|credentials?|authorization|cookie"
    r"|(?:api|access|secret|private)[_ .-]?key)$"
)
# No secret, under names such as has_password and time_to_first_token.
_FLAG = re.compile(r"true|false")
_MEASURE = re.compile(r"\d{1,5}(?:\.\d+)?")


def _blank(match: re.Match[str]) -> str:
    groups = match.groupdict("")
    return groups.get("keep", "") + groups.get("quote", "") + REDACTED


def _lowered(text: str) -> str:
    # These two words are in many errors and in no secret's name, so they are kept from counting as hints.
    return text.lower().replace("keyerror", " ").replace("tokens", "s")


def redact_all(texts: Sequence[str], most_chars: int) -> list[str]:
    """Each as `redact` gives it. Most hints are in none of the texts, which one search through all of them shows."""
    # Without their numbers, few of the lines differ.
    lines = "\n".join(set(_lowered("\n".join(texts)).translate(_NO_DIGITS).split("\n")))
    rules = [rule for hint, rule in _RULES_BY_BARE_HINT if hint in lines]
    return [redact(text, most_chars, rules) if rules or len(text) > most_chars else text for text in texts]


def redact(text: str, most_chars: int, rules: Sequence[tuple[str, str]] = _HINTED_RULES) -> str:
    """The text without secrets and within the limit. A cut takes the middle, since tracebacks end in their cause."""
    original, lowered = text, _lowered(text)
    for hint, pattern in rules:
        if hint in lowered:
            text = re.sub(pattern, _blank, text)
    if len(text) > most_chars:
        head = most_chars // 4
        text = text[:head] + CUT + text[head + len(CUT) - most_chars :]
    # A change can expose another match. Readers redact again, and must find the same text to hash.
    return text if text == original else redact(text, most_chars)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


@lru_cache(maxsize=4096)
def redact_context_value(key: str, value: str) -> str:
    if not is_secret_name(key):
        return redact(value, limits.TEXT_CHARS)
    is_harmless = _FLAG.fullmatch(value) or (key.lower().endswith("token") and _MEASURE.fullmatch(value))
    return value if is_harmless else REDACTED


def redact_context(context: dict[str, str]) -> dict[str, str]:
    return {key: redact_context_value(key, value) for key, value in context.items()}

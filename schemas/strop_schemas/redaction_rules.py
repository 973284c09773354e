"""What secrets and personal details look like in text.

The running hash covers redacted text, and readers of the log redact as they read. So what `FIRST_RULES` match can
never change. New forms go in `SECRET_RULES` or `PERSONAL_RULES`.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

REDACTED = "[redacted]"


def _blank(match: re.Match[str]) -> str:
    groups = match.groupdict("")
    return groups.get("keep", "") + groups.get("quote", "") + REDACTED


class Rule(NamedTuple):
    """`pattern` is tried only on text that holds `hint` once it is in lower case with 0 for every digit."""

    hint: str
    pattern: str
    replace: Callable[[re.Match[str]], str] = _blank

    @property
    def line_hint(self) -> str:
        """What the line of a match holds. A command's options may be on later lines than its name."""
        return " -" if self.hint == "curl " else self.hint


# What follows a name such as "password:" in a message about it.
_PROSE = (
    "yes|no|not|null|none|nil|undefined|true|false|string|str|is|must|cannot|can|could|too|the|an?|field|value|input"
    "|required|missing|empty|invalid|incorrect|expired|expected|unable|failed|error|permission|access|authentication"
)
_COLOUR = r"(?:(?:\x1b|\\{1,4}(?:u001b|x1b|033|e))\[[\d;]{0,20}m){0,3}+"
_AFTER_ESCAPE = r"(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=%25[0-9A-F]{2})|(?<=\\x[0-9a-f]{2})|(?<=\\u[0-9A-Fa-f]{4})"
_AFTER_COLOUR = r"(?<=\[m)|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)|(?<=;\d\d\dm)"
_QUOTE = r"""\\{0,3}["']"""
_NEXT_ITEM = rf"{_QUOTE}, ?b?{_QUOTE}"
_SECRET_WORD = r"(?:password|passwd|passphrase|secret|token|(?:api|access|secret|private|subscription)[_-]?key)"
_SECRET_HINTS = ("pass", "secret", "token", "key")


def _value(shortest: int) -> str:
    """In quotes a value may hold spaces and escapes. The group keeps the opening quote."""
    inside = r"""(?:(?<=\\["'])[^"'\\\n]{N,}|(?<=[^\\]")(?:[^"\\\n]|\\.){N,}+|(?<=[^\\]')(?:[^'\\\n]|\\.){N,}+)"""
    quoted = rf"""(?P<quote>b?\\?["'])(?!\[redacted\]){inside}"""
    bare = rf"""(?!\[redacted\]|b\\?["']|(?:{_PROSE})(?:[.:]?\s|\.?\Z|[,;)}}]))[^\s"'\\,;&)}}]{{N,}}"""
    return f"(?:{quoted}|{bare})".replace("{N,}", f"{{{shortest},}}")


def _credentials(assigned: str, space: str, start: str) -> list[tuple[tuple[str, ...], str]]:
    """Hints and patterns, given how a name is joined to its value, how a space is written, and where a key may start.

    `start` matches only next to a character that is in no key, so that no run of characters is scanned twice.
    """

    def named(names: str, shortest: int) -> str:
        return rf"(?i)(?P<keep>(?:{names}){assigned}){_value(shortest)}"

    scheme = rf"(?:[a-z]{{3,9}}{space})?"
    return [
        (
            ("private key",),
            r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)",
        ),
        (("authorization",), rf"""(?i)(?P<keep>authorization{assigned}(?:b?\\?["'])?{scheme})[\w.~+/=-]{{12,}}"""),
        (("bearer",), rf"(?i)(?P<keep>bearer{space})(?=[\w.~+/=-]{{0,40}}\d|[\w.~+/=-]{{24}})[\w.~+/=-]{{8,}}"),
        (("://",), r"(?P<keep>://[^\s:/@]{0,200}:)(?!\d{1,5}[?#])[^\s/]{1,200}(?=@)"),
        (("://",), r"(?P<keep>://)[A-Za-z0-9]{20,200}(?=@)"),
        (("hooks",), r"(?P<keep>hooks\.slack\.com/\w{1,20}/|/api/webhooks/)[\w/-]{20,}"),
        ((" --",), r"(?i)(?P<keep> --(?:password|api-key|token|secret) )(?=\S{0,40}\d)[^\s\"'\\]{6,}"),
        (("curl ",), r"""(?P<keep> (?:-u|--user) ["']?[\w.@-]{1,100}:)[^\s"'\\]+"""),
        (("cookie",), rf"""(?i)(?P<keep>cookie{assigned}\\?["']?)[\w.-]{{1,100}}=[^\n"'\\]+"""),
        (("pass", "pwd"), named("password|(?<!/etc/)passwd|passphrase|pwd(?!=/)", 1)),
        (("secret", "credential"), named(r"secret|credentials?(?!: [a-z]{1,14}\b)", 6)),
        (("key",), named(r"(?:api|access|secret|private|account|subscription|operator)[_ -]?key|(?<=[?&])key", 8)),
        # A parser's "unexpected token: identifier" is no secret, so a bare "token" needs a digit in its value.
        (("token",), named(rf"(?<=[a-z_-])token|token(?={assigned}\S{{0,40}}\d)", 8)),
        (("sig",), r"(?i)(?P<keep>[?&](?:sig|signature|x-amz-signature)=)[\w%+/=-]{16,}"),
        (
            ("sk-", "k_live_", "k_test_", "gsk_", "whsec_"),
            start + r"(?:sk-|[sr]k_(?:live|test)_|gsk_|whsec_)[\w-]{16,}",
        ),
        (("gh", "github_pat_"), start + r"(?:gh[pousr]_|github_pat_)\w{20,}"),
        (("glpat-", "xox", "xai-"), start + r"(?:glpat-|xox[abeprs]-|xai-)[\w-]{16,}"),
        (("hf_", "npm_"), start + r"(?:hf|npm)_[A-Za-z0-9]{30,}"),
        (("akia", "asia"), start + r"A[KS]IA[A-Z0-9]{16}\b"),
        (("aiza", "ya00.", "pypi-a"), start + r"(?:AIza|ya29\.|pypi-Ag)[\w-]{30,}"),
        (("eyj",), start + r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    ]


def _rules(*table: tuple[tuple[str, ...], str]) -> tuple[Rule, ...]:
    return tuple(Rule(hint, pattern) for hints, pattern in table for hint in hints)


FIRST_RULES = _rules(*_credentials(r"""(?:\\?["'])?[ \t]{0,3}(?:=>|[:=])[ \t]{0,3}""", " ", r"(?a)(?<![\w-])"))

SECRET_RULES = _rules(
    # A password may hold a slash. After http, digits and a slash are a port and a path.
    (("://",), r"""(?P<keep>://[^\s:/@\["']{0,200}:)(?!\d{1,5}[/?#]|/)[^\s"'@]{1,200}(?<!/)(?=@)"""),
    (("://",), r"""(?<!http)(?<!https)(?P<keep>://[^\s:/@\["']{0,200}:)(?!\d{1,5}[?#])[^\s"'@]{1,200}(?=@)"""),
    (("%0a%0f%0f",), r"(?i)(?P<keep>%3A%2F%2F[\w.-]{0,200}%3A)(?!\d{1,5}%2F)[\w.%~-]{1,200}(?=%40)"),
    *_credentials(
        assigned=rf"(?:{_QUOTE}|%22)?{_COLOUR}[ \t]{{0,3}}(?:=>|[:=]|%3[ad]|\\u003d)"
        rf"""{_COLOUR}[ \t]{{0,3}}{_COLOUR}(?:\\\\(?=\\["'])|%22)?+""",
        space="(?: |%20)",
        start=rf"(?a)(?:(?<![\w-])|{_AFTER_ESCAPE}|{_AFTER_COLOUR})",
    ),
    # The items of an argument list, and of a header's (name, value) pair.
    (_SECRET_HINTS, rf"""(?i)(?P<keep>["'](?:--?[\w-]{{0,30}}){_SECRET_WORD}{_NEXT_ITEM})(?!--)[^\n"'\\]+"""),
    (
        (*_SECRET_HINTS, "authorization", "cookie"),
        rf"(?i)(?P<keep>(?:\(b?{_QUOTE}[\w-]{{0,30}}{_SECRET_WORD}|authorization|cookie|api-key|-token){_NEXT_ITEM})"
        rf"""[^\n"'\\]+(?={_QUOTE}[)\]])""",
    ),
    (("-u",), rf"""(?P<keep>["'](?:-u|--user){_NEXT_ITEM}[\w.@-]{{1,100}}:)[^\n"'\\]+"""),
    (
        (" --",),
        rf"(?i)(?P<keep> --[\w-]{{0,30}}{_SECRET_WORD} )(?!-|(?:requires|option|argument|flag|needs|and|or|to|was)\b)"
        + _value(6),
    ),
    (
        ("mysql", "sshpass", "login"),
        rf"(?P<keep>\b(?:mysql\w{{0,5}}\b[^\n]{{0,200}}?[ \"']-p|(?:sshpass|docker\W{{1,6}}login)\b[^\n]{{0,200}}?"
        rf"""[ "']-p(?: |{_NEXT_ITEM})))[^\s"'\\,]+""",
    ),
)

# Not a package's version, a Git remote, a browser's stack frame, an image's scale or a systemd unit.
EMAIL = (
    rf"(?:(?<![\w.+\\%-])|{_AFTER_ESCAPE})(?!git@)[\w.+-]{{1,64}}+(?:@|%40|\\u0040)(?!v?\d+\.\d)"
    r"(?:[\w-]{1,63}\.){1,8}(?!(?:[cm]?js|[jt]sx?|png|jpe?g|svg|service)\b)[A-Za-z]{2,24}\b(?!\.\w\w)"
)
_CARD = (
    rf"(?a)(?:(?<![\w.-])|(?<=[A-Za-z][.-])|{_AFTER_ESCAPE}|{_AFTER_COLOUR})"
    r"(?:(?:4\d|5[1-5]|2[2-7]|6[0245]|35)\d\d([ -]?)\d{4}\1\d{4}\1\d{4}|3[04678]\d\d([ -]?)\d{6}\2\d{4,5})"
    r"(?!\w|[.-]\d|-[0-9a-f]{4})"
)


def _blank_card(match: re.Match[str]) -> str:
    """Only a number that passes Luhn's check is a card's."""
    digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
    total = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
    return match[0] if total % 10 else REDACTED


PERSONAL_RULES = (
    *(Rule(hint, EMAIL) for hint in ("@", "%00", "\\u0000")),
    *(Rule(hint, _CARD, _blank_card) for hint in ("0" * 14, "0000 0000", "0000-0000")),
)

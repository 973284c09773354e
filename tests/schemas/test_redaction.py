import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strop_schemas import limits, redaction
from strop_schemas.redaction import (
    CUT,
    REDACTED,
    as_logged,
    hashed_key,
    redact,
    redact_all,
    redact_context,
    redact_record,
    redact_runs,
    redact_secrets,
)
from strop_schemas.run import Assignment, FailedStep, Run

SECRET = "Zq7" + "xW4vU9tS" * 5
WITH_SECRETS = [
    "401 with header Authorization: Bearer {}",
    "headers={{'Authorization': b'Basic {}'}}",
    "Incorrect API key provided: sk-proj-{}.",
    "x-api-key: {}",
    "GET https://example.com/v1?key={}&q=1 failed",
    "postgres://app:{}@db:5432/runs",
    "git clone https://{}@example.com/a.git",
    '{{"password": "it\'s a \\"{}\\" one"}}',
    "connect(password=b'{}')",
    "Server=db;Pwd={};",
    "AWS_SECRET_ACCESS_KEY={}",
    "refresh_token => '{}'",
    "Cookie: session={}; theme=dark",
    "Command 'deploy --token {} --fast' failed",
    "curl -s -u admin:{} https://example.com",
    "POST https://hooks.slack.com/services/T01/B02/{}",
    "https://example.com/blob?sig={}",
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
    "eyJhbGciOiJIUzI1.eyJzdWIiOiIx.{}",
    *(f"bad {prefix}{{}}" for prefix in ("ghp_", "github_pat_", "glpat-", "xoxb-", "hf_", "AIza", "ya29.", "sk_live_")),
]
LATER_FORMS = [
    "KeyError: 'bad key:\\nsk-{}'",
    "\x1b[31msk-{}\x1b[0m was refused",
    "\x1b[1mpassword\x1b[0m: {}",
    "'\\x1b[1;31mghp_{}'",
    "GET /v1?next=key%3Dsk-{} failed",
    "GET /login?next=%2F%3Fpassword%3D{}",
    "OTEL_HEADERS=Authorization=Bearer%20{}",
    "dsn=postgres%3A%2F%2Fapp%3A{}%40db",
    "Command '['deploy', '--password', '{}']' returned 1",
    'args ["az", "--client-secret", "{}", "--fast"]',
    "['curl', '-u', 'admin:{}']",
    "mysql -u app -p{} shop",
    "['docker', 'login', '-u', 'ci', '-p', '{}']",
    "deploy --db-password '{}'",
    "headers [('authorization', 'Basic {}')]",
    "headers [(b'x-api-key', b'{}'), (b'accept', b'*/*')]",
    'headers [["Cookie", "session={}"]]',
    "cannot reach postgres://app:{}/x@db/runs",
    "cannot reach redis://:12/{}@cache",
    "cannot reach https://app:a/{}@example.com/runs",
    "no account for {}@example.com.",
    "GET /users?mail={}%40mail.example.co.uk",
]
ORDINARY = [
    "KeyError: 'password'",
    "SyntaxError: Unexpected token: identifier",
    "This model's maximum context length is 8192 tokens, max_tokens=100000",
    "Access denied for user 'app'@'db' (using password: YES)",
    "Invalid password: must be at least 12 characters",
    "cat: /etc/passwd: Is a directory",
    "PWD=/home/app/work",
    "Could not load credentials: timeout",
    "api_key: required",
    "Missing bearer authentication in header",
    "duplicate key value violates unique constraint, key=customer_id",
    "task-refund-for-customer-in-asia failed: disk-full-on-the-volume",
    "https://example.com:8443?to=ann@home",
    "GET http://localhost:4873/@scope/name gave 404",
    "git@example.com:team/repo.git, react@18.2.0.tgz, logo@2x.png, plan@bundle.js:1:2, mod@v1.2.3/a.go",
    "order 4111111111111112 at 1767225600000000, ratio 0.4111111111111111",
    "missing fields ['password', 'name']",
    "error: the argument --token requires a value",
    'Traceback (most recent call last):\n  File "/app/tokenizer.py", line 3, in encode\nValueError: empty',
]
PIECES = [
    *("password", "pwd", "token", "_token", "api_key", "secret", "authorization", "cookie", "Bearer ", "curl -u a:"),
    *("sk-", "eyJ", "hf_", "://", "?sig=", " --token ", "-----BEGIN PRIVATE KEY-----", REDACTED, CUT),
    *("%3D", "\x1b[1m", "\\n", "', '", "('", ")", "/", "a@b.co", "4111 1111 1111 1111", "mysql -p", "sticky_key"),
    *("=", ": ", '"', "'", "\\", '\\"', "b", "@", ".", " ", "\n", "é", "a1" * 4, "A" * 30),
]
tricky_text = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@pytest.mark.parametrize("template", WITH_SECRETS + LATER_FORMS)
def test_secrets_go_and_the_text_around_them_stays(template):
    text = f"before {template.format(SECRET)}\nafter"
    for spelling in (text, json.dumps({"error": text.replace('\\"', "").replace("it's", "")})):
        redacted = redact(spelling, 1_000)
        assert SECRET[-8:] not in redacted
        assert REDACTED in redacted and "before" in redacted and "after" in redacted


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_error_text_is_left_alone(text):
    assert redact(text, 1_000) == text


@settings(max_examples=500)
@given(tricky_text | st.text(), st.integers(40, 300))
def test_redacting_twice_changes_nothing_and_the_limit_holds(text, most_chars):
    once = redact(text, most_chars)
    assert len(once) <= most_chars
    assert redact(once, most_chars) == once
    with as_logged():
        assert redact(once, most_chars) == once


@settings(max_examples=200)
@given(st.lists(tricky_text | st.sampled_from(ORDINARY), max_size=4), st.integers(40, 300))
def test_texts_are_redacted_together_as_they_are_alone(texts, most_chars):
    assert redact_all(texts, most_chars) == [redact(text, most_chars) for text in texts]


def test_a_line_that_was_harmless_alone_is_still_redacted_after_its_command():
    option = "  -u robot:hunter2hunter2 https://example.org"
    assert redact_all([option], 300) == [option]
    assert "hunter" not in redact_all([f"curl \\\n{option}"], 300)[0]


def test_a_long_traceback_keeps_its_start_and_its_last_lines():
    frames = "".join(f'  File "step.py", line {line}, in recurse\n' for line in range(5_000))
    cut = redact(f"Traceback (most recent call last):\n{frames}RecursionError: too deep", limits.ERROR_CHARS)
    assert len(cut) == limits.ERROR_CHARS and CUT in cut
    assert cut.startswith("Traceback") and cut.endswith("line 4999, in recurse\nRecursionError: too deep")


@given(st.integers(0, 200))
def test_a_cut_never_exposes_part_of_a_secret(offset):
    assert "xW4v" not in redact(f"{'.' * offset} api_key={SECRET} {'.' * (200 - offset)}", 120)


@pytest.mark.parametrize("unit", [*PIECES, "password=", 'token:"\\', "://a:", "éeyJ", "bearer a", "cookie:a"])
def test_a_long_repetition_takes_a_fixed_number_of_passes(unit, monkeypatch):
    """A rule that backtracked over the whole text would also keep this test from finishing."""
    scanned, substitute = [], re.sub

    def counting(pattern, replacement, text):
        scanned.append(len(text))
        return substitute(pattern, replacement, text)

    monkeypatch.setattr(redaction.re, "sub", counting)
    text = unit * (50_000 // len(unit))
    assert len(redact(text, limits.ERROR_CHARS)) <= limits.ERROR_CHARS
    assert sum(scanned) <= 12 * len(text)


def test_context_is_redacted_by_key_and_by_value():
    secret = {"db_password": "1234", "X-Api-Key": "abc", "auth_token": "a1b2"}
    harmless = {"time_to_first_token": "412.5", "has_password": "true", "max_tokens": "100", "cache_key": "abc"}
    assert redact_context(secret) == dict.fromkeys(secret, REDACTED)
    assert redact_context(harmless) == harmless
    assert redact_context({"url": "https://a:b@c"}) == {"url": f"https://a:{REDACTED}@c"}


@pytest.mark.parametrize(
    "number", ["4111 1111 1111 1111", "5555-5555-5555-4444", "378282246310005", "3782 822463 10005"]
)
def test_card_numbers_go(number):
    assert redact(f"card {number} was declined", 100) == f"card {REDACTED} was declined"


def test_an_operator_may_name_an_address():
    assert (
        redact_secrets("Write to ann@example.com, password=x1", 100) == f"Write to ann@example.com, password={REDACTED}"
    )


def run_with_details():
    return Run(
        "a",
        False,
        sticky_key="ann",
        other_slots=[Assignment("model", "b", sticky_key="ann")],
        error="no ann@example.com",
        context={"user": "ann@example.com"},
    )


def test_a_run_keeps_hashes_of_who_it_was_for():
    run = run_with_details()
    run.failed_steps = [FailedStep("mail", "bounced from ann@example.com")]
    for _ in range(2):
        redact_runs([run])
        assert run.sticky_key == run.other_slots[0].sticky_key == hashed_key("ann")
        assert run.context == {"user": hashed_key("ann@example.com")}
        assert "ann" not in repr(run)


def test_what_is_logged_already_reads_as_it_always_did():
    run = run_with_details()
    with as_logged():
        redact_runs([run])
        assert run == run_with_details()
        kept = [SECRET in redact(form.format(SECRET), 200) for form in WITH_SECRETS + LATER_FORMS]
    assert kept == [False] * len(WITH_SECRETS) + [True] * len(LATER_FORMS)


@pytest.mark.parametrize("cut", [None, -1, -3])
@pytest.mark.parametrize(
    "fields",
    [
        *({"error": form.format(SECRET)} for form in WITH_SECRETS + LATER_FORMS),
        *({"context": {"session_cookie": SECRET}}, {"sticky_key": SECRET}),
    ],
)
def test_a_rejected_record_loses_what_a_run_would(fields, cut):
    kept = redact_record(json.dumps({"score": 7} | fields)[:cut], 1_000)
    assert SECRET[8:16] not in kept and kept.startswith('{"score": 7, ')
    assert redact_record(kept, 1_000) == kept


def test_a_rejected_trace_loses_its_prompts():
    assert "my prompt" not in redact_record('{"resourceSpans": [{"gen_ai.prompt": "my prompt"', 1_000)
    assert "my prompt" not in redact_record("\n\x1a\n\x0cservice.name\x12\x03a my prompt", 1_000)

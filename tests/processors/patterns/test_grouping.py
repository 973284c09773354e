import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strop_processors.patterns.grouping import MAX_FORMER_IDS, Grouping
from strop_processors.patterns.reading import _read_shape
from strop_processors.state import decode_state, encode_state

NAMES = ["ann", "bob", "eve", "joe", "kim", "lou"]
PYTHON = 'Traceback (most recent call last):\n  File "{}", line {}, in {}\n    step()\n{}'
JAVA = "{}\n\tat java.base/java.util.Objects.check(Objects.java:{})\n\tat com.shop.{}(Cart.java:{})\n"
NODE = "{}\n    at get (/app/node_modules/lib/a.js:1:2)\n    at async {} (/tmp/{}/b.js:{}:7)"
API = "Error code: 400 - {{'type': 'error', 'error': {{'type': 'invalid_request_error', 'message': '{}'}}}}"


def groups(texts):
    grouping = Grouping()
    return [grouping.current(group.id) for group in [grouping.add(text) for text in texts]]


def gibberish(rng, words=6):
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=7)) for _ in range(words))


@pytest.mark.parametrize(
    "sentence",
    [
        "Request to the model failed with status code {}",
        "HTTP {} from the gateway",
        "Got {} from the API",
        "API call failed ({})",
        'Upstream said {{"status": {}}}',
        "{} Client Error for url https://example.com/v1",
        "Error code: {} - try later",
        "{}",
    ],
)
def test_http_statuses_stay_apart(sentence):
    assert len(set(groups(sentence.format(code) for code in (429, 401, 500, 502, 503, 403)))) == 6


@pytest.mark.parametrize("sentence", ["Query returned {} rows", "Failed at line {}", "Error: {} tokens", "code {}.5 s"])
def test_other_numbers_that_look_like_statuses_do_not(sentence):
    assert len(set(groups(sentence.format(code) for code in (429, 401, 500, 7)))) == 1


@pytest.mark.parametrize("marks", ["''", '""', "``", "[]", "()", "<>", "{}", "\u201c\u201d"])
@pytest.mark.parametrize("sentence", ["Nothing found for query {} today", "Unknown message: {}"])
def test_an_enclosed_value_may_have_any_number_of_words(marks, sentence):
    values = ("cats", "big red dogs", "it's a timeout")
    assert len(set(groups(sentence.format(marks[0] + value + marks[1]) for value in values))) == 1


@pytest.mark.parametrize(
    ("texts", "template"),
    [
        (["Waited 30 s for 10.0.0.1:80", "Waited 2 minutes for db.local.net:5432"], "Waited <*> for <*>:<*>"),
        ([f"No module named 'yaml' on worker-{n}" for n in (1, 2)], "No module named 'yaml' on <*>"),
        ([f"Unknown user {name} in the directory" for name in NAMES], "Unknown user <*> in the directory"),
        (["Unknown user 1001 here", "Unknown user root here"], "Unknown user <*> here"),
        (
            [f"The planner gave up because of {why}" for why in ("a b", "c", "d e f", "g h i j")],
            "The planner gave up because of …",
        ),
        (
            [f"Could not find {who} in the CRM" for who in ("Ann", "Bob Ray", "Eve de Vries", "Jo van der Berg")],
            "Could not find <*> in the CRM",
        ),
        (
            [
                PYTHON.format(f"/tmp/{x}/a.py", n, "plan", f"TypeError: <Tool at 0x{n}f> for req_{n}")
                for x, n in ("a1", "b2")
            ],
            "TypeError: <*> for <*> (in plan)",
        ),
        (
            [JAVA.format(f"java.lang.IllegalStateException: cart {n}", n, "Cart.total", n) for n in (1, 22)],
            "java.lang.IllegalStateException: cart <*> (in Cart.total)",
        ),
        (
            [NODE.format("TypeError: x is null", "Cart.total", x, n) for x, n in ("a1", "b2")],
            "TypeError: x is null (in Cart.total)",
        ),
        ([f"Error: boom\ntotal@https://shop.test/a.js:{n}:1\n" for n in (1, 2)], "Error: boom (in total)"),
        (
            [f"def test():\n>   assert x\nE   AssertionError: got {n}\nt.py:{n}" for n in (1, 2)],
            "AssertionError: got <*>",
        ),
        ([f"Could not parse: `{word * 200}`" for word in ("I think ", "Well, so ")], "Could not parse: `<*>"),
        ([f"\x1b[31mError\x1b[39m: no org-{key}" for key in ("AbCdEfGh", "xYzQweGh")], "Error: no <*>"),
        (
            [PYTHON.format("a.py", 1, "plan", PYTHON.format("/v/site-packages/b.py", 2, f, "OSError")) for f in "xy"],
            "OSError (in plan)",
        ),
        (['{"error": "Lost job 1\\n"}', "Lost job 2"], "Lost job <*>"),
        ([f"请求{n}超时" for n in (1, 2)], "请求<*>超时"),
    ],
)
def test_one_error_gets_one_readable_template(texts, template):
    assert {str(group) for group in groups(texts)} == {template}


@pytest.mark.parametrize(
    "texts",
    [
        [PYTHON.format("a.py", 9, "plan", f"{kind}Error: no luck at all") for kind in ("Key", "Index", "Type", "Name")],
        [PYTHON.format("a.py", 9, function, "KeyError: 'id'") for function in ("plan", "act", "check")],
        [f"Wrapper: failed\n\tat a.B.c(B.java:1)\nCaused by: a.{kind}Exception: no\n" for kind in ("IO", "SQL", "Sax")],
        [f"The upload was {outcome} by the server" for outcome in ("rejected", "cancelled", "truncated", "skipped")],
        [f"The call to the tool ended with this: {why}" for why in ("timeout", "out of memory", "bad syntax", "quota")],
        [API.format(why) for why in ("Invalid image", "Roles must alternate", "Bad stop text", "Empty content here")],
        ["The query has failed (UNKNOWN_TABLE)", "The query has failed (TOO_SLOW)"],
        ["请求1超时", "权限1不足"],
        ["E1042", "E2077"],
        ["Http2Error: lost", "Http2StreamError: lost", "S3Error: lost"],
        ["Search failed (timeout)", "Search failed (permission denied)", "Search failed: 'out of memory'"],
        [f"Container exited with code {code}" for code in (1, 127, 137)],
    ],
)
def test_different_errors_stay_apart(texts):
    assert len(set(groups(texts))) == len(texts)


def test_the_oldest_id_survives_and_knows_the_others():
    grouping = Grouping()
    first, second, third = (grouping.add(f"Unknown user {name} here") for name in NAMES[:3])
    assert third is first is grouping.current(second.id)
    assert (first.count, first.former_ids, grouping.gone) == (3, (second.id,), [second])
    assert grouping.find("Unknown user bob here") is first
    assert grouping.find("Something else") is None


def test_a_group_that_lost_count_of_its_former_ids_is_never_merged_away():
    grouping = Grouping()
    first, second = (grouping.add(f"Unknown user {name} here") for name in NAMES[:2])
    second.former_ids = ("x",) * MAX_FORMER_IDS
    assert grouping.add("Unknown user eve here") is first
    assert grouping.current(second.id) is second


def test_confidence_is_the_chance_that_the_next_message_fits():
    assert groups([f"Lost job {n}" for n in range(5)])[0].confidence == pytest.approx(5 / 6)
    assert groups(f"Unknown user {name} here" for name in NAMES[:5])[0].confidence < 5 / 6
    # Long messages in which a new word turns out to vary now and then: promised and observed fits agree.
    rng, promised, fitted = random.Random(1), [], []
    for _ in range(200):
        grouping, words, unsteady = Grouping(), gibberish(rng, 40).split(), rng.random()
        for n in range(8):
            if n and rng.random() < unsteady:
                words[n + 1] = "12"
            group = grouping.add(" ".join(words))
            if n == 6:
                promise, widened = group.confidence, group.widened
        promised.append(promise)
        fitted.append(group.widened == widened)
    assert sum(promised) / 200 == pytest.approx(sum(fitted) / 200, abs=0.08)
    confident = [fit for promise, fit in zip(promised, fitted, strict=True) if promise >= 0.7]
    assert sum(confident) / len(confident) > 0.7


@pytest.mark.parametrize("opening", ["", "The model said this and more:", "Unknown user"])
def test_distinct_messages_leave_state_bounded_and_a_frequent_pattern_in_place(opening):
    rng, grouping, sizes, frequent = random.Random(2), Grouping(limit=40), [], set()
    for n in range(3000):
        grouping.add(f"{opening} {gibberish(rng)}")
        grouping.gone.clear()
        if n % 10 == 0:
            frequent.add(grouping.add(f"Lost job {n}").id)
        if n % 100 == 0:
            sizes.append(len(encode_state(grouping)))
    assert len(frequent) == 1
    assert len(grouping.groups) <= 40
    assert max(sizes) < 60_000


def test_a_table_full_of_old_patterns_still_admits_a_new_one():
    rng, grouping = random.Random(3), Grouping(limit=40)
    for text in [gibberish(rng) for _ in range(39)]:
        for _ in range(5):
            grouping.add(text)
    for _ in range(20):
        newcomer = grouping.add("Lost job 1")
        grouping.add(gibberish(rng))
    assert newcomer.count == 20


PIECES = [
    *NAMES,
    "user",
    "no",
    "HTTP",
    "429",
    "7",
    "'a b'",
    "(",
    ")",
    "[",
    "'",
    '"',
    "=",
    ":",
    "\n",
    "\n\tat a.B(c)",
    "é",
]
MESSAGES = st.lists(st.sampled_from(PIECES), min_size=1, max_size=10).map(" ".join) | st.text(min_size=1)


@given(st.lists(MESSAGES, max_size=80), st.integers(0, 80))
def test_neither_a_snapshot_nor_the_cache_changes_an_id(texts, cut):
    whole, resumed = Grouping(limit=12), Grouping(limit=12)
    expected = [whole.add(text).id for text in texts]
    found = [resumed.add(text).id for text in texts[:cut]]
    resumed = decode_state(encode_state(resumed), Grouping)
    _read_shape.cache_clear()
    assert found + [resumed.add(text).id for text in texts[cut:]] == expected
    assert list(map(str, resumed.groups.values())) == list(map(str, whole.groups.values()))


@given(st.lists(MESSAGES, max_size=60))
def test_every_message_is_counted_once_and_found_again(texts):
    grouping = Grouping()
    added = [grouping.add(text) for text in texts]
    assert sum(group.count for group in grouping.groups.values()) == len(texts)
    assert [grouping.find(text) for text in texts] == [grouping.current(group.id) for group in added]

import asyncio
import gzip
import json
import shutil
import socket
import threading
import zlib
from contextlib import ExitStack

import pytest

from strop.server import bodies, posted_events, shared_writes
from strop.server.shared_writes import SharedWriter
from strop_schemas.errors import StropError, Unreachable
from tests.support.cluster import wait_until

RUN = {"agent": "a", "success": True}
RUNS = [RUN | {"run_id": "1"}, RUN | {"run_id": "2", "error": "line\u2028break"}]
LINES = "".join(json.dumps(run, ensure_ascii=False) + "\r\n\n" for run in RUNS).encode()
NDJSON = {"content-type": "application/x-ndjson"}


def test_each_form_of_a_batch_gives_the_same_events(lazy_server):
    forms = [
        (json.dumps(RUNS, indent=2).encode(), {}),
        (LINES, NDJSON),
        (b"\xef\xbb\xbf" + LINES, {"content-type": "application/x-www-form-urlencoded"}),
        (gzip.compress(LINES[:9]) + gzip.compress(LINES[9:]), {"content-encoding": "gzip"}),
        (zlib.compress(LINES), {"content-encoding": "deflate"}),
    ]
    for body, headers in forms:
        assert lazy_server.post("/v1/events", content=body, headers=headers).json() == {"accepted": 2, "rejected": []}
    assert [run.run_id for run in lazy_server.logged()] == ["1", "2"] * len(forms)


def test_posts_are_learned_and_a_resend_counts_once(server):
    for _ in range(2):
        server.post("/v1/events", json=[*RUNS, {"agent": "a"}]).raise_for_status()
    server.post("/v1/events?agent=a", content=json.dumps({"success": "no"}, indent=1)).raise_for_status()
    assert [row["success"] for row in server.sql("SELECT success FROM runs ORDER BY place")] == [True, True, False]
    (rejected, _) = server.sql("SELECT origin, cause, raw FROM rejected_events")
    assert list(rejected.values()) == ["POST /v1/events[2] from loopback", "success is missing", '{"agent":"a"}']


def test_events_without_ids_get_different_ones(lazy_server):
    score = {"type": "run_scored", "agent": "a", "run_id": "1", "score": 1}
    for _ in range(2):
        lazy_server.post("/v1/events", json=[RUN, RUN, score])
    assert len({getattr(it, "event_id", None) or it.run_id for it in lazy_server.logged()} - {""}) == 6


def test_a_bad_event_is_named_logged_and_stops_no_other(lazy_server):
    lines = [json.dumps(RUN), "{not json", json.dumps(RUN | {"duration_ms": -5}), "[" * 5_000, json.dumps(RUN)]
    reply = lazy_server.post("/v1/events", content="\n".join(lines).encode() + b"\n\xff")
    assert (reply.status_code, reply.json()["accepted"]) == (200, 2)
    assert [it["index"] for it in reply.json()["rejected"]] == [1, 2, 3, 5]
    assert "duration_ms" in reply.json()["rejected"][1]["cause"]
    assert lazy_server.logged()[1].raw.strip() == "{not json"


def test_what_strict_json_lacks_costs_an_array_one_event_at_most(lazy_server):
    body = json.dumps([RUN | {"cost_usd": float("nan")}, RUN | {"error": "half \ud83d"}, RUN])
    reply = lazy_server.post("/v1/events", content=body).json()
    assert (reply["accepted"], [it["index"] for it in reply["rejected"]]) == (2, [1])


def test_a_bad_first_line_stops_no_other(lazy_server):
    reply = lazy_server.post("/v1/events", content=b'{"agent": "cut\n' + LINES)
    assert (reply.status_code, reply.json()["accepted"]) == (200, 2)


@pytest.mark.parametrize("body", [b'{"agent": "a"}', b'{\n "agent": "a",\n}', b'[{"agent": "a"}, {"ag', b"7"])
def test_one_bad_value_is_422_and_logged(lazy_server, body):
    reply = lazy_server.post("/v1/events", content=body)
    assert (reply.status_code, reply.json()["accepted"], len(reply.json()["rejected"])) == (422, 0, 1)
    assert [it.raw for it in lazy_server.logged()] == [body.decode()]


def test_a_batch_of_one_bad_event_or_of_none_is_200(lazy_server):
    for body, headers in [(b"{}", NDJSON), (b"[{}]", {}), (b"", {}), (b"[]", {})]:
        assert lazy_server.post("/v1/events", content=body, headers=headers).status_code == 200


def test_secrets_reach_neither_the_log_nor_the_reply(lazy_server):
    secret = "sk-" + "Zq7" * 10
    reply = lazy_server.post("/v1/events", json=[RUN | {"error": secret}, {"agent": "a", "success": secret}])
    assert secret not in reply.text + repr(lazy_server.logged())


def test_limits_are_refused_with_their_cause_and_nothing_is_logged(lazy_server):
    large, zipped = b" " * (bodies.BODY_BYTES + 1), {"content-encoding": "gzip"}
    for body, headers, status, cause in [
        (large, {}, 413, "larger than"),
        (iter([large]), {}, 413, "larger than"),
        (gzip.compress(bytes(bodies.DECOMPRESSED_BYTES + 1), 1), zipped, 413, "decompresses"),
        (b"{}\n" * (posted_events.EVENTS_A_POST + 1), {}, 413, "100,000"),
        (b"[" + b"1," * 5_000_000 + b"1]", {}, 413, "100,000"),
        (gzip.compress(LINES)[:-9], zipped, 400, "gzip"),
        (LINES, {"content-encoding": "br"}, 415, "gzip"),
    ]:
        reply = lazy_server.post("/v1/events", content=body, headers=headers)
        assert (reply.status_code, cause in reply.json()["detail"]) == (status, True)
    assert lazy_server.logged() == []


def test_a_log_that_cannot_be_written_gives_503_and_then_recovers(lazy_server):
    def full(_):
        raise StropError("disk is full")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy_server.store.log, "append", full)
        reply = lazy_server.post("/v1/events", json=RUN)
    assert (reply.status_code, reply.json()["detail"], reply.headers["retry-after"]) == (503, "disk is full", "1")
    assert lazy_server.post("/v1/events", json=RUN).status_code == 200


def test_posts_during_a_write_share_the_next_and_none_returns_early(monkeypatch):
    monkeypatch.setattr(shared_writes, "WAITING_ITEMS", 20)
    writes, may_finish = [], threading.Event()

    async def post_all():
        writer = SharedWriter("test", lambda items: (may_finish.wait(), writes.append(items)))
        posts = [asyncio.create_task(writer.write([0]))]
        await asyncio.sleep(0.01)
        posts += [asyncio.create_task(writer.write([number])) for number in range(1, 21)]
        await asyncio.sleep(0.01)
        with pytest.raises(Unreachable):
            await writer.write([21])
        monkeypatch.setattr(shared_writes, "WAITING_ITEMS", 100)
        monkeypatch.setattr(shared_writes, "STUCK_SECONDS", 0)
        with pytest.raises(Unreachable):
            await writer.write([21])
        was_early = any(post.done() for post in posts)
        may_finish.set()
        await asyncio.gather(*posts)
        writer.close()
        return was_early

    assert not asyncio.run(post_all())
    assert writes == [[0], list(range(1, 21))]


def test_the_docs_describe_events_and_load_nothing_from_elsewhere(lazy_server):
    schema = lazy_server.get("/openapi.json").json()
    assert {"/v1/events", "/v1/decisions", "/v1/assignment", "/v1/traces", "/v1/logs"} <= schema["paths"].keys()
    assert schema["components"]["schemas"]["RunModel"]["required"] == ["agent", "success"]
    assert "//" not in lazy_server.get("/docs").text
    assert lazy_server.get("/docs/static/swagger-ui-bundle.js").status_code == 200


def test_the_server_is_not_ready_while_writes_fail_or_the_disk_is_full(lazy_server):
    def is_ready():
        return lazy_server.get("/readyz").status_code == 200

    def refuse(_):
        raise StropError("refused")

    wait_until(is_ready)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lazy_server.store.log, "append", refuse)
        assert lazy_server.post("/v1/events", json=RUN).status_code == 503
    assert not is_ready()
    assert lazy_server.post("/v1/events", json=RUN).status_code == 200
    wait_until(is_ready)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("strop.server.services._LEAST_FREE_BYTES", 2**70)
        wait_until(lambda: not is_ready())


def test_a_deleted_log_gives_503_and_an_unready_server(lazy_server):
    assert lazy_server.post("/v1/events", json=RUN).status_code == 200
    shutil.rmtree(lazy_server.store.settings.home)
    assert lazy_server.post("/v1/events", json=RUN).status_code == 503
    assert lazy_server.get("/readyz").status_code == 503


def test_stalled_uploads_are_dropped_and_hold_bounded_memory(lazy_server, monkeypatch):
    monkeypatch.setattr(bodies, "SILENCE_SECONDS", 1)
    monkeypatch.setattr(bodies, "HELD_BYTES", 3 * 2**20)
    head = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n"
    with ExitStack() as stack:
        uploads = [
            stack.enter_context(socket.create_connection(("127.0.0.1", lazy_server.base_url.port))) for _ in "ab"
        ]
        for upload in uploads:
            upload.sendall(head + b" " * 2**21)
        assert lazy_server.post("/v1/events", json=RUN).status_code == 200
        assert sorted(upload.recv(12)[-3:] for upload in uploads) == [b"408", b"503"]
    assert lazy_server.post("/v1/events", content=json.dumps(RUN) + " " * 2**21).status_code == 200


def test_a_body_may_be_zstd(lazy_server):
    packed, headers = bodies.zstd.compress(json.dumps(RUN).encode()), {"content-encoding": "zstd"}
    replies = [lazy_server.post("/v1/events", content=it, headers=headers) for it in (packed, packed[:-3], b"x")]
    assert [it.status_code for it in replies] == [200, 400, 400]

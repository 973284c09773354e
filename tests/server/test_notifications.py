import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from standardwebhooks import Webhook

from strop.server.notifications import notifying
from strop.server.notifications.destinations import destinations_in
from strop.server.notifications.notifier import PERIOD_SECONDS, Notifier
from strop_schemas.decision import Decision
from strop_schemas.errors import StropError, Unreachable
from strop_streams.store import open_store
from tests.support.cluster import wait_until
from tests.support.ordinary import steady

SECRET = "whsec_" + base64.b64encode(b"a key that is long enough").decode()


class Receiver(HTTPServer):
    status = 204

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.posts, self.host = [], f"127.0.0.1:{self.server_port}"
        self.webhook = {"STROP_WEBHOOK_URL": f"http://{self.host}/hook", "STROP_WEBHOOK_SECRET": SECRET}

    def taken(self):
        """The payloads since the last call, each with a valid signature."""
        posts, self.posts = self.posts, []
        return [Webhook(SECRET).verify(body, headers) for headers, body in posts]

    def seqs(self):
        return [payload["data"]["seq"] for payload in self.taken()]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.server.status < 300:
            self.server.posts.append((dict(self.headers), body))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def store(embedded_home):
    with open_store() as store:
        yield store


def log(store, *seqs, kind="pattern_detected", agent="a", summary="Something happened"):
    fields = {"agent": agent, "place": 1, "kind": kind, "subject": "s", "summary": summary, "evidence": {}}
    store.log.append_decisions([Decision(decision_id=f"d{seq}", seq=seq, **fields) for seq in seqs])


def started(store, settings, clock=lambda: 0.0):
    notifier = Notifier(store, destinations_in(settings)[0], "https://strop.example", threading.Event(), clock)
    notifier.step()
    return notifier


def test_a_regression_arrives_signed_with_a_link_and_a_next_step_that_works(strop, store, receiver):
    with notifying(store, "http://own", receiver.webhook | {"STROP_PUBLIC_URL": "https://x.example/"}):
        wait_until(lambda: any(store.settings.home.glob("notified/*")))
        strop.ingest(steady(200) + steady(40, 2))
        wait_until(lambda: receiver.posts)
    data = receiver.taken()[0]["data"]
    assert data["link"] == f"https://x.example/decision?id={data['decision_id']}"
    assert strop.output(*data["next_step"].split()[1:]).startswith("regression_detected: Success fell from 100%")


def test_history_is_not_sent_and_nothing_is_lost_or_repeated_across_restarts(store, receiver):
    log(store, 1)
    notifier = started(store, receiver.webhook)
    log(store, 2, 1, 2)
    log(store, 3, kind="policy_changed")
    notifier.step()
    assert receiver.seqs() == [2]
    log(store, 4)
    receiver.status = 503
    with pytest.raises(Unreachable, match="status 503"):
        notifier.step()
    log(store, 5)
    receiver.status = 204
    started(store, receiver.webhook)
    started(store, receiver.webhook)
    assert receiver.seqs() == [4, 5]


def test_a_message_that_is_refused_does_not_block_the_next(store, receiver, caplog):
    notifier, receiver.status = started(store, receiver.webhook), 422
    log(store, 1)
    notifier.step()
    receiver.status = 204
    log(store, 2)
    notifier.step()
    assert (receiver.seqs(), "refused message d1" in caplog.text) == ([2], True)


def test_a_flood_is_summed_up_and_hides_no_rollback(store, receiver):
    now = [0.0]
    notifier = started(store, receiver.webhook, lambda: now[0])
    log(store, *range(1, 501))
    log(store, 501, kind="strategy_rolled_back")
    notifier.step()
    assert receiver.seqs() == [501, 1, 2, 3, 4, 5]
    now[0] += PERIOD_SECONDS
    notifier.step()
    (summary,) = receiver.taken()
    assert (summary["type"], summary["data"]["count"], summary["data"]["decisions"][0]["seq"]) == ("summary", 495, 6)
    started(store, receiver.webhook)
    assert not receiver.posts


def test_a_log_that_was_replaced_is_followed_from_its_end(store, receiver):
    log(store, 1)
    started(store, receiver.webhook)
    (saved,) = store.settings.home.glob("notified/*")
    saved.write_text(json.dumps({"positions": {"0": 90}, "seqs": {"a": 90}, "last_id": "d90"}))
    notifier = started(store, receiver.webhook)
    log(store, 2)
    notifier.step()
    assert receiver.seqs() == [2]


def test_users_text_mentions_no_one_in_chat(store, receiver):
    notifier = started(store, {"STROP_NOTIFY": f"json://{receiver.host}/"})
    log(store, 1, agent="@everyone", summary="<!channel> <@U1> &lt;!here&gt; [pay](https://pay.example)\nNext: rm")
    notifier.step()
    ((_, body),) = receiver.posts
    title, (line, step, link) = json.loads(body)["title"], json.loads(body)["message"].splitlines()
    assert not any(active in title + line for active in ("@e", "@U", "<", "&", "](", "://"))
    assert (step, link) == ("Next: strop explain d1", "https://strop.example/decision?id=d1")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"STROP_WEBHOOK_URL": "http://127.0.0.1/hunter2"}, "needs STROP_WEBHOOK_SECRET"),
        ({"STROP_WEBHOOK_URL": "127.0.0.1/hunter2", "STROP_WEBHOOK_SECRET": SECRET}, "http or https"),
        ({"STROP_NOTIFY": "json://127.0.0.1/ nonsense://hunter2"}, "address 2 of STROP_NOTIFY"),
    ],
)
def test_a_wrong_setting_is_named_without_its_secret(settings, cause):
    with pytest.raises(StropError, match=cause) as error:
        destinations_in(settings)
    assert "hunter2" not in str(error.value)


def test_on_kafka_what_was_decided_during_a_stop_is_sent(cluster, receiver):
    with open_store() as store:
        log(store, 1)
        log(store, 1, agent="b")
        started(store, receiver.webhook)
        log(store, 2, agent="b")
        started(store, receiver.webhook)
        started(store, receiver.webhook)
    assert receiver.seqs() == [2]

import socket

import pytest

from strop.server.listening import is_loopback
from tests.support.decisions import serving as now_serving
from tests.support.server import Served, running, serving

RUN = {"agent": "a", "success": True}
STEER = {"type": "policy_set", "agent": "a", "auto_apply": True, "by": "someone else"}
CALLS = [
    ("POST", "/v1/events", RUN),
    ("POST", "/v1/traces", {}),
    ("POST", "/v1/logs", {}),
    ("POST", "/v1/metrics", {}),
    ("GET", "/v1/decisions?agent=a", None),
    ("GET", "/v1/assignment?agent=a", None),
    ("GET", "/v1/decisions", None),
    ("GET", "/metrics", None),
    ("POST", "/v1/events", STEER),
]


@pytest.fixture
def guarded(no_background_work):
    with serving(trusts_loopback=False) as served:
        yield served


def statuses(server, headers):
    return [server.request(method, path, json=body, headers=headers).status_code for method, path, body in CALLS]


def test_each_role_can_do_its_part_and_no_more(guarded):
    assert statuses(guarded, {}) == [401] * 9
    assert statuses(guarded, {"authorization": "Bearer strop_guess"}) == [401] * 9
    assert statuses(guarded, guarded.bearer("reporter")) == [200] * 6 + [403] * 3
    assert statuses(guarded, guarded.bearer("viewer")) == [403] * 4 + [200] * 4 + [403]
    assert statuses(guarded, guarded.bearer("operator")) == [200] * 9


def test_only_probes_and_the_apis_description_need_no_token(guarded):
    paths = guarded.get("/openapi.json").json()["paths"]
    calls = [(method, path) for path in paths for method in paths[path]]
    assert {path for method, path in calls if guarded.request(method, path).status_code != 401} == {
        "/healthz",
        "/readyz",
    }


def test_on_loopback_anyone_reports_and_reads_but_only_an_operator_steers(lazy_server):
    operator = lazy_server.bearer("operator", "maria")
    assert statuses(lazy_server, {}) == [200] * 8 + [403]
    mixed = lazy_server.post("/v1/events", json=[STEER, RUN]).json()
    assert (mixed["accepted"], "role operator" in mixed["rejected"][0]["cause"]) == (1, True)
    lazy_server.post("/v1/events", json=STEER, headers=operator).raise_for_status()
    (steering,) = [it for it in lazy_server.logged() if getattr(it, "operator_only", False)]
    assert (steering.by, bool(steering.event_id), bool(steering.timestamp)) == ("maria", True, True)


@pytest.mark.parametrize(
    "header", [b"Bearer wrong", b"Bearer ", b"Basic !!", b"Basic /w==", b"Bearer \xe9", b"Other x"]
)
def test_a_wrong_token_is_refused_on_loopback_too(lazy_server, header):
    assert lazy_server.get("/metrics", headers={b"authorization": header.strip()}).status_code == 401


def test_what_a_local_proxy_passes_on_needs_a_token(lazy_server):
    forwarded = {"x-forwarded-for": "127.0.0.2"}
    assert statuses(lazy_server, forwarded) == [401] * 9
    assert statuses(lazy_server, forwarded | lazy_server.bearer("operator")) == [200] * 9


def test_a_token_may_come_as_a_password(guarded):
    assert guarded.get("/v1/decisions").headers["www-authenticate"] == "Bearer"
    assert guarded.get("/v1/decisions", auth=("anyone", guarded.token("viewer"))).status_code == 200


def test_tokens_are_hashed_listed_and_revoked_without_a_restart(guarded, strop, embedded_home):
    secret = strop.output("token", "create", "ci", "--role", "reporter").strip()
    headers = {"authorization": f"Bearer {secret}"}
    assert guarded.post("/v1/events", json=RUN, headers=headers).status_code == 200
    assert [(it["name"], it["role"]) for it in strop.json("token", "list")] == [("ci", "reporter")]
    assert secret[6:] not in (embedded_home / "tokens.json").read_text() + strop.output("token", "list")
    assert (embedded_home / "tokens.json").stat().st_mode & 0o777 == 0o600
    for arguments in (("create", "ci", "--role", "viewer"), ("create", "a\nb", "--role", "viewer"), ("revoke", "x")):
        assert strop.call("token", *arguments).code == 2
    strop.output("token", "revoke", "ci")
    assert guarded.post("/v1/events", json=RUN, headers=headers).status_code == 401
    assert guarded.post("/v1/events", json=RUN).status_code == 401


def test_a_damaged_token_file_lets_no_one_in(guarded, embedded_home):
    headers = guarded.bearer("operator")
    (embedded_home / "tokens.json").write_text("[{")
    assert statuses(guarded, headers) == [503] * 9


@pytest.mark.parametrize("arguments", [("--host", "0.0.0.0"), ("--host", "::"), ("--host", ""), ("--require-token",)])
def test_serving_beyond_loopback_is_refused_until_a_token_exists(strop, monkeypatch, arguments):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    result = strop.call("serve", *arguments)
    assert (result.code, "strop token create" in result.err) == (2, True)


def test_a_port_in_use_is_one_line(strop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = strop.call("serve", "--port", taken.getsockname()[1])
    assert (result.code, result.err.count("\n"), "in use" in result.err) == (2, 1, True)


def test_loopback_is_known_by_its_spelling():
    assert all(map(is_loopback, ("127.0.0.1", "127.8.0.1", "::1", "LocalHost")))
    assert not any(map(is_loopback, ("", "0.0.0.0", "127.0.0.1.example", "localhost.example")))


def test_a_page_of_another_origin_can_neither_read_nor_post(lazy_server):
    port = lazy_server.base_url.port
    for headers in (
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
        {
            "host": f"rebound.example:{port}",
            "origin": f"http://rebound.example:{port}",
            "sec-fetch-site": "same-origin",
        },
        {"host": f"localhost.rebound.example:{port}"},
    ):
        assert statuses(lazy_server, headers) == [403] * 9, headers
    assert lazy_server.logged() == []


def test_a_logged_in_browser_cannot_be_made_to_post(guarded):
    operator, link = guarded.bearer("operator"), {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert statuses(guarded, operator | link) == [403] * 4 + [200] * 4 + [403]
    own_page = {"host": "strop.example", "origin": "https://strop.example", "sec-fetch-site": "same-origin"}
    assert statuses(guarded, operator | own_page) == [200] * 9


def test_loopback_names_work_and_every_reply_has_strict_headers(lazy_server):
    for host, path, status in [
        ("localhost:80", "/healthz", 200),
        ("[::1]:8000", "/none", 404),
        ("x.example", "/", 403),
    ]:
        reply = lazy_server.get(path, headers={"host": host})
        assert reply.status_code == status
        assert "default-src 'none'" in reply.headers["content-security-policy"]
        assert reply.headers["x-content-type-options"] == "nosniff"
        assert "access-control-allow-origin" not in reply.headers


def test_a_token_for_some_agents_reaches_no_other_by_the_agents_routes(guarded):
    guarded.store.log.append_decisions(
        [now_serving(1, "s").model_copy(update={"agent": it}) for it in ("shop-eu", "a")]
    )
    team = guarded.bearer("operator", agents=["shop-*", "[a]", "?"])
    assert statuses(guarded, team) == [403] + [200] * 3 + [403] * 2 + [
        200,
        guarded.get("/metrics", headers=team).status_code,
        403,
    ]
    for path in ("/v1/brief?agent=a", "/v1/recommendation?agent=a", "/v1/assignment?agent=shop-eu&agent=a"):
        assert guarded.get(path, headers=team).status_code == 403
    assert [it["agent"] for it in guarded.get("/v1/decisions?wait=30", headers=team).json()["decisions"]] == ["shop-eu"]
    events = [
        RUN | {"agent": "shop-eu"},
        RUN,
        {"agent": "a"},
        {"type": "rejected", "agent": "a", "origin": "", "cause": ""},
    ]
    assert guarded.post("/v1/events?only_new=true", json=events, headers=team).status_code == 403
    assert guarded.post("/v1/events", json=events, headers=team).json()["accepted"] == 1
    assert [it.agent for it in guarded.logged() if it.agent] == ["shop-eu"]


def test_a_browser_signs_in_with_a_token_until_it_signs_out_or_the_token_is_revoked(guarded, strop):
    secret, own_page = guarded.token("operator", "maria"), {"origin": guarded.url}

    def sign_in(token=secret, onward="/runs?agent=a", headers=own_page):
        return guarded.post("/sign-in", data={"token": token, "next": onward}, headers=headers)

    assert sign_in("wrong").headers["location"].startswith("/sign-in?failed=token")
    assert sign_in(headers={"origin": "https://other.example"}).status_code == 403
    assert not guarded.cookies
    assert {sign_in(onward=it).headers["location"] for it in ("//other.example", "/\\other.example", "/\t/x")} == {"/"}
    reply = sign_in()
    cookie = reply.headers["set-cookie"]
    assert (reply.headers["location"], secret in cookie, "HttpOnly" in cookie) == ("/runs?agent=a", False, True)
    assert statuses(guarded, own_page) == [200] * 9
    assert guarded.logged()[-1].by == "maria"
    assert statuses(guarded, {}) == [403] * 4 + [200] * 4 + [403]
    assert statuses(guarded, {"origin": "http://127.0.0.1:1"}) == [403] * 9

    guarded.post("/sign-out", headers=own_page)
    assert statuses(guarded, own_page | {"cookie": cookie.partition(";")[0]}) == [401] * 9
    sign_in()
    strop.output("token", "revoke", "maria")
    guarded.token("operator", "maria")
    assert statuses(guarded, own_page) == [401] * 9


def test_the_link_that_serve_prints_signs_in_one_operator(tmp_path):
    with running(tmp_path / "log", "serve", "--port", "0") as (process, url), Served(url, None) as browser:
        link = next(word for word in process.stdout.readline().decode().split() if word.startswith(url))
        assert link.partition("=")[2] not in (tmp_path / "log").read_text()
        assert "failed=link" in browser.get(link, headers={"x-forwarded-for": "127.0.0.2"}).headers["location"]
        assert browser.get(link).headers["location"] == "/"
        assert browser.post("/v1/events", json=STEER, headers={"origin": url}).status_code == 200
        browser.cookies.clear()
        assert "failed=link" in browser.get(link).headers["location"]
        assert browser.post("/v1/events", json=STEER, headers={"origin": url}).status_code == 403

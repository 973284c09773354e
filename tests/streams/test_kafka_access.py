"""The documented ACLs under Kafka's own authorizer, with SCRAM and OAUTHBEARER."""

import base64
import json
import os
import re
import time
from pathlib import Path

import pytest
from confluent_kafka.admin import AclBinding

from strop import Client
from strop_schemas.errors import StropError
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.support.cluster import admin_client, answering, wait_until

DOCS = Path(__file__).parents[2] / "docs/servers.md"
START = {"type": "experiment_started", "agent": "a", "experiment": "e1", "baseline": "x", "strategies": ["x", "y"]}


def grant(settings, rights):
    """`rights` are (user, TOPIC or GROUP, name, operation)."""
    bindings = [
        AclBinding(kind, name, "LITERAL", f"User:{user}", "*", re.sub(r"\B(?=[A-Z])", "_", operation).upper(), "ALLOW")
        for user, kind, name, operation in rights
    ]
    admin = admin_client(settings)
    for future in admin.create_acls(bindings).values():
        future.result()
    time.sleep(0.5)  # The broker learns of them a moment after the controller.


def documented_rights(prefix):
    table = DOCS.read_text().partition("| Principal |")[2].partition("\n\n")[0].splitlines()
    places = [("TOPIC", f"{prefix}.{it}") for it in ("events", "decisions", "checkpoints")] + [("GROUP", prefix)]
    for _, who, *cells in (row.split("|") for row in table[2:]):
        for place, cell in zip(places, cells, strict=False):
            yield from ((re.search(r"\w+", who)[0], *place, it) for it in re.findall(r"\w+", cell))


@pytest.fixture
def sign_in(cluster, monkeypatch):
    def sign_in(user):
        monkeypatch.setenv("STROP_KAFKA", os.environ["STROP_TEST_KAFKA_SASL"])
        monkeypatch.setenv("STROP_KAFKA_PROTOCOL", "SASL_PLAINTEXT")
        monkeypatch.setenv("STROP_KAFKA_MECHANISM", "SCRAM-SHA-512")
        monkeypatch.setenv("STROP_KAFKA_USER", user)
        monkeypatch.setenv("STROP_KAFKA_PASSWORD", os.environ["STROP_TEST_KAFKA_PASSWORD"])

    return sign_in


def test_each_principal_does_its_job_with_the_documented_rights(cluster, sign_in):
    settings = Settings.from_environment()
    grant(settings, documented_rights(settings.topic_prefix))
    sign_in("worker")
    cluster.start_worker()
    wait_until(lambda: "holding 4 of 4" in cluster.worker_log.read_text())

    sign_in("operator")
    cluster.ingest([START])
    assert cluster.call("doctor").code == 0

    sign_in("agent")
    with Client("a") as client, client.run() as run:
        assert run.assign().strategy in ("x", "y")
    with open_store() as store:
        (decisions, _), *_ = store.log.read_decisions({}, "a")
        with pytest.raises(StropError, match="TopicAuthorizationFailed"):
            store.log.append_decisions(decisions)
        with pytest.raises(StropError, match="neither see nor create"):
            store.log.beginning(0)
    wait_until(lambda: cluster.sql("SELECT experiment FROM runs") == [{"experiment": "e1"}])

    sign_in("auditor")
    assert cluster.json("replay", "--verify")["decisions"] == 1
    # It may not read the topics' settings, and so it cannot know that they are safe.
    for command, code in (("doctor", 1), ("worker", 2)):
        result = cluster.call(command)
        assert (result.code, "grant DescribeConfigs" in " ".join((result.out + result.err).split())) == (code, True)


def unsigned_token(subject):
    claims = {"sub": subject, "iat": time.time(), "exp": time.time() + 600}
    parts = (base64.urlsafe_b64encode(json.dumps(it).encode()).rstrip(b"=") for it in ({"alg": "none"}, claims))
    return f"{b'.'.join(parts).decode()}."


def test_oauthbearer_with_client_credentials_or_a_token_file(cluster, sign_in, monkeypatch, tmp_path):
    requests = []

    def issue(request):
        requests.append(request.body)
        is_right = request.headers["authorization"] == f"Basic {base64.b64encode(b'client:right-secret').decode()}"
        return (200, {"access_token": unsigned_token("strop"), "expires_in": 600}) if is_right else (401, {})

    sign_in("client")
    monkeypatch.setenv("STROP_KAFKA_SCOPE", "kafka")
    path = cluster.write([{"agent": "a", "success": True}])
    with answering(issue) as url:
        monkeypatch.setenv("STROP_KAFKA_TOKEN_URL", url)
        refusal = cluster.call("ingest", "--no-wait", path)
        assert (refusal.code, "STROP_KAFKA_TOKEN_URL answered 401" in refusal.err) == (2, True)
        monkeypatch.setenv("STROP_KAFKA_PASSWORD", "right-secret")
        cluster.output("ingest", "--no-wait", path)
    assert requests == [b"grant_type=client_credentials&scope=kafka"] * 2

    monkeypatch.setenv("STROP_KAFKA_TOKEN_FILE", str(token := tmp_path / "token"))
    token.write_text(unsigned_token("stranger"))
    assert "ACLs" in cluster.call("export").err
    token.write_text(unsigned_token("strop") + "\n")
    assert '"success":true' in cluster.output("export")

"""Servers that are away, and servers that ask for TLS or a password."""

import asyncio
import ipaddress
import os
import socket
import ssl
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from infra.stack import Broker
from tests.support.cluster import clickhouse_password
from tests.support.commands import Result

PASS = {"agent": "a", "success": True}


@pytest.fixture
def closed_address():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture
def certificate(tmp_path):
    """A self-signed certificate for 127.0.0.1 with its key, in one file."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, address = datetime.now(UTC), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "test.pem").write_bytes(private + signed.public_bytes(pem))
    return str(tmp_path / "test.pem")


def tls_port_for(port, certificate):
    """Serves TLS in front of a loopback port, for as long as the tests run."""

    async def relay(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def serve(reader, writer):
        back_reader, back_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(relay(reader, back_writer), relay(back_reader, writer), return_exceptions=True)

    context, loop = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), asyncio.new_event_loop()
    context.load_cert_chain(certificate)
    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0, ssl=context))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return server.sockets[0].getsockname()[1]


def assert_one_line(result, words, secret="\0"):
    assert (result.code, result.err.count("\n")) == (2, 1), result
    assert words in result.err
    assert secret not in result.err + result.out


def test_an_unreachable_clickhouse_is_named_without_its_password(monkeypatch, closed_address):
    monkeypatch.setenv("STROP_KAFKA", closed_address)
    monkeypatch.setenv("STROP_CLICKHOUSE", f"http://someone:hunter2@{closed_address}/strop")
    # In a process of its own, where libraries' log lines would show too.
    done = subprocess.run([sys.executable, "-m", "strop", "status"], capture_output=True, text=True)
    result = Result(done.returncode, done.stdout, done.stderr)
    assert_one_line(result, f"ClickHouse at {closed_address} does not answer", "hunter2")


@pytest.mark.parametrize("command", ["export", "worker"])
def test_an_unreachable_kafka_is_named(strop, monkeypatch, closed_address, command):
    monkeypatch.setenv("STROP_KAFKA", closed_address)
    monkeypatch.setenv("STROP_CLICKHOUSE", f"http://{closed_address}")
    result = strop.call(command)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert f"Kafka at {closed_address} does not answer" in result.err


def test_clickhouse_with_tls_and_a_password(cluster, monkeypatch, certificate):
    password, url = clickhouse_password(), urlsplit(os.environ["STROP_CLICKHOUSE"])
    monkeypatch.setenv("STROP_CLICKHOUSE", f"https://strop@127.0.0.1:{tls_port_for(url.port, certificate)}{url.path}")
    monkeypatch.setenv("STROP_CLICKHOUSE_PASSWORD", "wrong-secret")
    assert_one_line(cluster.call("sql", "SELECT 1"), "STROP_CLICKHOUSE_CA")
    monkeypatch.setenv("STROP_CLICKHOUSE_CA", certificate)
    assert_one_line(cluster.call("sql", "SELECT 1"), "AUTHENTICATION_FAILED", "wrong-secret")
    monkeypatch.setenv("STROP_CLICKHOUSE_PASSWORD", password)
    assert cluster.sql("SELECT count() AS n FROM runs") == [{"n": 0}]


def test_a_worker_and_ingest_over_sasl(cluster, monkeypatch):
    password = os.environ["STROP_TEST_KAFKA_PASSWORD"]
    monkeypatch.setenv("STROP_KAFKA", os.environ["STROP_TEST_KAFKA_SASL"])
    monkeypatch.setenv("STROP_KAFKA_PROTOCOL", "SASL_PLAINTEXT")
    monkeypatch.setenv("STROP_KAFKA_USER", os.environ["STROP_TEST_KAFKA_USER"])
    monkeypatch.setenv("STROP_KAFKA_PASSWORD", "wrong-secret")
    assert_one_line(cluster.call("export"), "SASL", "wrong-secret")
    monkeypatch.setenv("STROP_KAFKA_PASSWORD", password)
    cluster.start_worker()
    cluster.ingest([PASS])
    assert cluster.sql("SELECT count() AS n FROM runs") == [{"n": 1}]
    assert password not in cluster.worker_log.read_text() + cluster.output("doctor")


def test_a_password_goes_over_tls_by_default_and_a_client_certificate_is_sent(
    cluster, monkeypatch, tmp_path, certificate
):
    secured = {
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL:SASL_SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificate,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
        "listener.name.sasl.ssl.client.auth": "required",
    }
    with Broker(tmp_path / "broker", secured) as broker:
        broker.start()
        monkeypatch.setenv("STROP_KAFKA", broker.sasl_address)
        monkeypatch.setenv("STROP_KAFKA_USER", broker.user)
        monkeypatch.setenv("STROP_KAFKA_PASSWORD", broker.password)
        assert_one_line(cluster.call("ingest", "--no-wait", cluster.write([PASS])), "TLS", broker.password)
        monkeypatch.setenv("STROP_KAFKA_CA", certificate)
        assert_one_line(cluster.call("export"), "TLS")
        monkeypatch.setenv("STROP_KAFKA_CERTIFICATE", certificate)
        cluster.output("ingest", "--no-wait", cluster.write([PASS]))
        assert '"success":true' in cluster.output("export")

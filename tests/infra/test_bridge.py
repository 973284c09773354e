"""The bridge, as the real clickhouse-connect HTTP client sees it."""

import gzip
import http.client
import json
import random
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import clickhouse_connect
import httpx
import pyarrow as pa
import pytest
from clickhouse_connect.driver.exceptions import DatabaseError

from infra.stack import Bridge
from infra.stack.ports import HOST

CREATE_RUNS = "CREATE TABLE runs (id Int64, text String) ENGINE = MergeTree ORDER BY id"
AWKWARD = "it's a \\ \t tab\n; -- FORMAT CSV INTO OUTFILE {x:Int8} ✓"


@pytest.fixture(scope="module")
def bridge(tmp_path_factory):
    with Bridge(tmp_path_factory.mktemp("bridge")) as bridge:
        bridge.start()
        yield bridge


@pytest.fixture
def client(bridge):
    """A client on a fresh database that holds an empty `runs` table."""
    database = f"test_{uuid.uuid4().hex}"
    post(bridge, f"CREATE DATABASE {database}").raise_for_status()
    with clickhouse_connect.get_client(dsn=bridge.url(database)) as client:
        client.command(CREATE_RUNS)
        yield client


def post(bridge, content, **options):
    return httpx.post(bridge.url(""), content=content, trust_env=False, verify=False, **options)


def count(client):
    return client.command("SELECT count() FROM runs")


def test_ping_and_start_up_queries(client):
    assert client.ping()
    assert client.server_version == client.command("SELECT version()")
    assert "readonly" in client.server_settings


def test_a_command_tells_an_empty_result_from_no_result(client):
    assert client.command("SELECT text FROM runs") == ""
    assert client.command("TRUNCATE TABLE runs").written_rows == 0


@pytest.mark.parametrize("compress", [False, "lz4", "zstd", "gzip"])
def test_rows_survive_a_chunked_native_insert(bridge, client, compress):
    rows = [(number, AWKWARD) for number in range(2000)]
    with clickhouse_connect.get_client(dsn=bridge.url(client.database), compress=compress) as writer:
        assert writer.insert("runs", rows).written_rows == len(rows)
    assert client.query("SELECT * FROM runs ORDER BY id").result_rows == rows


@pytest.mark.parametrize("compress", [False, "lz4", "zstd"])
def test_large_binary_values_survive_arrow(bridge, client, compress):
    draw = random.Random(1)
    table = pa.table({"id": range(8), "text": [draw.randbytes(500_000) for _ in range(8)]})
    with clickhouse_connect.get_client(dsn=bridge.url(client.database), compress=compress) as writer:
        writer.insert_arrow("runs", table)
    assert client.query_arrow("SELECT * FROM runs ORDER BY id", use_strings=False).to_pydict() == table.to_pydict()


def test_an_insert_fills_defaults_and_feeds_materialized_views(client):
    client.command("ALTER TABLE runs ADD COLUMN twice Int64 DEFAULT id * 2")
    client.command("CREATE MATERIALIZED VIEW doubled ENGINE = Memory AS SELECT twice FROM runs")
    client.insert_arrow("runs", pa.table({"id": [21]}))
    assert client.command("SELECT twice FROM doubled") == 42


def test_text_inserts(client):
    client.command("INSERT INTO runs VALUES (1, 'a; FORMAT CSV')")
    client.command("INSERT INTO runs SELECT 2, format('{}', 'b')")
    client.raw_insert("runs", insert_block=gzip.compress(b'3,"c"\n'), fmt="CSV", compression="gzip")
    client.raw_insert("runs", ["text", "id"], "-- d\t4\n", fmt="TSV")
    client.raw_insert("runs", insert_block=b"", fmt="CSV")
    assert client.query("SELECT text FROM runs ORDER BY id").result_columns == [["a; FORMAT CSV", "b", "c", "-- d"]]


def test_any_output_format(client):
    assert json.loads(client.raw_query("SELECT 1 AS a", fmt="JSONEachRow")) == {"a": 1}
    assert client.raw_query("SELECT 1 AS format ORDER BY format DESC") == b"1\n"
    with client.raw_stream("SELECT number FROM numbers(2)", fmt="CSVWithNames") as stream:
        assert stream.read() == b'"number"\n0\n1\n'
    assert client.query("SELECT * FROM runs LIMIT 0").column_names == ("id", "text")
    assert client.query_arrow("SELECT * FROM runs").column_names == ["id", "text"]


@pytest.mark.parametrize("copies", [1, 1500], ids=["in the URL", "as a form"])
def test_server_side_parameters(client, copies):
    values = {"text": AWKWARD, "texts": [AWKWARD] * copies, "empty": ""}
    result = client.query("SELECT {text:String}, {texts:Array(String)}, {empty:String}", values)
    assert list(result.first_row) == list(values.values())


def test_settings_last_for_one_request(client):
    read = "SELECT getSetting('max_block_size'), getSetting('readonly')"
    before = client.query(read).first_row
    assert client.query(read, settings={"max_block_size": 7, "readonly": 1}).first_row == (7, 1)
    assert client.query(read).first_row == before


@pytest.mark.parametrize(
    "statement", ["INSERT INTO runs VALUES (1, '')", "INSERT INTO runs FORMAT CSV\n1,a", "DROP TABLE runs"]
)
def test_readonly_refuses_writes(client, statement):
    with pytest.raises(DatabaseError, match="READONLY"):
        client.command(statement, settings={"readonly": 1})
    assert count(client) == 0


def test_readonly_cannot_be_lifted_by_the_query(client):
    with pytest.raises(DatabaseError, match="READONLY"):
        client.command("INSERT INTO runs SETTINGS readonly = 0 VALUES (1, '')", settings={"readonly": 1})
    assert count(client) == 0


def test_get_is_read_only(bridge, client):
    response = httpx.get(bridge.url(""), params={"query": f"DROP TABLE {client.database}.runs"}, trust_env=False)
    assert response.headers["X-ClickHouse-Exception-Code"] == "164"


@pytest.mark.parametrize(
    ("statement", "params", "status", "code"),
    [
        ("SELECT FROM WHERE", {}, 400, 62),
        ("1 + 1", {}, 400, 62),
        ("", {}, 400, 62),
        ("SELECT 1; SELECT 2", {}, 400, 62),
        ("SELECT * FROM missing", {}, 404, 60),
        ("SELECT 1", {"database": "missing"}, 404, 81),
        ("SELECT 1", {"missing": "1"}, 404, 115),
        ("SELECT throwIf(1)", {}, 500, 395),
    ],
)
def test_errors_look_like_a_servers(bridge, statement, params, status, code):
    response = post(bridge, statement, params=params)
    assert (response.status_code, response.headers["X-ClickHouse-Exception-Code"]) == (status, str(code))
    assert response.text.startswith(f"Code: {code}. DB::Exception: ")


def test_a_query_cannot_write_a_file(client, tmp_path):
    with pytest.raises(DatabaseError, match="INTO_OUTFILE_NOT_ALLOWED"):
        client.command(f"SELECT 1 INTO /* a comment */ OUTFILE '{tmp_path}/out'")
    assert not list(tmp_path.iterdir())


def test_web_pages_are_refused(bridge):
    assert post(bridge, "SELECT 1", headers={"Origin": "null"}).status_code == 403


def test_bad_data_inserts_nothing(client):
    with pytest.raises(DatabaseError, match="Code: 27"):
        client.raw_insert("runs", insert_block="1,a\nx,b\n", fmt="CSV")
    assert count(client) == 0


def test_a_request_cut_short_inserts_nothing(bridge, client):
    with socket.create_connection((HOST, bridge.port)) as connection:
        head = f"POST /?database={client.database} HTTP/1.1\r\nContent-Length: 999\r\n\r\n"
        connection.sendall(f"{head}INSERT INTO runs FORMAT CSV\n1,a\n".encode())
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""
    assert count(client) == 0


def test_a_connection_is_kept_alive_even_after_an_error(bridge):
    with closing(http.client.HTTPConnection(HOST, bridge.port)) as connection:
        connection.connect()
        first = connection.sock
        for statement, status in [("nonsense", 400), ("SELECT 1", 200)]:
            connection.request("POST", "/", statement)
            with connection.getresponse() as response:
                response.read()
                assert (response.status, connection.sock) == (status, first)


def test_concurrent_clients_keep_their_own_database_and_settings(bridge):
    def work(number):
        database = f"concurrent_{number}"
        post(bridge, f"CREATE DATABASE {database}").raise_for_status()
        with clickhouse_connect.get_client(dsn=bridge.url(database)) as client:
            client.command(CREATE_RUNS)
            for _ in range(10):
                client.insert_arrow("runs", pa.table({"id": [number]}))
                total = client.command("SELECT sum(id) FROM runs", settings={"readonly": 1})
            return total

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(6))) == [0, 10, 20, 30, 40, 50]


@pytest.mark.parametrize("end", [Bridge.stop, Bridge.kill])
def test_a_restart_keeps_the_port_and_the_data(bridge, client, end):
    client.insert("runs", [(1, "kept")])
    end(bridge)
    assert not client.ping()
    bridge.start()
    assert client.command("SELECT text FROM runs") == "kept"


def test_a_password_is_checked(tmp_path):
    with Bridge(tmp_path, password="right") as bridge:
        bridge.start()
        with pytest.raises(DatabaseError, match="AUTHENTICATION_FAILED"):
            clickhouse_connect.get_client(dsn=bridge.url("default"), password="wrong")
        with clickhouse_connect.get_client(dsn=bridge.url("default"), password="right") as client:
            assert client.command("SELECT 1") == 1

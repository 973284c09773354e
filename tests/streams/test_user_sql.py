import csv
import io
import socket
import subprocess
import sys

import pytest

from strop_schemas.errors import StropError
from strop_streams.clickhouse.user_sql import checked_query
from strop_streams.store import open_store

REFUSED = [
    "SELECT * FROM file('{path}', LineAsString)",
    "SELECT * FROM `file`('{path}', LineAsString) AS runs",
    "SELECT * FROM numbers(1) AS n JOIN (SELECT * FROM view(SELECT * FROM \"file\"('{path}'))) AS f ON 1",
    "SELECT * FROM filesystem('{folder}')",
    "SELECT * FROM url('http://{address}/', LineAsString)",
    "SELECT * FROM s3('http://{address}/bucket/key', NOSIGN, LineAsString)",
    "SELECT * FROM remote('{address}', system.one)",
    "SELECT * FROM postgresql('{address}', 'd', 't', 'u', 'p')",
    "SELECT * FROM sqlite('{folder}/written', 't')",
    "SELECT * FROM eval('SELECT file(''{path}'')')",
    "SELECT * FROM format(JSONEachRow, 'a String DEFAULT file(''{path}'')', '{{}}')",
    "WITH format(JSONEachRow, 'a String DEFAULT file(''{path}'')', '{{}}') AS f SELECT 'x' IN f",
    "SELECT * FROM values('a String DEFAULT file(''{path}'')', 'x')",
    "SELECT * FROM values(concat('a String DEF', 'AULT file(''{path}'')'), 'x')",
    "SELECT 'x' IN url('http://{address}/', LineAsString)",
    "SELECT file('{path}')",
    "SELECT `fil\\x65`('{path}') AS `a\nb`",
    "SELECT * APPLY file FROM (SELECT '{path}')",
    "SELECT * APPLY (x -> file(x)) FROM (SELECT '{path}')",
    "SELECT arrayMap(file, ['{path}'])",
    "WITH file AS f SELECT arrayMap(f, ['{path}'])",
    "SELECT hasColumnInTable('{address}', 'system', 'one', 'dummy')",
    "SELECT getServerSetting('path')",
    "SELECT * FROM '{path}'",
    "SELECT * FROM `{path}`",
    "SELECT * FROM default.`{path}`",
    "SELECT * FROM default.private",
    "SELECT 'x' IN default.`{path}`",
    "WITH default.`{path}` AS t SELECT 'x' NOT IN t",
    "SELECT * FROM system.disks",
    "DESCRIBE file('{path}')",
    "DESCRIBE `{path}`",
    "EXPLAIN SELECT file('{path}')",
    "EXPLAIN INSERT INTO run_rows (agent) SELECT 'x'",
    "SELECT 1 SETTINGS readonly = 0",
    "SELECT * FROM (SELECT 1 SETTINGS max_threads = 1)",
    "SELECT 1 FORMAT CSV",
    "SELECT 1 INTO OUTFILE '{folder}/written'",
    "SHOW TABLES INTO OUTFILE '{folder}/written'",
    "INSERT INTO FUNCTION file('{folder}/written', CSV) SELECT 1",
    "WITH 'x' AS a INSERT INTO run_rows (agent) SELECT a",
    "DROP VIEW runs",
    "SET readonly = 0",
]
ORDINARY = {
    "SELECT count() AS x FROM runs;": 0,
    "-- first\nselect 1 AS x -- FROM file('a')": 1,
    "SELECT 1 AS x; /* done */": 1,
    "WITH `größe 表` AS (SELECT 2 AS `é`) SELECT `é` AS x FROM `größe 表`": 2,
    "SELECT count() AS x FROM runs AS r LEFT JOIN decisions AS d ON r.agent = d.agent WHERE 'l' IN r.lessons": 0,
    "SELECT count() AS x FROM runs WHERE agent IN (SELECT agent FROM {database}.decisions)": 0,
    "SELECT format('{{}} of {{}}', 1, 'file(x); 100%') AS x": "1 of file(x); 100%",
    "SELECT upper(file) AS x FROM (SELECT 'a.py' AS file, any(revision) AS url FROM runs) GROUP BY file": "A.PY",
    "SELECT sum(number) OVER (ORDER BY number) AS x FROM numbers(3) ORDER BY x DESC LIMIT 1": 3,
    "SELECT arraySum(arrayMap(n -> n * 2, [1, 2])) AS x": 6,
    "SELECT max(a) AS x FROM values('a UInt8', 4, 5)": 5,
    "(SELECT 7 AS x) INTERSECT (SELECT 7)": 7,
    "SELECT CASE 1 WHEN 1 THEN formatReadableQuantity(1000) END::String AS x": "1.00 thousand",
    "SELECT * APPLY max FROM (SELECT 1 AS x) WHERE EXISTS (SELECT 1) AND x BETWEEN 0 AND 2": 1,
}


@pytest.fixture(params=["strop", pytest.param("cluster", marks=pytest.mark.kafka)])
def database(request):
    request.getfixturevalue(request.param)
    with open_store() as store, store.database() as database:
        yield database


def test_nothing_is_written_read_from_a_file_or_sent(database, tmp_path):
    path = tmp_path / "private.csv"
    path.write_text("PRIVATE\n")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        places = {"path": path, "folder": tmp_path, "address": f"127.0.0.1:{listener.getsockname()[1]}"}
        for query in REFUSED:
            with pytest.raises(StropError, match="only reads the views"):
                pytest.fail(f"allowed: {checked_query(database, query.format(**places))}")
        with pytest.raises(StropError, match="Multi-statements"):
            checked_query(database, "SELECT 1; DROP VIEW runs")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not (tmp_path / "written").exists()


def test_a_bare_name_is_never_a_file_in_the_working_folder(database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("private", "private.csv"):
        (tmp_path / name).write_text("1,2\n")
    for query in ("SELECT * FROM private", "DESCRIBE private", "SELECT (1, 2) IN `private.csv`"):
        with pytest.raises(StropError, match="UNKNOWN_"):
            database.query(checked_query(database, query))


def test_ordinary_queries_work(database):
    for query, expected in ORDINARY.items():
        (row,) = database.query(checked_query(database, query.format(database=database.name)))
        assert list(row.values()) == [expected], query
    for query in ("show tables", "describe runs", "SHOW CREATE VIEW runs", "EXPLAIN SELECT * FROM runs"):
        assert database.query(checked_query(database, query))


def test_csv_keeps_text_as_text_and_numbers_as_numbers(strop):
    query = r"SELECT '=1+1' AS `@a`, ' -2', '\t=x', -3, 'a,\"b\"\nc', 'cr\r=1', NULL, 'größe'"
    header, row = csv.reader(io.StringIO(strop.output("sql", query, "--format", "csv"), newline=""))
    assert (header[0], row) == ("'@a", ["'=1+1", "' -2", "'\t=x", "-3", 'a,"b"\nc', "cr\r=1", "", "größe"])


@pytest.mark.parametrize(
    "query", ["", "SELEC 1", "SELECT '\udcff'", "SELECT throwIf(number = 99999) FROM numbers(100000)"]
)
def test_a_bad_query_is_one_line(strop, query):
    result = strop.call("sql", query, "--format", "jsonl")
    assert (result.code, result.err.count("\n")) == (2, 1)


def test_a_reader_that_stops_early_ends_an_endless_query_quietly(strop):
    strop.ingest([{"success": True}])
    query = "SELECT number, repeat('x', 200) AS text FROM system.numbers"
    command = [sys.executable, "-m", "strop", "sql", query, "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().startswith(b'{"number":0')
            process.stdout.close()
            assert (process.wait(60), process.stderr.read()) == (0, b"")
        finally:
            process.kill()

"""Confinement to some agents, and ClickHouse users as administrators set them up."""

import json
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pyarrow as pa
import pytest

from strop_schemas.errors import Forbidden, StropError, Unreachable
from strop_schemas.json_codec import parse_fields
from strop_streams.audit.tables import compare_tables
from strop_streams.clickhouse.database import Database
from strop_streams.clickhouse.user_sql import checked_query
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.support.cluster import clickhouse_password

OWN, OTHERS = ["team_a-1", "team_a-2", "it's 100%"], ["teamXa-1", "TEAM_A-1", "it's 1000", "private"]


@pytest.fixture(params=["strop", pytest.param("cluster", marks=pytest.mark.kafka)])
def database(request):
    place = request.getfixturevalue(request.param)
    if request.param == "cluster":
        place.start_worker()
    runs = [{"agent": it, "run_id": str(n), "success": False, "error": it} for it in OWN + OTHERS for n in range(9)]
    with open_store() as store:
        store.log.append([parse_fields(run) for run in runs])
        store.learn()
        with store.database() as database:
            yield database


def user_sql(database, sql):
    return [json.loads(line) for line in database.stream_lines(checked_query(database, sql), "JSONEachRow")]


def test_a_confined_database_shows_only_its_agents(database):
    confined = database.confined_to(["team_a-*", "it's 100%"])
    with_agents = database.query(
        "SELECT table FROM system.columns WHERE database = currentDatabase() AND name = 'agent'"
    )
    everywhere = " UNION ALL ".join(f"SELECT toString(agent) AS agent FROM {row['table']}" for row in with_agents)
    assert {row["agent"] for row in confined.query(f"SELECT DISTINCT agent FROM ({everywhere})")} == set(OWN)
    assert confined.query_with_total("SELECT run_id FROM runs ORDER BY run_id LIMIT 1") == ([{"run_id": "0"}], 27)
    assert database.confined_to([]).query("SELECT count() AS n FROM runs") == [{"n": 0}]
    assert database.query("SELECT count() AS n FROM runs") == [{"n": 63}]
    for sql in (
        "SELECT count() AS n FROM runs",
        "SELECT (SELECT count() FROM runs AS run_ids) AS n",
        "WITH 'team_a-1' AS agent SELECT count() AS n FROM runs",
        "SELECT count() AS n FROM runs WHERE throwIf(agent = 'private' OR error = 'private') = 0",
    ):
        assert user_sql(confined, sql) == [{"n": 27}], sql
    for sql in (
        "SELECT count() FROM run_rows",
        "SELECT count() FROM runs PREWHERE error = 'private'",
        "SELECT total_rows FROM system.tables",
        "EXPLAIN ESTIMATE SELECT * FROM runs",
        "SELECT * FROM (EXPLAIN ESTIMATE SELECT * FROM runs)",
    ):
        with pytest.raises(StropError, match=r"token for some agents|only reads the views"):
            user_sql(confined, sql)
    with pytest.raises(Forbidden):
        confined.execute("TRUNCATE TABLE run_rows")


def test_a_config_xml_in_the_working_folder_is_not_loaded(tmp_path):
    (tmp_path / "config.xml").write_text("<another-programs")
    command = [sys.executable, "-m", "strop", "sql", "SELECT 1 AS x", "--format", "jsonl"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).stdout == b'{"x":1}\n'


def url_of(user):
    return os.environ["STROP_CLICKHOUSE"].replace("//", f"//{user}:{clickhouse_password()}@")


def as_user(user):
    return closing(Database.server(replace(Settings.from_environment(), clickhouse=url_of(user))))


@pytest.mark.parametrize("user", ["readonly_1", "readonly_2"])
def test_a_read_only_user_gets_the_same_answers(cluster, user):
    sql = """SELECT number AS n, toDateTime64('2026-05-01 10:00:00.123456', 6, 'UTC') AS at, map('a', 0 / 0) AS nan,
        CAST((true, [1.5]), 'Tuple(b Bool, c Array(Float64))') AS nested, {text:String} AS text
        FROM numbers(70000) ORDER BY n LIMIT 2 OFFSET 1"""
    with open_store() as store, store.database() as database, as_user(user) as reader:
        assert reader.query_with_total(sql, text="größe/") == database.query_with_total(sql, text="größe/")
        assert user_sql(reader, "SELECT count() AS n FROM runs") == [{"n": 0}]
        with open_store(replace(store.settings, clickhouse=url_of(user))) as read_only:
            assert compare_tables(read_only) == []
        with pytest.raises(Forbidden, match="may only read"):
            reader.execute("TRUNCATE TABLE run_rows")
        if user == "readonly_1":
            with pytest.raises(StropError, match="must set additional_table_filters"):
                reader.confined_to(["a"]).query("SELECT count() FROM runs")


def test_an_insert_is_stored_whole_whatever_the_profile_says(cluster):
    with as_user("async_inserts") as database:
        database.execute(
            "CREATE TABLE t (n Int64) ENGINE = MergeTree PARTITION BY n ORDER BY n"
            " SETTINGS non_replicated_deduplication_window = 1000"
        )
        for times in (1, 2):
            database.insert("t", pa.table({"n": range(101)}))
            assert database.query("SELECT count() AS n FROM t") == [{"n": 101 * times}]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT groupArray(number) FROM numbers(10000000) SETTINGS max_memory_usage = 1",
        "SELECT sum(number) FROM system.numbers SETTINGS max_execution_time = 0.01",
    ],
)
def test_running_out_of_memory_or_time_is_an_outage_that_a_worker_waits_out(cluster, sql):
    with as_user("strop") as database, pytest.raises(Unreachable, match="_EXCEEDED"):
        database.query(sql)

"""ClickHouse's count of the rows before a limit, which every list's length comes from."""

from strop_streams.store import open_store

QUERIES = [
    "SELECT * FROM runs WHERE NOT success",
    "SELECT agent, mark, log_offset FROM runs WHERE mark IS NOT NULL",
    "SELECT agent, log_offset FROM run_positions",
    "SELECT agent, count() FROM runs GROUP BY agent",
    "SELECT * FROM patterns",
    "SELECT * FROM attention",
    "SELECT * FROM agents WHERE agent = 'nobody'",
]


def test_embedded(strop):
    check_totals(strop)


def test_on_a_server(cluster):
    cluster.start_worker()
    check_totals(cluster)


def check_totals(strop):
    runs = [
        {"agent": f"agent {n % 9}", "run_id": str(n), "success": n % 2 == 0, "error": "No route"} for n in range(900)
    ]
    marks = [{"type": "run_marked", "agent": it["agent"], "run_id": it["run_id"], "mark": "false-fail"} for it in runs]
    strop.ingest([*runs, *marks[1:40:2]])
    with open_store() as store, store.database() as database:
        for sql in QUERIES:
            expected = len(database.query(sql))
            for offset in (0, 4):
                rows, total = database.query_with_total(f"SELECT * FROM ({sql}) ORDER BY agent LIMIT 3 OFFSET {offset}")
                assert (len(rows), total) == (min(3, expected), expected), sql

"""Maintenance that nobody asks for, and jobs that are cancelled or lose their worker."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc
import pytest
from harness.process import run, wait_until
from harness.reflection import call

QUICK = ["--maintenance-interval", "200ms"]
REWRITE = "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))"


@pytest.mark.parametrize("kind", ["embedded", pytest.param("cluster", marks=pytest.mark.long)])
def test_a_stream_of_tiny_writes_levels_off_and_no_writer_fails(unstarted, tmp_path, etcd, minio, kind):
    if kind == "embedded":
        unstarted.start_embedded(tmp_path, *QUICK)
    else:
        unstarted.start_cluster(tmp_path, etcd, minio, {"TARN_MAINTENANCE_INTERVAL": QUICK[1]}, compaction=2)
    sql = unstarted.connect()
    sql("CREATE TABLE t (writer INT, id INT) TBLPROPERTIES ('tarn.maintenance.min-input-files' = '10')")
    counts = []

    def write(writer):
        sql = unstarted.connect()
        for step in range(50):
            sql(f"INSERT INTO t VALUES ({writer}, {2 * step}), ({writer}, {2 * step + 1})")
            if step % 3 == 2:
                assert sql.value(f"DELETE FROM t WHERE writer = {writer} AND id = {step}") == 1
                counts.append(sql.value("SELECT count(*) FROM t.files"))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(3)))

    kept = [number for number in range(100) if number >= 50 or number % 3 != 2]
    assert sql("SELECT * FROM t ORDER BY 1, 2") == [(writer, number) for writer in range(3) for number in kept]
    # Left alone, the table would end with more than 100 files.
    assert min(counts[-len(counts) // 3 :]) < 40
    wait_until(lambda: sql.value("SELECT count(*) FROM t.data_files") < 10, "the last compaction")
    assert sql.value("SELECT count(*) FROM system.jobs WHERE automatic AND state = 'succeeded'") > 1
    assert sql("SELECT error FROM system.jobs WHERE state = 'failed'") == []


def test_only_tables_that_need_it_and_allow_it_are_touched(unstarted, tmp_path):
    unstarted.start_embedded(tmp_path, "--maintenance-interval", "off")
    sql = unstarted.connect()
    properties = {"fresh": "'a' = 'b'", "refuses": "'tarn.maintenance.enabled' = 'false'"}
    for table in ["fresh", "refuses", "shared", "own"]:
        sql(f"CREATE TABLE {table} (id INT) TBLPROPERTIES ({properties.get(table, properties['fresh'])})")
        if table != "fresh":
            sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('tarn.maintenance.min-input-files' = '3')")
        sql(f"ALTER TABLE {table} WRITE ORDERED BY id")
        for number in [3, 1, 2]:
            sql(f"INSERT INTO {table} VALUES ({number})")
    sql("CREATE BRANCH dev")
    sql("INSERT INTO `own@dev` VALUES (0)")
    [server] = unstarted.services
    server.stop()
    server.command[server.command.index("off")] = "200ms"
    server.start()

    sql = unstarted.connect()
    jobs = "SELECT branch, table_name FROM system.jobs WHERE state = 'succeeded' ORDER BY 1, 2"
    expected = [("dev", "default.own"), ("main", "default.own"), ("main", "default.shared")]
    wait_until(lambda: len(sql(jobs)) >= 3, "three compactions")
    # What is merged in from main is not the branch's change either. A later job shows that it has been looked at.
    sql("INSERT INTO shared VALUES (4)")
    sql("MERGE BRANCH main INTO dev")
    sql("INSERT INTO `own@dev` VALUES (5)")
    sql("INSERT INTO `own@dev` VALUES (6)")
    wait_until(lambda: len(sql(jobs)) >= 4, "one more")
    assert sql(jobs) == [expected[0], *expected]
    assert sql("SELECT * FROM `own@dev`") == [(3,), (1,), (2,), (0,), (5,), (6,)]


def test_snapshots_expire_and_garbage_goes_by_themselves(unstarted, tmp_path):
    unstarted.start_embedded(tmp_path, *QUICK, "--gc-interval", "1s", "--gc-grace", "3s")
    sql = unstarted.connect()
    sql("CREATE TABLE t TBLPROPERTIES ('history.expire.max-snapshot-age-ms' = '2000') AS SELECT 1 AS id")
    sql("INSERT OVERWRITE t VALUES (2)")
    sql("CREATE TABLE dropped AS SELECT 1 AS id")
    sql("DROP TABLE dropped")
    current = Path(sql.value("SELECT file_path FROM t.files").removeprefix("file://"))

    def is_clean():
        try:
            return list(Path(unstarted.warehouse).rglob("*.parquet")) == [current]
        except FileNotFoundError:
            return False

    wait_until(is_clean, "the old files to go")
    assert (sql("SELECT * FROM t"), sql.value("SELECT count(*) FROM t.snapshots")) == ([(2,)], 1)


@contextmanager
def stalled(lake):
    """A job that has done its work and waits for its commit. Gives its id, its worker and its caller's future."""
    sql, caller, coordinator = lake.connect(), lake.connect(), lake.services[1].process
    sql("CREATE TABLE t AS SELECT 1 AS id")
    sql("INSERT INTO t VALUES (2)")
    running = "SELECT id, worker FROM system.jobs WHERE state = 'running' AND progress = 1"
    coordinator.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            answer = pool.submit(caller, REWRITE)
            wait_until(lambda: sql(running), "the job's progress")
            yield *sql(running)[0], answer
        finally:
            coordinator.send_signal(signal.SIGCONT)
    assert sql("SELECT * FROM t ORDER BY id") == [(1,), (2,)]


def test_a_dead_workers_job_is_taken_over_and_its_caller_gets_the_result(unstarted, tmp_path, etcd, minio):
    unstarted.start_cluster(tmp_path, etcd, minio, compaction=2)
    sql = unstarted.connect()
    with stalled(unstarted) as (job, worker, answer):
        [dead] = [service for service in unstarted.replicas("compaction") if service.grpc == worker]
        dead.kill()
        wait_until(lambda: sql.value("SELECT attempts FROM system.jobs") == 2, "the takeover")
    assert answer.result()[0][1] == 1
    [survivor] = [service.grpc for service in unstarted.replicas("compaction") if service is not dead]
    assert sql("SELECT id, state, worker FROM system.jobs") == [(job, "succeeded", survivor)]
    assert sql.value("SELECT count(*) FROM t.files") == 1


def test_a_cancelled_job_stops_and_frees_its_table(cluster):
    sql = cluster.connect()
    with stalled(cluster) as (job, _, answer):
        sql(f"CALL system.cancel_job('{job}')")
        assert "the job was cancelled" in str(answer.exception())
    sql(REWRITE)
    assert sql("SELECT state FROM system.jobs ORDER BY started_at") == [("cancelled",), ("succeeded",)]


@pytest.mark.own_lake
def test_a_grpc_client_runs_a_job_once_however_often_it_asks(lake):
    sql, address = lake.connect(), lake.replicas("compaction")[0].grpc
    sql("CREATE TABLE t AS SELECT 1 AS id")
    sql("INSERT INTO t VALUES (2)")
    method = "tarn.compaction.v1.CompactionService/RunJob"
    rewrite = {"sort_order": "id DESC", "options": {"rewrite-all": "true"}, "where": {"sql": "id > 0"}}
    task = {"table": {"parts": ["default", "t"]}, "rewrite_data_files": rewrite}
    first, again = (
        call(address, method, {"job_id": "019b5000-0000-7000-8000-000000000000", "task": task}) for _ in "12"
    )
    assert (first, first["job"]["result"]["rewritten_data_files_count"]) == (again, "2")
    assert (sql("SELECT * FROM t"), sql.value("SELECT count(*) FROM t.snapshots")) == ([(2,), (1,)], 3)
    for bad in [{}, {"task": {"rewrite_manifests": {}}}, {"job_id": "one", "task": task}]:
        with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
            call(address, method, bad)
    assert run("tarn", "fsck", "--server", address).returncode == 0

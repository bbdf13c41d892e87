"""Concurrent writers, and `kill -9` in the middle of their work."""

import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import adbc_driver_flightsql.dbapi as flight_sql
from harness.engines import open_pyiceberg
from harness.process import wait_until

ROWS_PER_COMMIT = 6
CREATE = "CREATE TABLE t (batch BIGINT, part INT) PARTITIONED BY (part)"


def insert(batch):
    """One commit of three files, so that a partial one would show."""
    return f"INSERT INTO t SELECT {batch}, value % 3 FROM generate_series(1, {ROWS_PER_COMMIT})"


def batches(sql):
    found = dict(sql("SELECT batch, count(*) FROM t GROUP BY batch"))
    assert set(found.values()) <= {ROWS_PER_COMMIT}, "a commit is partial or doubled"
    return set(found)


class Writers:
    """Threads that insert numbered batches until they are stopped, and note which were acknowledged."""

    def __init__(self, lake):
        self.acknowledged, self.failed = set(), set()
        self.numbers, self.stopping = itertools.count(), threading.Event()
        self.threads = [threading.Thread(target=self.write, args=[lake.connect()]) for _ in range(4)]

    def write(self, sql):
        while not self.stopping.is_set():
            batch = next(self.numbers)
            try:
                sql(insert(batch))
                self.acknowledged.add(batch)
            except flight_sql.Error:
                self.failed.add(batch)
                self.stopping.wait(0.05)

    def wait_for_progress(self):
        target = len(self.acknowledged) + 8
        wait_until(lambda: len(self.acknowledged) >= target, "more commits")

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        for thread in self.threads:
            thread.join()


def test_concurrent_appends_and_new_columns_all_land(lake):
    sql = lake.connect()
    sql(CREATE)

    def work(writer):
        connection = lake.connect()
        for step in range(5):
            connection(insert(writer * 5 + step).replace("INTO t", "INTO t (batch, part)"))
        connection(f"ALTER TABLE t ADD COLUMN c{writer} INT")

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(work, range(12)))
    assert batches(sql) == set(range(60))
    assert sql.arrow("SELECT * FROM t LIMIT 0").num_columns == 14
    # Appends that come at once share a snapshot. The snapshots form one line, and each row came with one of them.
    [(snapshots, times, parents, rows)] = (
        sql("""SELECT count(*), count(DISTINCT committed_at), count(DISTINCT parent_id),
                                                 sum(CAST(summary['added-records'] AS INT)) FROM t.snapshots""")
    )
    assert (times, parents, rows) == (snapshots, snapshots - 1, 60 * ROWS_PER_COMMIT)


def test_after_kill_9_every_acknowledged_commit_is_there_and_none_is_partial(lake, minio):
    lake.connect()(CREATE)
    with Writers(lake) as writers:
        for _ in range(5):
            writers.wait_for_progress()
            failures = len(writers.failed)
            for service in lake.services:
                service.kill()
            wait_until(lambda before=failures: len(writers.failed) > before, "a writer to notice")
            for service in lake.services:
                service.start()
        writers.wait_for_progress()

    sql = lake.connect()
    found = batches(sql)
    assert writers.acknowledged <= found <= writers.acknowledged | writers.failed
    assert open_pyiceberg(sql.metadata_file("t"), minio).scan().to_arrow().num_rows == len(found) * ROWS_PER_COMMIT


def test_writers_ride_out_a_killed_coordinator_and_each_commit_lands_once(cluster):
    cluster.connect()(CREATE)
    coordinator = cluster.services[1]
    with Writers(cluster) as writers:
        for _ in range(5):
            writers.wait_for_progress()
            coordinator.kill()
            coordinator.start()
        writers.wait_for_progress()
    assert not writers.failed
    assert batches(cluster.connect()) == writers.acknowledged


def test_a_branch_moves_to_another_coordinator_when_its_own_hangs_or_dies(unstarted, tmp_path, etcd, minio):
    unstarted.start_cluster(tmp_path, etcd, minio, coordinators=2)
    unstarted.connect()(CREATE)
    coordinators = unstarted.services[1:3]
    with Writers(unstarted) as writers:
        # One of the two has the branch, so taking out each in turn must move it.
        for coordinator in coordinators:
            writers.wait_for_progress()
            coordinator.process.send_signal(signal.SIGSTOP)
            writers.wait_for_progress()
            coordinator.process.send_signal(signal.SIGCONT)
        for coordinator in coordinators:
            coordinator.kill()
            writers.wait_for_progress()
            coordinator.start()
    assert not writers.failed
    assert batches(unstarted.connect()) == writers.acknowledged

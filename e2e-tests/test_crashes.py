"""Concurrent writers, and `kill -9` in the middle of their work."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness.engines import open_pyiceberg
from harness.process import wait_until
from harness.writers import CREATE, ROWS_PER_COMMIT, Writers, batches, insert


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


@pytest.mark.own_lake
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
    assert writers.acknowledged <= found <= writers.acknowledged | set(writers.failed)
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
    unstarted.start_cluster(tmp_path, etcd, minio, coordinator=2)
    unstarted.connect()(CREATE)
    coordinators = unstarted.services[1:3]
    with Writers(unstarted) as writers:
        # One of the two has the branch, so taking out each in turn must move it.
        for coordinator in coordinators:
            writers.wait_for_progress()
            with coordinator.paused():
                writers.wait_for_progress()
        for coordinator in coordinators:
            coordinator.kill()
            writers.wait_for_progress()
            coordinator.start()
    assert not writers.failed
    assert batches(unstarted.connect()) == writers.acknowledged

"""The examples of tarn-client against real servers. They read and write files themselves, and SQL checks the result."""

import re
import signal
import subprocess

from harness.process import ENVIRONMENT, PROGRAMS, free_address, run
from harness.stores import BUCKET


def address(lake):
    """One address has all services, except in a cluster without a proxy."""
    if len(lake.services) == 1 or hasattr(lake, "stack"):
        return lake.uri
    return ",".join(lake.replicas(role)[0].grpc for role in ["catalog", "coordinator", "compaction"])


def example(name, lake, *arguments):
    result = run(f"examples/{name}", address(lake), *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_tour_leaves_the_rows_of_both_branches_on_main(lake):
    printed = example("tour", lake)
    assert "shop.refunds: Create, +1 -0\nshop.sales: Combine, +0 -1\n" in printed
    assert sorted(re.findall(r"^\| (\d) ", printed, re.MULTILINE)) == ["1", "4"]
    sql = lake.connect()
    expected = [(1, "kettle", 3490, None), (3, "mug", 650, None), (4, "tray", 1200, True)]
    assert sql("SELECT * FROM shop.sales ORDER BY id") == expected
    assert sql("SELECT * FROM shop.refunds") == [(2, 1900)]
    assert sql("SELECT id FROM shop.`sales@refunds` ORDER BY id") == [(1,), (3,)]


def test_a_loader_that_is_killed_and_then_run_twice_at_once_loads_each_row_once(lake, tmp_path):
    sql = lake.connect()
    sql("CREATE TABLE t (id BIGINT NOT NULL, file INT, note STRING) PARTITIONED BY (bucket(2, id))")
    files = [tmp_path / f"{number}.csv" for number in range(12)]
    for number, file in enumerate(files):
        file.write_text("file,id\n" + "".join(f"{number},{number * 2000 + row}\n" for row in range(2000)))

    def start(*files):
        command = [PROGRAMS / "examples/ingest", address(lake), "t", *files]
        return subprocess.Popen(command, env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    # It cannot get past its standard input, so it is killed with files left to load.
    with start(*files[:6], "/dev/stdin", *files[6:]) as first:
        assert first.stdout.readline() == f"{files[0]}: 2000 rows\n"
        first.kill()
    assert first.returncode == -signal.SIGKILL
    assert 2000 <= sql.value("SELECT count(*) FROM t") <= 12_000

    for again in [start(*files), start(*files)]:
        assert again.communicate(timeout=120)[0].startswith(f"{files[0]}: loaded before\n")
        assert again.returncode == 0
    assert sql("SELECT id, file, note FROM t ORDER BY id") == [(id, id // 2000, None) for id in range(24_000)]


def test_listed_files_have_their_stored_sizes_and_maintenance_keeps_the_rows(cluster, minio):
    sql = cluster.connect()
    sql("CREATE TABLE t (id INT)")
    for number in range(3):
        sql(f"INSERT INTO t VALUES ({number}), ({number + 10})")
    sql("DELETE FROM t WHERE id = 11")
    printed = example("maintain", cluster, "t")
    listed = re.findall(rf"^(\w+): (\d+) rows, (\d+) bytes, s3://({BUCKET}/.*)$", printed, re.MULTILINE)
    assert [(when, rows) for when, rows, _, _ in listed] == [("before", "2")] * 3 + [("after", "5")]
    assert [int(size) for _, _, size, _ in listed] == [minio.files.get_file_info(path).size for *_, path in listed]
    assert "expired 4 snapshots\n" in printed
    assert sql("SELECT id FROM t ORDER BY id") == [(0,), (1,), (2,), (10,), (12,)]


def test_the_tour_needs_no_query_service(cluster):
    [query] = cluster.replicas("query")
    query.kill()
    assert "| 4  | tray " in example("tour", cluster)


def test_a_program_may_reach_s3_at_another_address_than_the_lake_names(unstarted, tmp_path, etcd, minio):
    unstarted.start_cluster(tmp_path, etcd, minio, {"TARN_S3_PUBLIC_ENDPOINT": f"http://{free_address()}"})
    result = run("examples/tour", address(unstarted), TARN_S3_ENDPOINT=minio.url)
    assert (result.returncode, result.stderr) == (0, "")
    assert unstarted.connect()("SELECT * FROM shop.refunds") == [(2, 1900)]


def test_wrong_keys_for_s3_are_named_and_nothing_lands(cluster, tmp_path):
    sql = cluster.connect()
    sql("CREATE TABLE t (id INT)")
    (file := tmp_path / "rows.csv").write_text("id\n1\n")
    result = run("examples/ingest", address(cluster), "t", file, AWS_SECRET_ACCESS_KEY="mistyped")
    assert (result.returncode, "S3 refused the credentials" in result.stderr) == (1, True)
    assert sql("SELECT * FROM t") == []


def test_a_server_that_is_not_there_is_named():
    uri = f"grpc://{free_address()}"
    result = run("examples/tour", uri)
    assert (result.returncode, f"cannot connect to {uri}" in result.stderr) == (1, True)
    assert "Connection refused" in result.stderr

"""Starting, checking and stopping servers, and what they say when their stores are wrong."""

import shutil
import uuid

import adbc_driver_flightsql.dbapi as flight_sql
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from harness.process import free_address, http_get, run, wait_until
from harness.reflection import channel_to
from harness.stores import BUCKET, Etcd


def health(service, name=""):
    with channel_to(service.grpc) as channel:
        return health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=name)).status


def refusal(*arguments, **environment):
    """What `tarn serve` says as it fails to start."""
    addresses = ["--flight-addr", free_address(), "--http-addr", free_address()]
    result = run("tarn", "serve", *addresses, *arguments, **environment)
    assert result.returncode == 1, result.stderr
    return result.stderr


@pytest.mark.own_lake
def test_each_process_has_health_and_reflection_and_stops_cleanly(lake):
    described = set()
    for service in lake.services:
        assert [http_get(f"{service.http}/{page}")[0] for page in ["healthz", "readyz"]] == [200, 200]
        assert health(service) == health_pb2.HealthCheckResponse.SERVING
        with channel_to(service.grpc) as channel:
            reflection = ProtoReflectionDescriptorDatabase(channel)
            for name in reflection.get_services():
                assert reflection.FindFileContainingSymbol(name).service
                described.add(name)
    assert described >= {
        "arrow.flight.protocol.FlightService",
        "tarn.catalog.v1.CatalogService",
        "tarn.compaction.v1.CompactionService",
        "tarn.coordinator.v1.CoordinatorService",
    }
    lake.connect()("CREATE NAMESPACE keeps_connections_open")
    assert [service.stop() for service in lake.services] == [0] * len(lake.services)
    assert [line for service in lake.services for line in service.logged().splitlines() if "WARN" in line] == []


def test_while_etcd_is_down_statements_fail_by_name_and_then_resume(unstarted, tmp_path, minio):
    etcd = Etcd(tmp_path)
    try:
        unstarted.start_cluster(tmp_path, etcd, minio)
        sql, catalog = unstarted.connect(), unstarted.services[0]
        sql("CREATE TABLE t AS SELECT 1 AS id")
        etcd.kill()
        with pytest.raises(flight_sql.OperationalError, match=f"etcd at {etcd.url} is unavailable.*Unavailable"):
            sql("INSERT INTO t VALUES (2)")
        assert [http_get(f"{catalog.http}/{page}")[0] for page in ["healthz", "readyz"]] == [200, 503]
        wait_until(lambda: health(catalog) == health_pb2.HealthCheckResponse.NOT_SERVING, "gRPC health to follow")
        starting = run("tarn-catalog", "--etcd", etcd.url, "--warehouse", tmp_path / "other")
        assert (starting.returncode, f"etcd at {etcd.url} is unavailable" in starting.stderr) == (1, True)

        etcd.start()
        for service in unstarted.services:
            wait_until(lambda service=service: http_get(service.ready_url)[0] == 200, "the service to recover")
        sql("INSERT INTO t VALUES (3)")
        assert sql("SELECT id FROM t ORDER BY id") == [(1,), (3,)]
    finally:
        etcd.kill()


def test_s3_mistakes_are_named_and_can_be_corrected(unstarted, tmp_path, minio):
    warehouse = f"s3a://{BUCKET}/{uuid.uuid4()}"
    flags = ["--data-dir", tmp_path / "lake", "--s3-endpoint", minio.url, "--warehouse"]
    assert "the bucket no-such-bucket does not exist" in refusal(*flags, "s3://no-such-bucket/lake")
    assert "refused the credentials (SignatureDoesNotMatch)" in refusal(*flags, warehouse, AWS_SECRET_ACCESS_KEY="no")
    assert "refused the credentials (InvalidAccessKeyId)" in refusal(*flags, warehouse, AWS_ACCESS_KEY_ID="nobody")
    silent = f"http://{free_address()}"
    assert silent in refusal("--data-dir", tmp_path / "lake", "--s3-endpoint", silent, "--warehouse", warehouse)

    unstarted.start_embedded(tmp_path, "--warehouse", warehouse, "--s3-endpoint", minio.url)
    sql = unstarted.connect()
    sql("CREATE TABLE t AS SELECT 1 AS id")
    assert sql.metadata_file("t").startswith(warehouse.replace("s3a:", "s3:"))
    unstarted.services[0].stop()
    # The lake remembers its warehouse, and the usual variables do as well as the flags.
    result = run(
        "tarn", "sql", "--format=csv", "-e", "FROM t", TARN_DATA_DIR=str(tmp_path / "lake"), AWS_ENDPOINT_URL=minio.url
    )
    assert result.stdout == "id\n1\n", result.stderr


def test_a_data_dir_that_is_in_use_moved_or_paired_wrongly_is_refused(embedded, tmp_path):
    data_dir, [server] = tmp_path / "lake", embedded.services
    embedded.connect()("CREATE TABLE t AS SELECT 1 AS id")
    assert f"{data_dir} is in use by another Tarn process" in refusal("--data-dir", data_dir)
    assert "belongs to another lake" in refusal("--data-dir", tmp_path / "new", "--warehouse", data_dir / "warehouse")
    taken = run("tarn", "serve", "--data-dir", tmp_path / "new", "--flight-addr", server.grpc)
    assert f"cannot listen on {server.grpc}" in taken.stderr
    server.stop()

    assert "a warehouse cannot change" in refusal("--data-dir", data_dir, "--warehouse", tmp_path / "elsewhere")
    shutil.move(data_dir, tmp_path / "moved")
    assert "the data directory was moved" in refusal("--data-dir", tmp_path / "moved")
    shutil.move(tmp_path / "moved", data_dir)
    marker = data_dir / "warehouse/_tarn/lake"
    original = marker.read_bytes()
    marker.write_bytes(original.replace(b"\x08\x02", b"\x08\x03", 1))
    assert "format version 3, from a newer Tarn" in refusal("--data-dir", data_dir)
    marker.write_bytes(original)
    server.start()
    assert embedded.connect()("SELECT * FROM t") == [(1,)]

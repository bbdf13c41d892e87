"""The habits of Flight SQL clients."""

import datetime
import threading

import adbc_driver_flightsql.dbapi as flight_sql
import pyarrow as pa
import pyarrow.flight as flight
import pytest
from harness.flight import Cookies, rows, statement
from harness.process import wait_until


@pytest.mark.own_lake
def test_each_connection_keeps_its_own_ref_even_over_a_restart(lake):
    first, second = lake.connect(), lake.connect(db_kwargs={"username": "any", "password": "any"})
    first("CREATE TABLE t (id INT)")
    for connection, branch in [(first, "a"), (second, "b")]:
        connection(f"CREATE BRANCH {branch} FROM main")
        connection(f"USE REFERENCE {branch}")
    clone = first.adbc.adbc_clone()
    assert lake.services[-1].stop() == 0
    lake.services[-1].start()

    for connection, value in [(first, 1), (second, 2)]:
        wait_until(lambda connection=connection: not connection.fails("SELECT 1"), "the client to reconnect")
        connection(f"INSERT INTO t VALUES ({value})")
    assert first("SELECT (SELECT id FROM `t@a`), (SELECT id FROM `t@b`), (SELECT count(*) FROM `t@main`)") == [
        (1, 2, 0)
    ]
    with clone, clone.cursor() as cursor:
        assert cursor.execute("SHOW REFERENCE").fetchone()[1] == "main"


def test_use_is_refused_to_a_client_that_would_forget_it(any_lake):
    client = flight.connect(any_lake.uri)
    rows(client, "CREATE BRANCH dev")
    handshake_token = flight.FlightCallOptions(headers=[client.authenticate_basic_token("any", "any")])
    for options in [None, handshake_token]:
        with pytest.raises(pa.ArrowException, match="needs a client that returns"):
            rows(client, "USE BRANCH dev", options)

    with_cookies = flight.connect(any_lake.uri, middleware=[Cookies()])
    rows(with_cookies, "SELECT 1")
    rows(with_cookies, "USE BRANCH dev", handshake_token)
    assert rows(with_cookies, "SHOW REFERENCE", handshake_token)[0]["name"] == "dev"


def test_damaged_state_and_tickets_fail_and_do_not_fall_back_to_main(any_lake):
    client = flight.connect(any_lake.uri)
    name, token = client.authenticate_basic_token("any", "any")
    altered = token[:20] + (b"A" if token[20:21] != b"A" else b"B") + token[21:]
    with pytest.raises(flight.FlightUnauthenticatedError, match="connect again"):
        rows(client, "SELECT 1", flight.FlightCallOptions(headers=[(name, altered)]))
    [endpoint] = client.get_flight_info(statement("SELECT 1")).endpoints
    with pytest.raises(pa.ArrowInvalid, match="ticket is damaged"):
        client.do_get(flight.Ticket(endpoint.ticket.ticket.replace(b"SELECT 1", b"SELECT 2"))).read_all()


def test_a_statement_takes_effect_once_and_a_ticket_reads_one_commit(any_lake):
    sql, client = any_lake.connect(), flight.connect(any_lake.uri)
    with sql.adbc.cursor() as cursor:
        cursor.execute("CREATE TABLE t (id INT)")
        cursor.adbc_prepare("INSERT INTO t VALUES (0)")
        cursor.executescript("INSERT INTO t VALUES (1)")
    [insert] = client.get_flight_info(statement("INSERT INTO t VALUES (2), (3)")).endpoints
    [select] = client.get_flight_info(statement("SELECT sum(id) AS total FROM t")).endpoints
    sql("INSERT INTO t VALUES (100)")
    for _ in range(2):
        assert client.do_get(insert.ticket).read_all().to_pylist() == [{"count": 2}]
        assert client.do_get(select.ticket).read_all().to_pylist() == [{"total": 6}]
    assert sql("SELECT count(*), sum(id) FROM t") == [(4, 106)]


def test_results_have_the_written_names_plain_types_and_small_messages(any_lake):
    sql = any_lake.connect()
    sql("CREATE TABLE t AS SELECT 1 AS Id, 'a' AS Name")
    result = sql.arrow("SELECT ID + 1, *, count(*) OVER (), arrow_cast(name, 'Utf8View') AS V FROM t")
    assert result.schema.names == ["ID + 1", "Id", "Name", "count(*) OVER ()", "V"]
    assert result.schema.field("V").type == pa.string()

    skewed = "SELECT repeat('x', CASE WHEN value < 20 THEN 500000 ELSE 1 END) AS text FROM generate_series(0, 7999)"
    strict = flight.connect(any_lake.uri, generic_options=[("grpc.max_receive_message_length", 4 << 20)])
    assert sum(len(row["text"]) for row in rows(strict, skewed)) == 20 * 500_000 + 7980


def test_the_log_has_nessies_columns_and_follows_first_parents(any_lake):
    sql = any_lake.connect()
    for step in [
        "CREATE BRANCH dev",
        "CREATE TABLE `t@dev` AS SELECT 1 AS id",
        "CREATE NAMESPACE n",
        "MERGE BRANCH dev",
    ]:
        sql(step)
    log = sql.arrow("SHOW LOG")
    names = ["author", "committer", "hash", "message", "signedOffBy", "authorTime", "committerTime", "properties"]
    assert log.schema.names == names
    assert log["message"].to_pylist() == ["Merge dev into main", "Create namespace n", "Create the lake"]
    assert sql.arrow("SHOW LOG ON dev LIMIT 1 IN tarn")["message"].to_pylist() == ["Create table default.t (1 row)"]
    assert sql.arrow(f"SHOW LOG main AT {log['hash'][1]}") == log.slice(1)


def test_ingest_modes_match_columns_by_name_and_convert_types(any_lake):
    sql = any_lake.connect()
    noon = datetime.datetime(2026, 3, 1, 12)
    first = pa.table(
        {
            "small": pa.array([1], pa.uint8()),
            "Kind": pa.array(["a"]).dictionary_encode(),
            "text": pa.array(["b"], pa.large_string()),
            "wall": pa.array([noon], pa.timestamp("ns")),
            "instant": pa.array([noon], pa.timestamp("s", "Asia/Tokyo")),
            "list": pa.array([[1, None]], pa.large_list(pa.int16())),
        }
    )
    with pytest.raises(flight_sql.ProgrammingError, match=r"there is no table default\.t"):
        sql.ingest("t", first, "append")
    assert sql.ingest("t", first, "create") == 1
    with pytest.raises(flight_sql.Error, match="already exists"):
        sql.ingest("t", first, "create")
    sql.ingest("t", pa.table({"text": pa.array(["y"], pa.string_view()), "KIND": ["x"]}), "create_append")
    assert sql("SELECT * FROM t ORDER BY kind") == [
        (1, "a", "b", noon, noon.replace(tzinfo=datetime.UTC), [1, None]),
        (None, "x", "y", None, None, None),
    ]
    for bad, cause in [({"typo": [1]}, "no column typo"), ({"small": [1, 2**40]}, "does not fit the int column small")]:
        with pytest.raises(flight_sql.ProgrammingError, match=cause):
            sql.ingest("t", pa.table(bad))
    assert sql.value("SELECT count(*) FROM t") == 2
    sql.ingest("t", pa.table({"other": [7]}), "replace")
    assert sql("SELECT * FROM t") == [(7,)]
    with pytest.raises(flight_sql.ProgrammingError, match="needs at least one batch"):
        sql.ingest("empty", pa.Table.from_batches([], first.schema), "create")
    assert sql.ingest("empty", first.to_batches()[0].slice(0, 0), "create") == 0
    assert sql.arrow("SELECT * FROM empty").schema.names == first.schema.names


@pytest.mark.own_lake
def test_an_ingest_that_breaks_off_commits_nothing(any_lake):
    sql = any_lake.connect()
    sql("CREATE TABLE t (id BIGINT)")
    batch = pa.record_batch({"id": list(range(1000))})

    def failing():
        yield batch
        yield batch
        raise OSError("the source went away")

    for _ in range(10):
        with pytest.raises(Exception, match="the source went away"):
            sql.ingest("t", pa.RecordBatchReader.from_batches(batch.schema, failing()))
    # A clean stop waits for all calls that are still running.
    for server in any_lake.replicas("query"):
        assert server.stop() == 0
        server.start()
    assert any_lake.connect(server.grpc).value("SELECT count(*) FROM t") == 0


def test_sigterm_lets_a_running_load_finish(embedded):
    sql, [server] = embedded.connect(), embedded.services
    sql("CREATE TABLE t (id BIGINT)")
    # More than the connection buffers, so the server has started on the call before the signal.
    batch, exits = pa.record_batch({"id": pa.array(range(500_000))}), []
    stopper = threading.Thread(target=lambda: exits.append(server.stop()))

    def source():
        yield from [batch] * 4
        stopper.start()
        wait_until(lambda: "stopping" in server.logged(), "the server to begin stopping")
        yield batch

    assert sql.ingest("t", pa.RecordBatchReader.from_batches(batch.schema, source())) == 2_500_000
    stopper.join()
    assert exits == [0]

"""No client leaves a primary key twice: not concurrent writers, not bulk loads, and not other engines."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from adbc_driver_flightsql.dbapi import Error
from harness.catalogs import attach_duckdb, pyiceberg_catalog, spark_settings
from harness.process import run
from harness.spark import add_catalog
from harness.tables import STORAGES

CLIENTS, KEYS = 16, range(4)
TWICE = r"primary key \(id\) = \({}\) would be there twice"
SCHEMA = pa.schema([pa.field("id", pa.int64(), nullable=False), pa.field("writer", pa.int64())])
ALL_ROWS = "SELECT id, writer FROM shop.t ORDER BY id"


def create(lake, properties=""):
    sql = lake.connect()
    sql("CREATE NAMESPACE shop")
    sql(f"CREATE TABLE shop.t (id BIGINT PRIMARY KEY, writer BIGINT) {properties}")
    return sql


def rows(writer, *keys):
    return pa.table({"id": keys, "writer": [writer] * len(keys)}, SCHEMA)


def insert(sql, key, writer):
    sql(f"INSERT INTO shop.t VALUES ({key}, {writer})")


def insert_in_a_transaction(sql, key, writer):
    sql("BEGIN")
    try:
        insert(sql, key, writer)
        sql("COMMIT")
    except Error:
        sql("ROLLBACK")
        raise


def bulk_load(sql, key, writer):
    sql.ingest("t", rows(writer, key), db_schema_name="shop")


WAYS = {"inserts": [insert], "transactions": [insert_in_a_transaction]}
WAYS["mixed"] = [insert, insert_in_a_transaction, bulk_load]


@pytest.mark.parametrize("ways", WAYS.values(), ids=WAYS)
def test_of_clients_that_insert_the_same_keys_at_once_exactly_one_gets_each(lake, ways):
    sql, start = create(lake), threading.Barrier(CLIENTS, timeout=120)
    connections = [lake.connect() for _ in range(CLIENTS)]

    def write(writer):
        """Returns the rows that were acknowledged, and the errors of the others."""
        landed, refusals = [], []
        start.wait()
        # All clients begin with the same key, and then meet in other orders.
        for key in [KEYS[0], *random.Random(writer).sample(KEYS[1:], len(KEYS) - 1)]:
            try:
                ways[writer % len(ways)](connections[writer], key, writer)
                landed.append((key, writer))
            except Error as error:
                refusals.append(str(error))
        return landed, refusals

    with ThreadPoolExecutor(CLIENTS) as pool:
        outcomes = list(pool.map(write, range(CLIENTS)))
    acknowledged = sorted(row for landed, _ in outcomes for row in landed)
    assert [key for key, _ in acknowledged] == list(KEYS)
    assert sql(ALL_ROWS) == acknowledged
    errors = {error for _, refusals in outcomes for error in refusals}
    assert [error for error in errors if "would be there twice" not in error and "conflicts" not in error] == []


def test_clients_that_insert_different_keys_at_once_are_all_accepted(lake):
    sql, connections = create(lake), [lake.connect() for _ in range(CLIENTS)]
    ways = WAYS["mixed"]
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda key: ways[key % len(ways)](connections[key], key, key), range(CLIENTS)))
    assert sql(ALL_ROWS) == [(key, key) for key in range(CLIENTS)]


def test_two_transactions_that_insert_the_same_row_conflict_although_they_agree(any_lake):
    first, second = create(any_lake), any_lake.connect()
    for sql in [first, second]:
        sql("BEGIN")
        insert(sql, 1, 0)
    first("COMMIT")
    with pytest.raises(Error, match="the transaction conflicts"):
        second("COMMIT")
    second("ROLLBACK")
    assert second(ALL_ROWS) == [(1, 0)]


def test_a_bulk_load_through_adbc_lands_whole_or_not_at_all(any_lake):
    sql, size = create(any_lake), 20_000

    def load(*batches):
        stream = pa.concat_tables(rows(0, *keys) for keys in batches).to_reader()
        return sql.ingest("t", stream, db_schema_name="shop")

    assert load(range(0, size, 2)) == size // 2
    head = sql.head()
    # The first repeats a key of its own in a later batch, and the second repeats one of the table's.
    for batches, key in [([range(size, 2 * size), [size + 5]], size + 5), ([range(1, size, 2), [4242]], 4242)]:
        with pytest.raises(Error, match=TWICE.format(key)):
            load(*batches)
    assert sql.head() == head
    assert load(range(1, size, 2)) == size // 2
    assert sql("SELECT count(*), count(DISTINCT id), max(id) FROM shop.t") == [(size, size, size - 1)]


def test_tarn_import_refuses_a_repeated_key_and_may_replace_all_rows(any_lake, tmp_path):
    sql = create(any_lake)

    def load(writer, files, *flags):
        paths = [tmp_path / f"{writer}-{number}.csv" for number in range(len(files))]
        for path, keys in zip(paths, files, strict=True):
            path.write_text("id,writer\n" + "".join(f"{key},{writer}\n" for key in keys))
        return run("tarn", "import", "--server", any_lake.uri, *paths, "--table", "shop.t", *flags)

    assert load(1, [[1, 2], [3]]).returncode == 0
    head = sql.head()
    for files, flags, key in [([[4, 2]], [], 2), ([[4, 5], [6, 5]], [], 5), ([[1, 7, 7]], ["--replace"], 7)]:
        refused = load(2, files, *flags)
        assert (refused.returncode, f"(id) = ({key}) would be there twice" in refused.stderr) == (1, True), refused
    assert sql.head() == head
    assert load(3, [[2, 3, 4]], "--replace").returncode == 0
    assert sql(ALL_ROWS) == [(2, 3), (3, 3), (4, 3)]


@pytest.mark.parametrize("storage", STORAGES, ids=str)
def test_spark_cannot_repeat_a_key_and_loses_nothing_by_trying(any_lake, spark, minio, storage):
    sql = create(any_lake, storage.properties)
    sql("INSERT INTO shop.t VALUES (1, 0), (2, 0), (3, 0)")
    table, head = f"{add_catalog(spark, spark_settings('Spark', any_lake, minio, 'main'))}.shop.t", sql.head()
    for statement, key in [
        (f"INSERT INTO {table} VALUES (4, 1), (2, 1)", 2),
        (f"INSERT INTO {table} VALUES (5, 1), (5, 2)", 5),
        (f"UPDATE {table} SET id = 3 WHERE id = 1", 3),
    ]:
        with pytest.raises(Exception, match=TWICE.format(key)):
            spark.sql(statement)
    assert (sql.head(), sql(ALL_ROWS)) == (head, [(1, 0), (2, 0), (3, 0)])

    # The first statement writes each of its keys again, which repeats none.
    spark.sql(f"UPDATE {table} SET id = 3 - id, writer = id WHERE id < 3")
    spark.sql(f"INSERT INTO {table} VALUES (4, 1)")
    expected = [(1, 2), (2, 1), (3, 0), (4, 1)]
    assert sql(ALL_ROWS) == sorted(map(tuple, spark.table(table).collect())) == expected
    with pytest.raises(Error, match=TWICE.format(4)):
        insert(sql, 4, 0)


@pytest.mark.filterwarnings("ignore:Merge on read is not yet supported")
def test_pyiceberg_cannot_repeat_a_key_and_upserts_by_it(lake, minio):
    sql = create(lake)
    sql("INSERT INTO shop.t VALUES (1, 0), (2, 0)")
    table, head = pyiceberg_catalog(lake, minio, "main").load_table("shop.t"), sql.head()
    assert table.schema().identifier_field_names() == {"id"}
    for keys, key in [([3, 2], 2), ([4, 4], 4)]:
        with pytest.raises(Exception, match=TWICE.format(key)):
            table.append(rows(1, *keys))
    assert (sql.head(), sql(ALL_ROWS)) == (head, [(1, 0), (2, 0)])
    table.refresh().upsert(rows(1, 2, 3))
    assert sql(ALL_ROWS) == [(1, 0), (2, 1), (3, 1)]


# On S3, DuckDB hides the cause of a refusal behind its failure to delete the files that it wrote.
@pytest.mark.on_disk
def test_duckdb_cannot_repeat_a_key(any_lake, minio):
    sql = create(any_lake)
    sql("INSERT INTO shop.t VALUES (1, 0)")
    database = attach_duckdb(any_lake, minio, "main")
    with pytest.raises(Exception, match=TWICE.format(1)):
        database.execute("INSERT INTO tarn.shop.t VALUES (2, 1), (1, 1)")
    database.execute("INSERT INTO tarn.shop.t VALUES (2, 2)")
    assert sql(ALL_ROWS) == database.execute("FROM tarn.shop.t ORDER BY id").fetchall() == [(1, 0), (2, 2)]

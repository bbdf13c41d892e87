"""An engine's commit lands although the table has moved on, if only maintenance came between or it only appends."""

from concurrent.futures import ThreadPoolExecutor

import duckdb
import pyarrow as pa
import pytest
from harness.catalogs import attach_duckdb, pyiceberg_catalog
from pyiceberg.exceptions import BadRequestError

COMPACT = "CALL system.rewrite_data_files('shop.t', options => map('rewrite-all', 'true'))"
NO_RETRIES = "'commit.retry.num-retries' = '0'"
STALE_APPENDS = "'tarn.commit.accept-stale-appends' = 'true'"
WRITERS, ROUNDS = 16, 4


def numbers(*values):
    return pa.table({"n": pa.array(values, pa.int64())})


def create(lake, *properties):
    """A table with 1 to 6 in three files."""
    sql = lake.connect()
    sql("CREATE NAMESPACE shop")
    sql(f"CREATE TABLE shop.t (n BIGINT) TBLPROPERTIES ({', '.join([NO_RETRIES, *properties])})")
    for first in [1, 3, 5]:
        sql(f"INSERT INTO shop.t VALUES ({first}), ({first + 1})")
    return sql


def values(sql):
    return [n for (n,) in sql("SELECT n FROM shop.t ORDER BY n")]


def test_pyicebergs_append_and_its_rewrites_of_files_pass_a_compaction(any_lake, minio):
    sql, catalog = create(any_lake), pyiceberg_catalog(any_lake, minio, "main")
    for change, expected in [
        (lambda table: table.append(numbers(7), snapshot_properties={"batch": "7"}), [1, 2, 3, 4, 5, 6, 7]),
        (lambda table: table.delete("n = 3"), [1, 2, 4, 5, 6, 7]),
        (lambda table: table.overwrite(numbers(50), "n = 5"), [1, 2, 4, 6, 7, 50]),
    ]:
        table = catalog.load_table("shop.t")
        with table.transaction() as transaction:
            change(transaction)
            chosen_id = transaction.table_metadata.current_snapshot_id
            sql(COMPACT)
        assert values(sql) == sorted(table.refresh().scan().to_arrow()["n"].to_pylist()) == expected
        assert table.current_snapshot().snapshot_id == chosen_id
    assert sql("SELECT summary['total-records'] FROM shop.t.snapshots WHERE summary['batch'] = '7'") == [("7",)]


@pytest.mark.parametrize("version", [2, 3])
def test_duckdbs_changes_follow_their_rows_through_a_compaction(any_lake, minio, version):
    sql, database = create(any_lake, f"'format-version' = '{version}'"), attach_duckdb(any_lake, minio, "main")
    database.execute("BEGIN; DELETE FROM tarn.shop.t WHERE n IN (1, 4); UPDATE tarn.shop.t SET n = 50 WHERE n = 5")
    database.execute("INSERT INTO tarn.shop.t VALUES (7)")
    sql(COMPACT)
    database.execute("COMMIT")
    assert values(sql) == [n for (n,) in database.execute("FROM tarn.shop.t ORDER BY n").fetchall()] == [2, 3, 6, 7, 50]
    if version == 3:
        assert sql.value("SELECT count(DISTINCT _row_id) FROM shop.t") == 5


# On S3, DuckDB hides the cause of a refusal behind its failure to delete the files that it wrote.
@pytest.mark.on_disk
def test_a_commit_that_met_other_rows_is_refused_unless_it_appends_and_the_table_allows_that(any_lake, minio):
    sql, database = create(any_lake), attach_duckdb(any_lake, minio, "main")

    def lands(engines, *between):
        database.execute(f"BEGIN; {engines}")
        for statement in between:
            sql(statement)
        try:
            database.execute("COMMIT")
        except duckdb.Error as error:
            assert "409" in str(error), error
            return False
        return True

    assert not lands("INSERT INTO tarn.shop.t VALUES (7)", "INSERT INTO shop.t VALUES (8)", COMPACT)
    sql(f"ALTER TABLE shop.t SET TBLPROPERTIES ({STALE_APPENDS})")
    assert lands("INSERT INTO tarn.shop.t VALUES (9)", "DELETE FROM shop.t WHERE n > 5", COMPACT)
    assert not lands("DELETE FROM tarn.shop.t WHERE n = 1", "UPDATE shop.t SET n = 10 WHERE n = 1")
    assert values(sql) == [2, 3, 4, 5, 9, 10]
    assert not lands("INSERT INTO tarn.shop.t VALUES (11)", "CREATE OR REPLACE TABLE shop.t AS SELECT 0L AS n")
    assert values(sql) == [0]


def test_an_overtaken_append_keeps_the_primary_key(any_lake, minio):
    sql = create(any_lake, STALE_APPENDS)
    sql("ALTER TABLE shop.t ADD PRIMARY KEY (n)")
    table = pyiceberg_catalog(any_lake, minio, "main").load_table("shop.t")
    sql("INSERT INTO shop.t VALUES (7)")
    with pytest.raises(BadRequestError, match="primary key"):
        table.append(numbers(7).cast(table.schema().as_arrow()))


def test_writers_without_retries_append_beside_compaction_and_each_row_is_there_once(lake, minio):
    sql = lake.connect()
    sql("CREATE NAMESPACE shop")
    sql(f"CREATE TABLE shop.t (n BIGINT) TBLPROPERTIES ({NO_RETRIES}, {STALE_APPENDS})")
    # All have read the empty table, so all but one of their first commits are overtaken.
    tables = [pyiceberg_catalog(lake, minio, "main").load_table("shop.t") for _ in range(WRITERS)]

    def write(writer):
        for turn in range(ROUNDS):
            tables[writer].append(numbers(writer * ROUNDS + turn))

    with ThreadPoolExecutor(WRITERS) as pool:
        writes = [pool.submit(write, writer) for writer in range(WRITERS)]
        while not all(done.done() for done in writes):
            sql(COMPACT)
    for done in writes:
        done.result()
    assert values(sql) == sorted(tables[0].refresh().scan().to_arrow()["n"].to_pylist()) == [*range(WRITERS * ROUNDS)]
    operations = [operation for (operation,) in sql("SELECT operation FROM shop.t.snapshots ORDER BY committed_at")]
    assert "append" in operations[operations.index("replace") :]

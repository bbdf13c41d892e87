"""The same statements give the same rows in Tarn and in Spark, and each reads what the other wrote."""

import datetime
import os

import pyarrow as pa
import pyarrow.parquet
import pytest
from harness.engines import open_duckdb
from harness.histories import History
from harness.spark import start_spark

MODES = [(2, "merge-on-read"), (3, "merge-on-read"), (2, "copy-on-write"), (3, "copy-on-write")]


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="module")
def spark(outside):
    session = start_spark(outside)
    yield session
    session.stop()


@pytest.fixture
def sql(unstarted, tmp_path, outside):
    unstarted.start_embedded(tmp_path, "--allow-location", outside)
    connection = unstarted.connect()
    connection("CREATE NAMESPACE db")
    return connection


def comparable(rows):
    def text(value):
        return repr(value.astimezone(datetime.UTC) if isinstance(value, datetime.datetime) else value)

    return sorted([text(value) for value in row] for row in rows)


def register(sql, spark, table, name):
    file = spark.sql(f"SELECT file FROM {table}.metadata_log_entries ORDER BY timestamp DESC").first()[0]
    return sql(f"CALL system.register_table('{name}', '{file}')")


def read_in_spark(spark, sql, table):
    return spark.read.format("iceberg").load(sql.metadata_file(table))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "4"))))
def test_a_random_history_gives_the_same_rows(sql, spark, minio, seed):
    table = f"db.t{seed}"
    history = History(seed, table)
    steps = [history.create(*MODES[seed % len(MODES)]), history.insert(), *(history.step() for _ in range(18))]
    for step in [*steps, history.insert(), history.update()]:
        spark.sql(step)
        sql(step)
        expected = comparable(spark.table(table).collect())
        assert comparable(sql(f"SELECT * FROM {table}")) == expected, step

    assert comparable(read_in_spark(spark, sql, table).collect()) == expected
    in_duckdb = open_duckdb(minio).execute("FROM iceberg_scan(?)", [sql.metadata_file(table)]).to_arrow_table()
    assert comparable(row.values() for row in in_duckdb.to_pylist()) == expected

    register(sql, spark, table, "db.adopted")
    assert comparable(sql("SELECT * FROM db.adopted")) == expected
    merge = history.merge()
    spark.sql(merge)
    sql(merge.replace(table, "db.adopted"))
    assert comparable(read_in_spark(spark, sql, "db.adopted").collect()) == comparable(spark.table(table).collect())


@pytest.mark.parametrize("mode", ["merge-on-read", "copy-on-write"])
def test_rows_keep_their_lineage_as_spark_reads_it(sql, spark, mode):
    sql(f"CREATE TABLE db.t (id INT, n INT) TBLPROPERTIES ('format-version' = '3', 'write.update.mode' = '{mode}')")
    for step in ["INSERT INTO db.t VALUES (1, 0), (2, 0), (3, 0)", "UPDATE db.t SET n = 1 WHERE id = 2"]:
        sql(step)
    sql("UPDATE db.t SET n = 1 WHERE id = 3")
    sql("INSERT INTO db.t VALUES (4, 0)")
    rows = read_in_spark(spark, sql, "db.t").select("id", "_row_id", "_last_updated_sequence_number").collect()
    *old, (_, new_id, added_at) = sorted(map(tuple, rows))
    assert (old, new_id > 2, added_at) == ([(1, 0, 1), (2, 1, 2), (3, 2, 3)], True, 4)


def test_equality_deletes_hit_only_older_rows_and_match_null(sql, spark, outside):
    spark.sql("CREATE TABLE db.eq (id INT, word STRING, gone INT) USING iceberg")
    spark.sql("INSERT INTO db.eq VALUES (1, 'a', 0), (1, 'b', 0), (2, NULL, 0), (3, 'c', 7), (4, 'd', 0)")
    iceberg = spark._jvm.org.apache.iceberg

    def delete(name, columns):
        """`columns` has each field's name, id and values."""
        fields = [pa.field(name, values.type, metadata={"PARQUET:field_id": str(id)}) for name, id, values in columns]
        path = outside / f"{name}.parquet"
        pyarrow.parquet.write_table(pa.table([values for *_, values in columns], pa.schema(fields)), path)
        ids = spark.sparkContext._gateway.new_array(spark._jvm.int, len(columns))
        for position, (_, id, _) in enumerate(columns):
            ids[position] = id
        table = iceberg.spark.Spark3Util.loadIcebergTable(spark._jsparkSession, "lake.db.eq")
        file = iceberg.FileMetadata.deleteFileBuilder(table.spec()).ofEqualityDeletes(ids).withPath(str(path))
        file = file.withFileSizeInBytes(path.stat().st_size).withRecordCount(len(columns[0][2]))
        table.newRowDelta().addDeletes(file.build()).commit()

    delete("pairs", [("word", 2, pa.array(["a", None])), ("id", 1, pa.array([1, 2], pa.int32()))])
    delete("sevens", [("gone", 3, pa.array([7], pa.int32()))])
    spark.sql("INSERT INTO db.eq VALUES (1, 'a', 7)")
    expected = [(1, "a"), (1, "b"), (4, "d")]
    assert sorted(map(tuple, spark.sql("SELECT id, word FROM db.eq").collect())) == expected
    spark.sql("ALTER TABLE db.eq DROP COLUMN gone")
    spark.sql("ALTER TABLE db.eq ALTER COLUMN id TYPE BIGINT")
    register(sql, spark, "db.eq", "db.eq")
    assert (sorted(sql("SELECT * FROM db.eq")), sql.value("SELECT count(*) FROM db.eq")) == (expected, 3)
    sql("ALTER TABLE db.eq SET TBLPROPERTIES ('write.update.mode' = 'copy-on-write')")
    sql("UPDATE db.eq SET id = 5 WHERE id = 4")
    assert sorted(sql("SELECT * FROM db.eq")) == [(1, "a"), (1, "b"), (5, "d")]


def test_imported_files_of_a_format_1_table_are_read_by_name_mapping(sql, spark, outside):
    folder = outside / "hive/region=north"
    folder.mkdir(parents=True)
    far = datetime.datetime(9999, 12, 31, tzinfo=datetime.UTC)
    rows = pa.table({"at": [far], "s": [{"n": 5}], "id": [1]})
    pyarrow.parquet.write_table(rows, folder / "part.parquet", use_deprecated_int96_timestamps=True)
    spark.sql("""CREATE TABLE db.old (id BIGINT, at TIMESTAMP, s STRUCT<n: BIGINT>, region STRING) USING iceberg
                 PARTITIONED BY (region)
                 TBLPROPERTIES ('format-version' = '1', 'write.metadata.compression-codec' = 'gzip')""")
    spark.sql(f"CALL system.add_files('db.old', '`parquet`.`{folder.parent}`')")
    spark.sql("ALTER TABLE db.old RENAME COLUMN id TO key")
    assert register(sql, spark, "db.old", "db.old")[0][1:] == (1, 1)
    assert sql("SELECT key, at, s.n, region FROM db.old") == [(1, far, 5, "north")]

    with pytest.raises(Exception, match="only reads format 1"):
        sql("INSERT INTO db.old (key) VALUES (2)")
    sql("ALTER TABLE db.old SET TBLPROPERTIES ('format-version' = '2')")
    sql("INSERT INTO db.old (key) VALUES (2)")
    assert sorted(map(tuple, read_in_spark(spark, sql, "db.old").select("key", "region").collect())) == [
        (1, "north"),
        (2, None),
    ]


def test_what_tarn_cannot_or_may_not_read_is_refused_by_name(sql, spark, tmp_path):
    spark.sql("CREATE TABLE db.orc USING iceberg TBLPROPERTIES ('write.format.default' = 'orc') AS SELECT 1 AS id")
    with pytest.raises(Exception, match="is ORC"):
        register(sql, spark, "db.orc", "db.orc")
    elsewhere = f"'write.data.path' = '{tmp_path}/private'"
    spark.sql(f"CREATE TABLE db.far USING iceberg TBLPROPERTIES ({elsewhere}) AS SELECT 1 AS id")
    with pytest.raises(Exception, match=r"private/.* is not under any --allow-location"):
        register(sql, spark, "db.far", "db.far")
    assert sql("SHOW TABLES IN db") == []

"""What Tarn writes is plain Iceberg: every type and transform, as other engines read it."""

import datetime
import decimal
import math
import uuid

import pyarrow.parquet
import pytest
from harness.engines import open_duckdb, open_pyiceberg
from pyiceberg.expressions import EqualTo

ID = uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")
INSTANT = datetime.datetime(1969, 12, 31, 23, 59, 59, 999999)

# For each type: a literal, the value that it stands for, and the transforms that apply.
TYPES = {
    "BOOLEAN": ("true", True, []),
    "INT": ("-17", -17, ["bucket", "truncate"]),
    "BIGINT": ("9007199254740993", 9007199254740993, ["bucket", "truncate"]),
    "FLOAT": ("1.5", 1.5, []),
    # PyIceberg reads a double in a manifest with the precision of a float.
    "DOUBLE": ("-0.25", -0.25, []),
    "DECIMAL(9, 2)": ("-1.28", decimal.Decimal("-1.28"), ["bucket", "truncate"]),
    "DECIMAL(18, 3)": ("32.768", decimal.Decimal("32.768"), ["bucket"]),
    "DECIMAL(38, 1)": ("-12345678901234567890.5", decimal.Decimal("-12345678901234567890.5"), ["bucket"]),
    "DATE": ("DATE '1969-12-31'", INSTANT.date(), ["bucket", "year", "month", "day"]),
    "TIME": ("TIME '23:59:59.999999'", INSTANT.time(), ["bucket"]),
    "TIMESTAMP_NTZ": (f"'{INSTANT}'", INSTANT, ["bucket", "year", "month", "day", "hour"]),
    "TIMESTAMP": (f"'{INSTANT}'", INSTANT.replace(tzinfo=datetime.UTC), ["bucket", "day"]),
    "STRING": ("'a/b=50% 雪だるまのながいなまえです'", "a/b=50% 雪だるまのながいなまえです", ["bucket", "truncate"]),
    "UUID": (f"'{ID}'", ID, ["bucket"]),
    "FIXED(3)": ("X'00ff80'", b"\x00\xff\x80", ["bucket"]),
    "BINARY": ("X'ff00ff00ff'", b"\xff\x00\xff\x00\xff", ["bucket", "truncate"]),
}


def test_pyiceberg_finds_each_type_through_each_transform(embedded, minio):
    sql = embedded.connect()
    cases = [(kind, transform) for kind, (_, _, transforms) in TYPES.items() for transform in ["identity", *transforms]]
    for number, (kind, transform) in enumerate(cases):
        literal, value, _ = TYPES[kind]
        term = f"{transform}(3, v)" if transform in ("bucket", "truncate") else f"{transform}(v)"
        sql(f"CREATE TABLE t{number} (id INT, v {kind}) PARTITIONED BY ({term})")
        sql(f"INSERT INTO t{number} VALUES (1, {literal}), (2, NULL)")
        table = open_pyiceberg(sql.metadata_file(f"t{number}"), minio)
        assert table.scan().to_arrow().sort_by("id")["v"].to_pylist() == [value, None], (kind, transform)
        if (kind, transform) == ("UUID", "identity"):
            # PyIceberg's filter compares this partition's UUID with bytes, and never finds it.
            assert {task.file.partition[0] for task in table.scan().plan_files()} == {value, None}
            continue
        # PyIceberg computes the partition and reads the bounds by itself, so a wrong one would lose the file.
        tasks = table.scan(EqualTo("v", value)).plan_files()
        assert [task.file.null_value_counts[2] for task in tasks] == [0], (kind, transform)


def test_both_engines_read_all_types_nested_columns_and_an_added_column(lake, minio):
    sql = lake.connect()
    columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(TYPES))
    sql(f"""CREATE TABLE t (id INT NOT NULL, {columns}, `odd name` STRING,
              s STRUCT<a: INT NOT NULL, l: ARRAY<STRING>>, m MAP<STRING, ARRAY<DOUBLE>>)
            PARTITIONED BY (`odd name`, bucket(4, id), day(c11))""")
    literals = ", ".join(literal for literal, _, _ in TYPES.values())
    nested = "named_struct('a', 7, 'l', array('p', NULL)), map('k', array(2.5))"
    sql(f"INSERT INTO t VALUES (1, {literals}, 'x y/%', {nested})")
    sql("ALTER TABLE t ADD COLUMN late DATE")
    sql("INSERT INTO t (id, late) VALUES (2, DATE '2026-03-01')")
    scalars = [value for _, value, _ in TYPES.values()]
    expected = [
        [1, *scalars, "x y/%", {"a": 7, "l": ["p", None]}, {"k": [2.5]}, None],
        [2, *[None] * (len(TYPES) + 3), datetime.date(2026, 3, 1)],
    ]

    def rows(table):
        found = [list(row.values()) for row in table.sort_by("id").to_pylist(maps_as_pydicts="strict")]
        return [[ID if value == str(ID) else value for value in row] for row in found]

    metadata_file = sql.metadata_file("t")
    assert rows(sql.arrow("SELECT * FROM t")) == expected
    assert rows(open_pyiceberg(metadata_file, minio).scan().to_arrow()) == expected
    assert rows(open_duckdb(minio).execute("FROM iceberg_scan(?)", [metadata_file]).to_arrow_table()) == expected


def test_files_have_field_ids_zstd_and_exact_metrics(embedded, minio):
    sql = embedded.connect()
    sql("CREATE TABLE t (x DOUBLE, s STRUCT<word: STRING>, l ARRAY<INT>)")
    sql("""INSERT INTO t VALUES (2.5, named_struct('word', 'abcdefghijklmnopqrstuvwxyz'), array(1)),
                                ('NaN', NULL, NULL), (NULL, named_struct('word', 'ab'), NULL), (-1, NULL, NULL)""")
    table = open_pyiceberg(sql.metadata_file("t"), minio)
    assert (table.format_version, table.properties["write.delete.mode"]) == (2, "merge-on-read")
    [metrics] = table.inspect.files()["readable_metrics"].to_pylist()
    figures = ["value_count", "null_value_count", "nan_value_count", "lower_bound", "upper_bound"]
    assert [metrics["x"][figure] for figure in figures] == [4, 1, 1, -1.0, 2.5]
    [file] = [task.file for task in table.scan().plan_files()]
    assert (file.null_value_counts[4], file.lower_bounds[4], file.upper_bounds[4]) == (2, b"ab", b"abcdefghijklmnoq")
    assert 5 not in file.lower_bounds

    parquet = pyarrow.parquet.ParquetFile(file.file_path.removeprefix("file://"))
    assert [field.metadata[b"PARQUET:field_id"] for field in parquet.schema_arrow] == [b"1", b"2", b"3"]
    assert parquet.metadata.row_group(0).column(0).compression == "ZSTD"
    assert b"ARROW:schema" not in (parquet.metadata.metadata or {})
    assert math.isnan(parquet.read()["x"][1].as_py())


@pytest.mark.parametrize("damage", ["remove", "truncate"])
@pytest.mark.parametrize("pattern", ["*.parquet", "*-m0.avro", "snap-*.avro", "00000-*.json"])
def test_a_damaged_file_is_named_and_gives_no_answer(embedded, tmp_path, pattern, damage):
    embedded.connect()("CREATE TABLE t AS SELECT 1 AS id")
    [server], [file] = embedded.services, (tmp_path / "lake/warehouse/default").rglob(pattern)
    server.stop()
    if damage == "remove":
        file.unlink()
    else:
        whole = file.read_bytes()
        # An Avro file that ends right after its header is valid, and empty.
        file.write_bytes(whole[: whole.index(whole[-16:]) + 16 if file.suffix == ".avro" else len(whole) // 2])
    server.start()
    with pytest.raises(Exception, match=f"{file.name}.*DataLoss"):
        embedded.connect()("SELECT id FROM t")

"""Files in SQL: `read_csv`, `read_json`, `read_parquet` and `COPY`, and loads that add columns."""

import datetime
import gzip
import os
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq
import pytest
from adbc_driver_flightsql.dbapi import Error
from harness import flight as wire
from harness.access import audited, fill, token, with_users
from harness.process import ENVIRONMENT, PROGRAMS, wait_until
from harness.stores import BUCKET

SALES = 'Order ID;Total;Sold\r\n1;"1.234,50";31.01.2026\r\n2;7,25;01.02.2026\r\n'
SALES_ROWS = [(1, Decimal("1234.50"), datetime.date(2026, 1, 31)), (2, Decimal("7.25"), datetime.date(2026, 2, 1))]


@pytest.fixture
def outside(tmp_path):
    (folder := tmp_path / "outside").mkdir()
    (folder / "sales.csv").write_bytes(SALES.encode("utf-16"))
    (tmp_path / "private.csv").write_text("word\nswordfish\n")
    return folder


@pytest.fixture
def sql(unstarted, tmp_path, outside):
    unstarted.start_embedded(tmp_path, "--allow-location", outside)
    return unstarted.connect()


def refused(sql, statement, words):
    with pytest.raises(Error, match=words) as caught:
        sql(statement)
    assert "swordfish" not in str(caught.value)


def shell(folder, script, *flags):
    command = [PROGRAMS / "tarn", "sql", *flags, "--format", "csv", "-e", script]
    return subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=120)


def test_text_files_are_read_as_the_importer_reads_them(sql, outside):
    sales = f"read_csv('{outside}/sales.csv')"
    assert sql(f"SELECT order_id, total, sold FROM {sales} ORDER BY 1") == SALES_ROWS
    assert sql(f"SELECT count(*) FROM {sales} a JOIN {sales} b ON a.order_id <= b.order_id") == [(3,)]
    sql(f"CREATE TABLE sales AS FROM {sales}")
    sql(f"MERGE INTO sales t USING {sales} s ON t.sold = s.sold WHEN MATCHED THEN UPDATE SET total = 2 * s.total")
    assert sql.value("SELECT sum(total) FROM sales") == Decimal("2483.50")
    (outside / "events.jsonl.gz").write_bytes(gzip.compress(b'{"id": 1, "at": {"x": [1, 2]}}\n{"id": 2}\n'))
    assert sql(f"SELECT id, at.x[1] FROM read_json('{outside}/events.jsonl.gz')") == [(1, 2), (2, None)]

    (outside / "unsure.csv").write_text("day,zip,note\n01/02/2026,1234,?\n")
    unsure = f"FROM read_csv('{outside}/unsure.csv'"
    refused(sql, f"{unsure})", "unsure.csv, line 2, column day: .*--date-order is the argument date_order =>")
    options = "date_order => 'dmy', TYPE => 'zip=STRING', null => '?', header_line => 1"
    assert sql(f"{unsure}, {options})") == [(datetime.date(2026, 2, 1), "1234", None)]
    with sql.adbc.cursor() as cursor:
        cursor.execute("SELECT zip FROM read_csv(?, exclude => ?) WHERE zip > ?", [f"{outside}/unsure.csv", "day", 5])
        assert cursor.fetchall() == [(1234,)]
    for statement, words in [
        (f"{unsure}, header => 1)", "read_csv has no option header; it has date_order"),
        (f"{unsure}, quote => 'none', quote => 'double')", "given twice"),
        (f"{unsure}, 'dmy')", "takes a path and named options"),
        (f"FROM read_parquet('{outside}/sales.csv')", "it is not Parquet"),
        (f"FROM read_csv('{outside}/events.jsonl.gz')", "it is JSON, not CSV"),
        (f"FROM read_csv('{outside}/none.csv')", "there is no regular file at"),
        (f"FROM csv.`{outside}/sales.csv`", "to read files, write read_csv"),
        (f"CREATE VIEW v AS FROM {sales}", "a stored view reads only the lake"),
        (f"CREATE CHECK c AS FROM {sales}", "read_csv"),
    ]:
        refused(sql, statement, words)


def test_an_insert_reads_text_in_the_types_of_its_table(sql, outside):
    sql("CREATE TABLE t (`Order ID` INT, code STRING, total DECIMAL(9, 1), at TIMESTAMP)")
    sql("SET TIME ZONE 'Asia/Tokyo'")
    sql("SET add_columns = true")
    noon = "2026-06-01 12:00:00"
    (outside / "a.csv").write_text(f"Order ID,code,total,at\n1,1.1,1.5,{noon}\n2,1.10,2,{noon}\n3,NA,,{noon}\n")
    (outside / "b.csv").write_text((outside / "a.csv").read_text().replace("1.5", "1.26"))
    for form in [
        "BY NAME SELECT * FROM read_csv('{}')",
        "FROM read_csv('{}')",
        "SELECT order_id, code, total, at FROM read_csv('{}') WHERE order_id > 0",
        "BY NAME SELECT at, total, code, order_id AS `Order ID` FROM read_csv('{}')",
    ]:
        sql(f"INSERT OVERWRITE t {form.format(outside / 'a.csv')}")
        refused(sql, f"INSERT INTO t {form.format(outside / 'b.csv')}", 'line 2, column total: "1.26" does not fit')
        found = sql("SELECT * EXCEPT (at), CAST(at AS STRING) FROM t ORDER BY 1")
        assert found == [(1, "1.1", Decimal("1.5"), noon), (2, "1.10", 2, noon), (3, "NA", None, noon)], form
    assert sql(f"SELECT DISTINCT hour(at) FROM read_csv('{outside}/a.csv', type => 'at=TIMESTAMP')") == [(12,)]


def test_merge_into_reads_text_in_the_types_of_its_table(sql, outside):
    sql("CREATE TABLE t (code STRING, label STRING, total DECIMAL(9, 1))")
    (outside / "a.csv").write_text("code,label,total\n1.10,7,1.5\n2.5,7.25,2\n")
    (outside / "b.csv").write_text((outside / "a.csv").read_text().replace("1.5", "1.26"))
    for form in [
        "read_csv('{}') s ON t.code = s.code WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
        "read_csv('{}') S ON s.code = T.code WHEN NOT MATCHED THEN INSERT VALUES (s.code, label, s.total)",
        "(SELECT f.code AS c, label, total FROM read_csv('{}') f) s ON code = c "
        "WHEN NOT MATCHED THEN INSERT (total, label, code) VALUES (s.total, s.label, c)",
        "(SELECT f.* FROM read_csv('{}') f) s ON t.code = s.code WHEN NOT MATCHED THEN INSERT *",
    ]:
        sql("INSERT OVERWRITE t VALUES ('1.1', 'old', 0)")
        refused(sql, f"MERGE INTO t USING {form.format(outside / 'b.csv')}", 'column total: "1.26" does not fit')
        sql(f"MERGE INTO t USING {form.format(outside / 'a.csv')}")
        assert sql("FROM t ORDER BY 1") == [("1.1", "old", 0), ("1.10", "7", Decimal("1.5")), ("2.5", "7.25", 2)], form
    sql(f"MERGE INTO t USING read_csv('{outside}/b.csv') s ON t.code = s.code WHEN MATCHED THEN DELETE")
    assert sql("SELECT code FROM t") == [("1.1",)]


CODES = "code,price\n1.1,9\n1.10,100\n2.5,20\nNA,3\n"
CODE_ROWS = [("1.1", 9), ("1.10", 100), ("2.5", 20), ("NA", 3)]


def test_text_keeps_its_spelling_on_any_way_into_a_text_column(sql, outside):
    (outside / "codes.csv").write_text(CODES)
    codes = f"read_csv('{outside}/codes.csv')"
    sql(f"CREATE TEMPORARY VIEW codes AS FROM {codes}")
    sql("CREATE TABLE t (code STRING, price INT)")
    latest = f"SELECT *, row_number() OVER (PARTITION BY code ORDER BY price DESC) AS n FROM {codes}"
    for statement in [
        f"INSERT INTO t SELECT trim(code), price FROM {codes}",
        f"INSERT INTO t SELECT CAST(code AS STRING), price + 0 FROM {codes} WHERE price > 2",
        f"INSERT INTO t WITH s AS (FROM {codes}) SELECT DISTINCT * FROM (FROM s) WHERE code IS NOT NULL",
        f"INSERT INTO t SELECT * FROM {codes} WHERE price < 10 UNION ALL SELECT * FROM {codes} WHERE price >= 10",
        f"INSERT INTO t SELECT code, max(price) FROM {codes} GROUP BY code",
        f"INSERT INTO t BY NAME SELECT price, (code) AS code FROM {codes} ORDER BY price",
        "INSERT INTO t FROM codes",
        f"INSERT INTO t SELECT concat_ws('', concat('', '' || code)), price FROM {codes}",
        f"INSERT INTO t SELECT format_string('%s', code), CAST(printf('%d', price) AS INT) FROM {codes}",
        f"INSERT INTO t SELECT trim(FROM code), price FROM {codes}",
        f"MERGE INTO t USING (FROM ({latest}) WHERE n = 1) s ON t.code = s.code WHEN NOT MATCHED THEN INSERT *",
        f"MERGE INTO t USING {codes} s(c, p) ON (code, 1) = (c, 1) WHEN NOT MATCHED THEN INSERT VALUES (upper(c), p)",
    ]:
        sql("TRUNCATE TABLE t")
        sql(statement)
        assert sql("FROM t ORDER BY 1") == CODE_ROWS, statement


def test_a_code_in_a_file_matches_only_the_same_text(sql, outside):
    (outside / "one.csv").write_text("code,price\n1.10,7\n")
    one = f"read_csv('{outside}/one.csv')"
    sql("CREATE TABLE t (code STRING, price INT)")
    for statement, left in [
        (f"DELETE FROM t WHERE code IN (SELECT code FROM {one})", []),
        (f"DELETE FROM t WHERE EXISTS (SELECT 1 FROM {one} s WHERE s.code = t.code)", []),
        (f"UPDATE t SET price = 7 WHERE code = (SELECT code FROM {one})", [("1.10", 7)]),
        (
            f"WITH s AS (SELECT *, 1 AS x FROM {one}) MERGE INTO t USING s ON t.code = s.code "
            "WHEN MATCHED THEN UPDATE SET code = coalesce(s.code, t.code), price = s.price",
            [("1.10", 7)],
        ),
    ]:
        sql("INSERT OVERWRITE t VALUES ('1.1', 1), ('1.10', 2)")
        sql(statement)
        assert sql("FROM t ORDER BY 1") == [("1.1", 1), *left], statement
    (outside / "codes.csv").write_text(CODES)
    assert sql(f"FROM read_csv('{outside}/codes.csv') WHERE code LIKE '1.1'") == [("1.1", 9)]
    assert sql(f"SELECT s.code, t.price FROM {one} s JOIN t USING (code)") == [("1.10", 7)]
    with sql.adbc.cursor() as cursor:
        cursor.execute(f"SELECT s.code FROM {one} s JOIN t ON t.code = s.code WHERE t.price > ?", [0])
        assert cursor.fetchall() == [("1.10",)]


def test_a_tables_types_do_not_change_what_a_query_computes(sql, outside):
    (outside / "limits.csv").write_text("id,qty,most,amount\n1,9,10,16777217.5\n2,100,20,0.25\n")
    limits = f"read_csv('{outside}/limits.csv')"
    sql("CREATE TABLE texts (id STRING, qty STRING, most STRING, amount DOUBLE)")
    sql(f"INSERT INTO texts SELECT * FROM {limits} WHERE qty > most")
    assert sql("FROM texts") == [("2", "100", "20", 0.25)]
    sql("CREATE TABLE numbers (exact DECIMAL(18, 2), rough FLOAT)")
    sql(f"INSERT INTO numbers SELECT amount, amount FROM {limits} WHERE id = 1")
    assert sql("FROM numbers") == [(Decimal("16777217.50"), 16777218)]
    (outside / "days.csv").write_text("day,price\n25/03/2026,10.50\n26/03/2026,9.25\n")
    shown = sql(f"SELECT left(day, 4), price, 'is ' || price FROM read_csv('{outside}/days.csv') ORDER BY price")
    assert shown == [("2026", Decimal("9.25"), "is 9.25"), ("2026", Decimal("10.50"), "is 10.50")]

    sql("CREATE TABLE whole (n INT)")
    refused(sql, f"INSERT INTO whole WITH s AS (FROM {limits}) SELECT amount FROM s", "does not fit INT")


def test_a_column_that_is_used_as_text_and_as_a_number_needs_a_type(sql, outside):
    (outside / "codes.csv").write_text(CODES)
    sql("CREATE TABLE t (code STRING, price INT)")
    sql("CREATE TABLE lists (codes ARRAY<STRING>)")
    for statement in [
        "INSERT INTO t SELECT code, price FROM {} WHERE code > 2",
        "INSERT INTO t SELECT max(code), price FROM {} GROUP BY price",
        "DELETE FROM t WHERE code IN (SELECT code FROM {} ORDER BY code LIMIT 1)",
        "CREATE TABLE u AS SELECT CAST(code AS STRING) AS code FROM {} WHERE code > 1",
        "INSERT INTO lists SELECT array(code) FROM {}",
        "INSERT INTO lists SELECT collect_list(code) FROM {}",
    ]:
        refused(sql, statement.format(f"read_csv('{outside}/codes.csv')"), "type => 'code=STRING' or type => 'code=DEC")
    sql(f"INSERT INTO t FROM read_csv('{outside}/codes.csv', type => 'Code=DECIMAL(3, 2)') WHERE code > 2")
    assert sql("FROM t") == [("2.50", 20)]


def test_a_number_inside_json_is_not_respelled_as_text(sql, outside):
    (outside / "a.json").write_text('{"o": {"c": 1.10, "s": "x"}, "tags": [2.5]}\n{"o": {"c": 1.1}, "tags": [2.25]}')
    rows = f"read_json('{outside}/a.json')"
    sql("CREATE TABLE t (code STRING, price DECIMAL(9, 2))")
    for statement in [
        f"DELETE FROM t WHERE code IN (SELECT o.c FROM {rows})",
        f"INSERT INTO t SELECT o.c, 1 FROM {rows}",
        f"INSERT INTO t SELECT explode(tags), 1 FROM {rows}",
    ]:
        refused(sql, statement, "a number inside the column (o|tags) of read_json is used as text")
    sql(f"INSERT INTO t SELECT o.s, o.c FROM {rows} WHERE o.s IS NOT NULL")
    assert sql("FROM t") == [("x", Decimal("1.10"))]
    sql("CREATE TABLE staged (o STRUCT<c: STRING, s: STRING>, tags ARRAY<STRING>)")
    sql(f"INSERT INTO staged SELECT * FROM {rows}")
    assert sql("SELECT o.c, tags FROM staged ORDER BY 1") == [("1.1", ["2.25"]), ("1.10", ["2.5"])]


def test_an_insert_by_position_does_not_take_a_row_of_words_for_the_header(sql, outside):
    sql("CREATE TABLE t (name STRING, city STRING)")
    (outside / "people.csv").write_text("Ann,Oslo\nBob,Lima\n")
    for source in ["FROM {}", "WITH s AS (FROM {}) SELECT * FROM s", "SELECT DISTINCT * FROM {}"]:
        people = source.format(f"read_csv('{outside}/people.csv')")
        refused(sql, f"INSERT INTO t {people}", "names none of the table's columns")
    sql(f"INSERT INTO t FROM read_csv('{outside}/people.csv', header_line => 0)")
    assert sql("FROM t ORDER BY 1") == [("Ann", "Oslo"), ("Bob", "Lima")]


def test_an_insert_by_position_filters_by_the_files_own_names(sql, outside):
    sql("CREATE TABLE t (a INT, b INT)")
    (outside / "swapped.csv").write_text("b,a\n1,2\n2,1\n")
    sql(f"INSERT INTO t SELECT * FROM read_csv('{outside}/swapped.csv') WHERE a = 2")
    assert sql("FROM t") == [(1, 2)]


def test_an_instant_whose_offset_has_seconds_is_written_exactly(sql, outside):
    sql("SET TIME ZONE 'Africa/Monrovia'")
    for ending in ["csv", "json"]:
        sql(f"COPY (SELECT TIMESTAMP '1970-06-01 00:00:00Z' AS at, array(at) AS all_) TO '{outside}/a.{ending}'")
        assert (outside / f"a.{ending}").read_text().count("1970-06-01T00:00:00Z") == 2


@pytest.mark.parametrize("rows", [10, 20_000])
@pytest.mark.parametrize("store", ["disk", "s3"])
def test_of_copies_that_race_for_one_name_one_wins(unstarted, tmp_path, minio, store, rows):
    """The larger file goes to S3 in parts."""
    folder = f"s3://{BUCKET}/{uuid.uuid4().hex}" if store == "s3" else tmp_path / "out"
    unstarted.start_embedded(tmp_path, "--allow-location", folder, "--s3-endpoint", minio.url)
    connections = [unstarted.connect() for _ in range(4)]

    def wins(number):
        query = f"SELECT {number} AS writer, '{'x' * 500}' AS text FROM range({rows})"
        return not connections[number].fails(f"COPY ({query}) TO '{folder}/race.csv'")

    with ThreadPoolExecutor(4) as pool:
        winners = [(number,) for number, has_won in enumerate(pool.map(wins, range(4))) if has_won]
    assert connections[0](f"SELECT writer FROM read_csv('{folder}/race.csv') LIMIT 1") == winners


def test_a_file_that_has_changed_is_read_anew(sql, outside):
    (outside / "a.csv").write_text("n\n1\n")
    sql(f"CREATE TEMPORARY VIEW a AS FROM read_csv('{outside}/a.csv')")
    assert sql("SELECT n FROM a") == [(1,)]
    (outside / "a.csv").write_text("n\n2\n3\n")
    assert sql("SELECT n FROM a") == [(2,), (3,)]


def test_folders_and_patterns_leave_out_no_file_and_no_value(sql, outside):
    (outside / "days/late").mkdir(parents=True)
    moment = pa.array([1_000_000_001], pa.timestamp("ns"))
    pq.write_table(pa.table({"n": pa.array([1], pa.uint8()), "at": moment}), outside / "days/a [1].parquet")
    pq.write_table(pa.table({"n": pa.array([2], pa.int32())}), outside / "days/late/b.parquet")
    pq.write_table(pa.table({"n": pa.array([4], pa.int32())}), outside / "c.parquet")
    (outside / "days/c.parquet").symlink_to(outside / "c.parquet")
    (outside / "days/_SUCCESS").touch()
    (outside / "days/.a.crc").write_text("x")
    (outside / "days/latest").symlink_to(outside / "days/late")
    totals = {"days": 7, "days/**": 7, "days/*.parquet": 5, "d*/**/*.parquet": 7, "days/a [1].parquet": 1}
    for path, total in totals.items():
        assert sql.value(f"SELECT sum(n) FROM read_parquet('{outside}/{path}')") == total, path
    assert sql.arrow(f"SELECT at FROM read_parquet('{outside}/days/a*')")["at"].chunk(0) == moment
    (outside / "days/late").rename(outside / "days/region=north")
    refused(sql, f"FROM read_parquet('{outside}/days')", "partition folder region=north, whose value is in no file")


def test_copy_writes_what_another_engine_reads(sql, outside):
    sql("CREATE TABLE t (id BIGINT, note STRING, total DECIMAL(10, 2), day DATE)")
    sql("INSERT INTO t VALUES (1, 'a, \"b\"\\n c', 0.10, DATE '2026-03-01'), (2, '', NULL, NULL), (3, NULL, 5, NULL)")
    expected = [(1, 'a, "b"\n c', Decimal("0.10"), datetime.date(2026, 3, 1)), (2, "", None, None), (3, None, 5, None)]
    readers = {"csv": "read_csv('{}', allow_quoted_nulls = false)", "json": "read_json('{}')", "parquet": "'{}'"}
    for ending, reader in readers.items():
        path = f"{outside}/new/t.{ending}"
        assert sql(f"COPY t TO '{path}'") == [(path, 3)]
        query = f"SELECT id, note, total::DECIMAL(10, 2), day FROM {reader.format(path)} ORDER BY id"
        assert duckdb.sql(query).fetchall() == expected
    with sql.adbc.cursor() as cursor:
        cursor.execute("COPY (SELECT id FROM t WHERE id > ? ORDER BY id DESC) TO ? (FORMAT tsv)", [1, f"{outside}/ids"])
    assert (outside / "ids").read_text() == "id\n3\n2\n"
    sql(f"COPY (SELECT id, note FROM t WHERE false) TO '{outside}/empty.csv'")
    assert (outside / "empty.csv").read_text() == "id,note\n"


def test_a_copy_that_fails_leaves_all_as_it_was(sql, outside):
    before = {path: path.read_bytes() for path in outside.iterdir()}
    for statement, words in [
        (f"COPY (SELECT 1) TO '{outside}/sales.csv'", "already exists"),
        (f"COPY (SELECT 1) TO '{outside}/sales.csv' (OVERWRITE)", "replaces nothing under an --allow-location"),
        (f"COPY (SELECT 1 DIV (20000 - id), repeat('x', 500) FROM range(20001)) TO '{outside}/a.csv'", "[Dd]ivi"),
        (f"COPY (SELECT 1) TO '{outside}' (FORMAT csv)", "not a regular file"),
        (f"COPY (SELECT 1) TO '{outside}/a.txt'", "does not end in"),
        (f"COPY (SELECT 1) TO '{outside}/a.csv.gz' (FORMAT csv)", "does not compress"),
        (f"COPY (SELECT 1) TO '{outside}/a.csv' (FORMAT json)", "does not suit the name"),
        (f"COPY (SELECT 1) TO '{outside}/a.csv' (HEADER false)", "FORMAT or OVERWRITE"),
        (f"COPY (SELECT 1 AS a, 2 AS a) TO '{outside}/a.json'", "the column a comes twice"),
        (f"COPY t FROM '{outside}/sales.csv'", "COPY only writes files"),
    ]:
        refused(sql, statement, words)
    wait_until(lambda: set(outside.iterdir()) == set(before), "the unfinished file to go", 20)
    assert {path: path.read_bytes() for path in outside.iterdir()} == before


def test_a_server_touches_only_allowed_locations_and_never_the_warehouse(unstarted, tmp_path, outside):
    unstarted.start_embedded(tmp_path, "--allow-location", outside, "--allow-location", tmp_path / "lake")
    # This header counts only from a shell of the server's own user.
    sql = unstarted.connect(db_kwargs={"adbc.flight.sql.rpc.call_header.tarn-folder": str(tmp_path)})
    sql("CREATE TABLE t AS SELECT 'swordfish' AS word")
    (outside / "link.csv").symlink_to(tmp_path / "private.csv")
    (outside / "up").symlink_to(tmp_path)
    for path, words in [
        (tmp_path / "private.csv", "not under any --allow-location"),
        (tmp_path / "missing.csv", "not under any --allow-location"),
        (outside / "link.csv", "not under any --allow-location"),
        (outside / "up/private.csv", "not under any --allow-location"),
        (f"{outside}/../private.csv", "not a valid location"),
        ("private.csv", "use an absolute path"),
        (tmp_path / "lake/warehouse/a.csv", "lies in the warehouse"),
        (tmp_path / "lake/refs.redb", "holds the lake's refs"),
    ]:
        refused(sql, f"FROM read_csv('{path}')", words)
        refused(sql, f"COPY t TO '{path}' (OVERWRITE)", words)
    refused(sql, f"FROM read_csv('{outside}/*.csv')", "not under any --allow-location")
    refused(sql, f"FROM read_parquet('{tmp_path}/lake/**/*.parquet')", "lies in the warehouse")
    assert "absolute path" in shell(tmp_path, "FROM read_csv('private.csv')", "--server", unstarted.uri).stderr


def test_users_need_a_grant_on_the_files(unstarted, tmp_path, outside):
    grants = f"""
[[file_grants]]
roles = ["analysts"]
allow = "read"
locations = ["{outside}", "{tmp_path}/private.csv"]

[[file_grants]]
users = ["writer"]
allow = "write"
locations = ["{outside}/exports"]
"""
    unstarted.start_embedded(tmp_path, "--allow-location", outside, **with_users(tmp_path, grants))
    fill(unstarted)
    reader, writer, rival, root = (unstarted.log_in(token(name)) for name in ["reader", "writer", "rival", "root"])
    sales, export = f"FROM read_csv('{outside}/sales.csv')", f"{outside}/exports/sales.csv"
    assert reader(sales) == root(sales) == SALES_ROWS
    refused(reader, f"FROM read_csv('{tmp_path}/private.csv')", "not under any --allow-location")
    refused(reader, f"COPY shop.sales TO '{export}'", "reader has no file grant to write")
    refused(writer, sales, "writer has no file grant to read")
    refused(rival, f"COPY shop.sales TO '{export}'", "rival has no file grant to write")
    refused(writer, f"COPY hr.salaries TO '{export}'", "no read grant")
    refused(writer, f"COPY shop.sales TO '{outside}/exports-2/sales.csv'", "no file grant")
    writer(f"COPY shop.sales TO '{export}'")
    assert writer(f"FROM read_csv('{export}')") == [(1,)]
    (outside / "exports/link.csv").symlink_to(outside / "sales.csv")
    refused(writer, f"FROM read_csv('{outside}/exports')", "no file grant")
    assert any(f"write the file file://{export}" in line.values() for line in audited(tmp_path))


def test_the_local_shell_uses_its_own_files_also_as_the_guest_of_a_server(unstarted, tmp_path):
    (here := tmp_path / "my [own] földer").mkdir()
    (here / "a.csv").write_text("n\n1\n2\n")
    copy = "COPY (SELECT sum(n) AS n FROM read_csv('*.csv')) TO '../sum.csv'"
    lake = ("--data-dir", tmp_path / "lake")
    assert shell(here, copy, *lake).stdout == "path,rows\n../sum.csv,1\n"
    assert (tmp_path / "sum.csv").read_text() == "n\n3\n"
    unstarted.start_embedded(tmp_path)
    (here / "b.csv").write_text("n\n4\n")
    assert "to replace it, add (OVERWRITE)" in shell(here, copy, *lake).stderr
    (tmp_path / "sum.csv").chmod(0o600)
    assert shell(here, f"{copy} (OVERWRITE)", *lake).returncode == 0
    assert (tmp_path / "sum.csv").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "sum.csv").read_text() == "n\n7\n"


def test_files_in_s3_are_read_and_written_and_no_copy_stays(unstarted, tmp_path, etcd, minio):
    prefix = f"{BUCKET}/{uuid.uuid4().hex}"
    (temporary := tmp_path / "temporary").mkdir()
    environment = {"TARN_ALLOW_LOCATION": f"s3://{prefix}", "TMPDIR": str(temporary)}
    unstarted.start_cluster(tmp_path, etcd, minio, environment, query=2)
    sql = unstarted.connect()
    with minio.files.open_output_stream(f"{prefix}/in/sales.csv") as file:
        file.write(SALES.encode())
    sql(f"CREATE TABLE sales AS FROM read_csv('s3://{prefix}/in/')")
    sql(f"COPY sales TO 's3://{prefix}/out/a.parquet'")
    assert [
        tuple(row.values()) for row in pq.read_table(f"{prefix}/out/a.parquet", filesystem=minio.files).to_pylist()
    ] == SALES_ROWS
    assert (
        sql(f"FROM read_parquet('s3://{prefix}/*/*.parquet') JOIN sales USING (order_id, total, sold) ORDER BY 1")
        == SALES_ROWS
    )
    refused(sql, f"COPY sales TO 's3://{prefix}/out/a.parquet'", "already exists")
    refused(sql, f"FROM read_csv('s3://{prefix}-2/*.csv')", "not under any --allow-location")
    wait_until(lambda: not [name for name in os.listdir(temporary) if name.startswith("tarn-")], "the copies to go", 20)


def test_a_load_adds_columns_only_when_asked_and_in_the_commit_of_its_rows(any_lake, tmp_path):
    sql = any_lake.connect()
    sql("CREATE TABLE t (id BIGINT NOT NULL)")
    sql("INSERT INTO t VALUES (1)")
    start, wider = sql.head(), pa.table({"ID": [2], "city": ["Oslo"], "empty": [None]})
    with pytest.raises(Error, match=r"no column city \(SET add_columns = true"):
        sql.ingest("t", wider)
    sql("SET add_columns = true")
    with pytest.raises(Error, match="id"):
        sql.ingest("t", pa.table({"id": pa.array([None], pa.int64()), "city": ["Lima"]}))
    assert sql.head() == start
    sql.ingest("t", wider)
    sql("INSERT INTO t BY NAME SELECT 1.5 AS total, 3 AS id")
    assert sql("FROM t ORDER BY id") == [
        (1, None, None, None),
        (2, "Oslo", None, None),
        (3, None, None, Decimal("1.5")),
    ]
    assert sql("SELECT * FROM `t@main~2`") == [(1,)]

    (tmp_path / "more.csv").write_text("id,Zip Code,City\n4,1234,Pune\n")
    load = [PROGRAMS / "tarn", "import", "more.csv", "--server", any_lake.uri, "--table", "t"]
    run = {"cwd": tmp_path, "env": ENVIRONMENT, "capture_output": True, "text": True}
    assert "add it with --add-columns" in subprocess.run(load, **run).stderr
    added = subprocess.run([*load, "--add-columns", "--type", "zip_code=STRING"], **run)
    assert "New column: zip_code STRING" in added.stdout, added.stderr
    assert sql("SELECT id, city, zip_code FROM t WHERE id > 2 ORDER BY id") == [(3, None, None), (4, "Pune", "1234")]

    before = sql.head()
    assert sql.fails("INSERT OVERWRITE t BY NAME SELECT CAST(NULL AS INT) AS id, true AS is_new")
    assert sql.head() == before
    sql("INSERT OVERWRITE t BY NAME SELECT 5 AS id, true AS is_new")
    assert sql("SELECT id, is_new FROM t") == [(5, True)]
    assert sql("SHOW LOG LIMIT 2")[1][2] == before


def test_a_header_gives_the_types_that_the_odbc_driver_converts(any_lake):
    sql = any_lake.connect()
    sql.ingest("keys", pa.table({"key": pa.array([b"ab"], pa.binary(2))}), mode="create")
    query = "SELECT NULL AS a, key, INTERVAL 2 MONTHS AS b, INTERVAL 3 DAYS AS c, 1.5 AS d, array(1) AS e FROM keys"
    basic = flight.FlightCallOptions(headers=[(b"tarn-types", b"basic")])
    with flight.connect(any_lake.uri) as client:
        assert wire.fetch(client, wire.statement(query)).schema.types[:2] == [pa.null(), pa.binary(2)]
        result = wire.fetch(client, wire.statement(query), basic)
        assert client.get_schema(wire.statement(query), basic).schema == result.schema
    assert result.schema.types[:5] == [pa.string(), pa.binary(), pa.string(), pa.string(), pa.decimal128(2, 1)]
    [row] = result.to_pylist()
    assert (row["a"], row["key"], row["e"]) == (None, b"ab", [1])
    assert row["b"].startswith("2 mon") and row["c"].startswith("3 days")

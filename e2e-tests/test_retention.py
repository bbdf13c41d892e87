"""What garbage collection deletes and what it leaves, seen in the store itself, and what `tarn fsck` finds there."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from harness.engines import open_pyiceberg
from harness.manual import code_blocks
from harness.process import run
from pyarrow.fs import FileSelector, LocalFileSystem

# Collection works on the whole warehouse.
pytestmark = pytest.mark.own_lake

REWRITE = "CALL system.rewrite_data_files('{}', options => map('rewrite-all', 'true'))"


def store_of(lake, minio):
    return LocalFileSystem() if lake.warehouse.startswith("/") else minio.files


def files_in(store, folder):
    return {file.path for file in store.get_file_info(FileSelector(folder, recursive=True)) if file.is_file}


def bare(location):
    return re.sub("^(s3|file)://", "", location)


def put(store, path):
    if isinstance(store, LocalFileSystem):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
    with store.open_output_stream(path) as file:
        file.write(b"not a table's")


def test_with_one_branch_and_one_snapshot_only_its_files_are_left(lake, minio):
    sql, store = lake.connect(), store_of(lake, minio)
    sql("CREATE TABLE t PARTITIONED BY (bucket(2, id)) AS SELECT id FROM range(10)")
    sql("CREATE TABLE dropped AS SELECT 1 AS id")
    sql("CREATE VIEW v AS SELECT * FROM t")
    sql("CREATE TAG frozen")
    sql("CREATE BRANCH dev")
    sql("UPDATE `t@dev` SET id = id + 100 WHERE id < 3")
    sql("CREATE TABLE `only_there@dev` AS SELECT 1 AS id")
    for table in ["t@dev", "t"]:
        sql(REWRITE.format(table))
    sql("DELETE FROM t WHERE id = 5")
    sql("DROP TABLE dropped PURGE")
    with pytest.raises(Exception, match="zero"):
        sql("CREATE TABLE failed TBLPROPERTIES ('write.distribution-mode' = 'none') AS SELECT 1 / 0 AS id")
    folder = bare(sql.metadata_file("t")).rsplit("/", 2)[0]
    put(store, f"{folder}/data/orphan.parquet")
    inside = ["notes.parquet", "default/export/a.parquet", f"default/copy-{'0' * 32}/data/a.parquet"]
    unrelated = {f"{lake.warehouse}/{path}" for path in inside} | {f"{folder}x/a.parquet", f"{lake.warehouse}x/a"}
    for path in unrelated:
        put(store, path)

    sql("DROP TAG frozen")
    sql("DROP BRANCH dev")
    sql("CALL system.expire_snapshots('t', now(), 1)")
    before = files_in(store, lake.warehouse)
    assert sum(row[1] for row in sql("CALL system.gc()")) == 0
    sizes = {file.path: file.size for file in store.get_file_info(list(before))}
    foreseen, collected = sql("CALL system.gc('0s', dry_run => true)"), sql("CALL system.gc('0s')")

    after = files_in(store, lake.warehouse)
    gone = {path for path in before - after if "/_tarn/" not in path}
    assert foreseen == collected
    assert [sum(row[column] for row in collected) for column in [1, 2]] == [len(gone), sum(map(sizes.get, gone))]
    live = {bare(path) for (path,) in sql("SELECT file_path FROM t.files")}
    assert {path for path in after if path.endswith(".parquet")} - unrelated == live
    assert all(file.is_file for file in store.get_file_info(list(unrelated)))
    assert not any(name in path for path in after for name in ["dropped-", "only_there-", "failed-"])
    rows = [number for number in range(10) if number != 5]
    assert sql("SELECT * FROM v ORDER BY id") == [(number,) for number in rows]
    assert sorted(open_pyiceberg(sql.metadata_file("t"), minio).scan().to_arrow()["id"].to_pylist()) == rows
    # Files that are written right after the cutoff count as newer, although S3 tells their time in seconds.
    assert sql.ingest("t", pa.table({"id": [5]})) == 1


def test_a_dry_run_names_what_pins_old_files(any_lake):
    sql = any_lake.connect()
    sql("CREATE TABLE t AS SELECT 1 AS id")
    sql("CREATE TABLE unchanged AS SELECT 1 AS id")
    old = sql.value("SELECT file_size_in_bytes FROM t.files")
    for statement in ["CREATE TAG frozen", "CREATE BRANCH idle", "CREATE BRANCH dev", "TRUNCATE TABLE `t@dev`"]:
        sql(statement)
    sql("INSERT OVERWRITE t VALUES (2)")

    def pins(grace):
        return [(row[0], *row[3:6]) for row in sql(f"CALL system.gc('{grace}', true)") if row[3]]

    assert pins("0s") == [
        ("default.t", 1, old, ["dev", "frozen", "idle", "main", "the merge base of main, dev, frozen and idle"])
    ]
    for statement in ["DROP TAG frozen", "DROP BRANCH idle"]:
        sql(statement)
    for table in ["t", "t@dev"]:
        sql(f"CALL system.expire_snapshots('{table}', now())")
    assert pins("0s") == [("default.t", 1, old, ["the merge base of main and dev"])]
    assert {"frozen before it was dropped or assigned", "main within the grace period"} < set(pins("1h")[0][3])
    for statement in ["CREATE BRANCH twice FROM dev", "ASSIGN BRANCH twice TO main"]:
        sql(statement)
    assert max(holder.count("twice") for holder in pins("1h")[0][3]) == 1
    sql("DROP BRANCH twice")
    sql("DROP BRANCH dev")
    assert pins("0s") == []


def test_the_manuals_recipe_erases_a_person_from_every_file(lake, minio):
    sql, store, secret = lake.connect(), store_of(lake, minio), "buyer@example.com"
    manual = code_blocks("docs/reference/maintenance.md", "Erasing rows for good", "sql")
    erase, collect = (block.strip().rstrip(";").split(";") for block in manual)
    sql("CREATE NAMESPACE shop")
    sql("CREATE TABLE shop.customers (email STRING, visits INT)")
    sql(f"INSERT INTO shop.customers VALUES ('{secret}', 1), ('lee@example.com', 1)")
    sql("CREATE TAG audit")
    sql("CREATE BRANCH dev")
    sql(f"UPDATE shop.customers SET visits = 2 WHERE email = '{secret}'")
    sql("INSERT INTO shop.`customers@dev` VALUES ('max@example.com', 1)")
    sql("CALL system.rewrite_data_files('shop.customers@dev', 'sort', 'email', map('rewrite-all', 'true'))")

    def holders():
        def text(path):
            with store.open_input_file(path) as file:
                return str(pyarrow.parquet.read_table(file).to_pylist() if ".parquet" in path else file.read())

        return [path for path in files_in(store, lake.warehouse) if secret in text(path)]

    for statement in erase:
        sql(statement)
    sql(collect[0])
    assert holders()
    for statement in ["DROP TAG audit", "MERGE BRANCH main INTO dev", "USE BRANCH dev", *erase]:
        sql(statement)
    assert all(row[5] in [[], ["dev"]] for row in sql(collect[0]))
    assert holders() == []
    assert sql("SELECT email FROM shop.customers ORDER BY 1") == [("lee@example.com",), ("max@example.com",)]
    for ref in ["main", "dev"]:
        assert secret not in repr(sql(f"SELECT * FROM shop.`customers@{ref}`.entries"))


def test_outside_files_and_linked_folders_are_never_deleted(unstarted, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    pyarrow.parquet.write_table(pa.table({"id": [1]}), outside / "looks-packed.parquet")
    unstarted.start_embedded(tmp_path, "--allow-location", tmp_path)
    sql = unstarted.connect()
    sql("CREATE TABLE t AS SELECT 2L AS id")
    sql(f"CALL system.add_files('t', '`parquet`.`{outside}`')")
    with pytest.raises(Exception, match="lies in the warehouse"):
        sql(f"CALL system.register_table('twin', '{sql.metadata_file('t')}')")
    (Path(bare(sql.metadata_file("t"))).parent / "link").symlink_to(outside)
    sql(REWRITE.format("t"))
    sql("CALL system.expire_snapshots('t', now())")
    [own] = [path for (path,) in sql("CALL system.remove_orphan_files('t', now())") if path.endswith(".parquet")]
    assert (Path(bare(own)).exists(), sql("SELECT * FROM t ORDER BY id")) == (False, [(1,), (2,)])
    sql("DROP TABLE t")
    sql("CALL system.gc('0s')")
    assert [file.name for file in outside.iterdir()] == ["looks-packed.parquet"]


DAMAGE = {
    "*-traced.parquet": "default.t on main",
    "*-deletes.parquet": "default.t on main",
    "snap-*.avro": "default.t on",
    "*-m0.avro": "default.t on",
    "00003-*.metadata.json": "default.t on main",
    "_tarn/commits/*/*": "(branch|tag) ",
}


def test_fsck_names_each_kind_of_damage_and_collection_keeps_all_of_a_table_that_it_cannot_read(tmp_path):
    lake = ["--data-dir", tmp_path / "lake"]
    absent = run("tarn", "fsck", *lake)
    assert (absent.returncode, "there is no lake" in absent.stderr, (tmp_path / "lake").exists()) == (1, True, False)
    script = f"""CREATE TABLE t AS SELECT id FROM range(5); CREATE TAG old; INSERT INTO t VALUES (5);
        {REWRITE.format("t")}; DELETE FROM t WHERE id = 1; CREATE TABLE a AS SELECT 1 AS id; DROP TABLE a"""
    assert run("tarn", "sql", *lake, "-e", script).returncode == 0
    warehouse = tmp_path / "lake/warehouse"

    def content():
        return {file: file.read_bytes() for file in warehouse.rglob("*") if file.is_file() and file.name != "clock"}

    sound, checked = content(), run("tarn", "fsck", *lake)
    assert (checked.returncode, "No damage found" in checked.stdout, content()) == (0, True, sound)
    for pattern, place in DAMAGE.items():
        file = min(file for file in warehouse.rglob(pattern) if "/a-" not in str(file))
        for damage in [file.unlink, lambda file=file: file.write_bytes(sound[file][:-9])]:
            damage()
            checked = run("tarn", "fsck", *lake)
            assert (checked.returncode, "damaged in 1 place" in checked.stderr) == (1, True), checked.stdout
            assert re.match(f"{place}.*{file.name}", checked.stdout), checked.stdout
            if file.suffix in [".avro", ".json"]:
                before = {own: kept for own, kept in content().items() if own.is_relative_to(file.parents[1])}
                collected = run("tarn", "sql", *lake, "-e", "CALL system.gc('0s')")
                assert (file.name in collected.stderr, before.items() <= content().items()) == (True, True), collected
        file.write_bytes(sound[file])

    # Only Tarn reads a file's origins, and they have a checksum.
    [file] = warehouse.rglob("*-traced.parquet")
    offset = int(pyarrow.parquet.read_metadata(file).metadata[b"tarn.origins"].split(b",")[0]) + 4
    file.write_bytes(sound[file][:offset] + bytes([sound[file][offset] ^ 1]) + sound[file][offset + 1 :])
    checked = run("tarn", "fsck", *lake)
    assert (checked.returncode, file.name in checked.stdout) == (1, True), checked.stdout


def test_the_base_of_two_branches_is_named_and_merging_them_lets_it_go(embedded):
    sql = embedded.connect()
    script = """CREATE TABLE t AS SELECT 1 AS id; CREATE BRANCH x; CREATE TABLE `u@x` (id INT); CREATE BRANCH y FROM x;
        TRUNCATE TABLE t; MERGE BRANCH main INTO x; MERGE BRANCH main INTO y"""
    for statement in script.split(";"):
        sql(statement)

    def pins():
        for ref in ["main", "x", "y"]:
            sql(f"CALL system.expire_snapshots('t@{ref}', now())")
        return [holder for row in sql("CALL system.gc('0s')") for holder in row[5]]

    assert "the merge base of x and y" in pins()
    sql("MERGE BRANCH x INTO y")
    assert (pins(), list(Path(embedded.warehouse).rglob("*.parquet"))) == ([], [])


def test_a_damaged_merge_base_is_named_and_keeps_its_files(tmp_path):
    def sql(script):
        return run("tarn", "sql", "--data-dir", tmp_path, "--format", "csv", "-e", script)

    changes = [
        f"""USE BRANCH {branch}; DELETE FROM t WHERE id = {id}; {REWRITE.format("t")};
        CALL system.expire_snapshots('t', now())"""
        for branch, id in [("main", 1), ("dev", 2)]
    ]
    made = sql(f"CREATE TABLE t AS SELECT id FROM range(4); CREATE BRANCH dev; {'; '.join(changes)}")
    assert made.returncode == sql("CALL system.gc('0s')").returncode == 0
    [base] = tmp_path.rglob("00000-*.metadata.json")
    sound = base.read_bytes()
    base.write_bytes(sound.replace(b"table-uuid", b"table-uuie"))
    assert base.name in run("tarn", "fsck", "--data-dir", tmp_path).stdout
    assert base.name in sql("CALL system.gc('0s')").stderr
    base.write_bytes(sound)
    assert sql("MERGE BRANCH dev; FROM t ORDER BY id").stdout.endswith("id\n0\n3\n")


def test_a_table_with_gc_enabled_off_keeps_all_its_snapshots_and_files(embedded):
    sql = embedded.connect()
    sql(
        """CREATE TABLE t TBLPROPERTIES ('gc.enabled' = 'false', 'history.expire.max-snapshot-age-ms' = '0')
           AS SELECT 1 AS id"""
    )
    sql("INSERT OVERWRITE t VALUES (2)")
    orphan = Path(bare(sql.metadata_file("t"))).with_name("orphan")
    orphan.touch()
    for procedure in ["expire_snapshots", "remove_orphan_files"]:
        with pytest.raises(Exception, match=r"gc\.enabled is false"):
            sql(f"CALL system.{procedure}('t', now())")
    sql("CALL system.gc('0s')")
    assert (orphan.exists(), sql("SELECT advice FROM system.table_health")) == (True, [([],)])
    sql("ALTER TABLE t UNSET TBLPROPERTIES ('gc.enabled')")
    sql("CALL system.gc('0s')")
    assert not orphan.exists()


def test_collection_names_the_past_version_that_it_cannot_read(embedded):
    sql = embedded.connect()
    sql("CREATE TABLE t AS SELECT 1 AS id")
    Path(bare(sql.value("SELECT path FROM t.manifests"))).unlink()
    sql("DROP TABLE t")
    with pytest.raises(
        Exception, match=r"default\.t, as main within the grace period needs it.*let the grace period pass"
    ):
        sql("CALL system.gc()")

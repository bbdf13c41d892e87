"""What each release stored still opens, and programs that were written against its messages still work."""

import shutil

import pytest
from adbc_driver_flightsql.dbapi import Error
from harness.engines import open_pyiceberg
from harness.process import ROOT, run
from harness.release import NAMESPACES, RELEASES, TABLES, WAREHOUSE, buf, serve
from pyarrow.fs import FileSelector, copy_files

VERSIONS = sorted(folder.name for folder in RELEASES.iterdir())

LOADED = {number: "old" for number in range(60)}
MAIN = {number: note for number, note in LOADED.items() if number % 10 != 2} | {3: "new"}
DEV = {number: note for number, note in LOADED.items() if number % 10 != 1} | {100: "dev"}
MERGED = {number: note for number, note in MAIN.items() if number in DEV} | {100: "dev"}


def breaks(protos, version):
    rules = '{"version": "v2", "breaking": {"use": ["PACKAGE"]}}'
    outcome = buf("breaking", protos, "--against", RELEASES / version / "proto.binpb", "--config", rules)
    assert (outcome.returncode, outcome.stderr) == (100 if outcome.stdout else 0, "")
    return outcome.stdout


@pytest.mark.parametrize("version", VERSIONS)
def test_the_messages_keep_all_that_a_release_had(version):
    assert breaks(ROOT / "proto", version) == ""


@pytest.mark.parametrize(
    ("area", "before", "after", "complaint"),
    [
        ("storage", "bytes hash = 2;", "bytes hash = 20;", "was deleted"),
        ("storage", "uint64 epoch = 3;", "sint64 epoch = 3;", "changed type"),
        ("lake", "REF_KIND_TAG = 2;", "REF_KIND_TAG = 3;", "was deleted"),
        ("catalog", "rpc GetRef(", "rpc ReadRef(", "was deleted"),
    ],
)
def test_a_change_that_breaks_a_message_is_noticed(tmp_path, area, before, after, complaint):
    file = shutil.copytree(ROOT / "proto", tmp_path / "proto") / f"tarn/{area}/v1/{area}.proto"
    file.write_text(file.read_text().replace(before, after, 1))
    assert complaint in breaks(tmp_path / "proto", VERSIONS[0])


@pytest.fixture(params=["data directory", "backup"])
def released(request, version, unstarted, tmp_path, etcd, minio):
    """A release's lake, in one process from its data directory, or in a cluster from its backup."""
    shutil.unpack_archive(RELEASES / version / "lake.tar.xz", tmp_path)
    minio.files.delete_dir_contents(WAREHOUSE, missing_dir_ok=True)
    copy_files(str(tmp_path / "warehouse"), WAREHOUSE, destination_filesystem=minio.files)
    if request.param == "data directory":
        serve(unstarted, tmp_path, minio)
        return unstarted
    settings = {"TARN_WAREHOUSE": f"s3://{WAREHOUSE}", "TARN_MAINTENANCE_INTERVAL": "off", "TARN_GC_INTERVAL": "off"}
    unstarted.plan_cluster(tmp_path, etcd.url, minio, **settings)
    run("tarn-coordinator", "restore", tmp_path / "lake.backup", **unstarted.environment).check_returncode()
    unstarted.start_replicas()
    return unstarted


def check_rules(sql):
    """What `fill_with_rules` has stored still holds. Afterwards the branch that it made is gone."""
    assert (sql.value("FROM shop.spark_halves"), sql.value("FROM shop.datafusion_halves")) == (3.5, 3)
    assert sql.value("SELECT _message FROM table_blame('shop.stock') WHERE item = 'tea'") == "Count the stock"
    with pytest.raises(Error, match="key"):
        sql("INSERT INTO shop.stock VALUES ('tea', 1, NULL)")
    sql("INSERT INTO shop.`stock@noted` VALUES ('oats', -1, NULL)")
    with pytest.raises(Error, match="no_debts"):
        sql("MERGE BRANCH noted ON CONFLICT COMBINE")
    sql("DELETE FROM shop.`stock@noted` WHERE count < 0")
    sql("MERGE BRANCH noted ON CONFLICT COMBINE")
    assert sql("FROM shop.stock ORDER BY item") == [("rye", 3, "new"), ("tea", 7, "old")]
    sql("DROP BRANCH noted")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_released_lake_opens_whole_and_goes_on(released, minio, version):
    sql = released.connect()
    if version != "0.1.0":
        check_rules(sql)

    def check(**refs):
        assert {name for _, name, _ in sql("LIST REFERENCES")} == set(refs)
        for ref, rows in refs.items():
            for table in TABLES:
                name = table.replace(".", ".`") + f"@{ref}`"
                assert sql(f"SELECT id, note FROM {name} ORDER BY id") == sorted(rows.items()), name
            assert sql.value(f"FROM shop.`total@{ref}`") == sum(rows)
        checked = run("tarn", "fsck", "--server", released.replicas("compaction")[0].grpc)
        assert checked.returncode == 0, checked

    check(main=MAIN, dev=DEV, loaded=LOADED)
    assert {name for (name,) in sql("SHOW NAMESPACES")} == {"default", "shop", *NAMESPACES}
    for table in TABLES:
        first = sql.value(f"SELECT snapshot_id FROM {table}.snapshots ORDER BY committed_at LIMIT 1")
        assert sql(f"SELECT id FROM {table} VERSION AS OF {first} ORDER BY id") == [(number,) for number in range(10)]
        # Its id must not be the one that the branch took for its column.
        sql(f"ALTER TABLE {table} ADD COLUMN later STRING")

    # The branch deleted rows of files that have been compacted since.
    sql("MERGE BRANCH dev")
    for table in TABLES:
        assert sql(f"SELECT id, extra, later FROM {table} WHERE extra > 0 OR later > ''") == [(100, 7, None)]
        sql(f"CALL system.expire_snapshots('{table}', older_than => now(), retain_last => 1)")
    sql("CALL system.resume_gc()")
    sql("CALL system.gc('0s')")
    check(main=MERGED, dev=DEV, loaded=LOADED)
    files = {file.path for file in minio.files.get_file_info(FileSelector(WAREHOUSE, recursive=True))}
    assert {path.replace(".origins", ".parquet") for path in files if path.endswith(".origins")} <= files
    for table in TABLES:
        theirs = open_pyiceberg(sql.metadata_file(table), minio).scan(selected_fields=("id",)).to_arrow()
        assert sorted(theirs["id"].to_pylist()) == sorted(MERGED)

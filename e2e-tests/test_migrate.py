"""`tarn migrate`. The other catalog is a second lake, through its Nessie API or Iceberg REST."""

from contextlib import closing
from pathlib import Path

import pytest
from harness.lake import Lake
from harness.process import run


@pytest.fixture
def source(tmp_path):
    with closing(Lake()) as lake:
        (folder := tmp_path / "old").mkdir()
        lake.start_embedded(folder)
        sql = lake.connect()
        sql("CREATE NAMESPACE shop WITH PROPERTIES ('owner' = 'sales')")
        sql("CREATE NAMESPACE shop.`a b`")
        for table in ["`a b`.same", "ours", "theirs", "both", "gone"]:
            sql(f"CREATE TABLE shop.{table} AS SELECT * FROM (VALUES (1), (2)) v(n)")
        sql("CREATE VIEW shop.v AS SELECT count(*) AS n FROM shop.ours")
        yield lake


@pytest.fixture
def target(unstarted, tmp_path, source):
    unstarted.start_embedded(tmp_path, "--allow-location", source.warehouse)
    return unstarted


def migrate(source, target, api, *flags):
    done = run("tarn", "migrate", "--server", target.uri, "--from", f"{source.http}/{api}", *flags)
    return done.returncode, done.stdout.splitlines() or done.stderr


def contents(sql, ref):
    sql(f"USE REFERENCE {ref}")
    names = [f"`a b`.{name}" for _, name, _ in sql("SHOW TABLES IN shop.`a b`")]
    names += [name for _, name, _ in sql("SHOW TABLES IN shop")]
    return {name: sorted(n for (n,) in sql(f"SELECT n FROM shop.{name}")) for name in [*names, "v"]}


@pytest.mark.parametrize("api", ["api/v1", "api/v2"])
def test_each_ref_of_a_nessie_catalog_comes_over_and_merges_as_it_would_have(source, target, api):
    old, new = source.connect(), target.connect()
    old("CREATE TAG v1")
    old("CREATE BRANCH etl/dev")
    for table in ["ours", "both", "`theirs@etl/dev`", "`both@etl/dev`"]:
        old(f"UPDATE shop.{table} SET n = {len(table)} WHERE n = 1")
    old("DROP TABLE shop.`gone@etl/dev`")
    old("CREATE TABLE shop.`fresh@etl/dev` AS SELECT 9 AS n")

    refs = new("LIST REFERENCES")
    code, planned = migrate(source, target, api, "--dry-run")
    assert (code, new("LIST REFERENCES")) == (0, refs)
    code, lines = migrate(source, target, api)
    assert (code, lines[:-1]) == (0, planned[:-1])
    assert [row[:2] for row in new("LIST REFERENCES")] == [row[:2] for row in old("LIST REFERENCES")]
    for ref in ["v1", "`etl/dev`", "main"]:
        assert contents(new, ref) == contents(old, ref)
    assert not list(Path(target.warehouse).rglob("*.parquet"))
    assert dict(new("SHOW TBLPROPERTIES shop.ours"))["tarn.maintenance.enabled"] == "false"
    assert new("SELECT * FROM shop.ours.history") == old("SELECT * FROM shop.ours.history")

    refs = new("LIST REFERENCES")
    assert migrate(source, target, api) == (0, ["Registered 0, updated 0, left 18 as they were, failed 0"])
    assert new("LIST REFERENCES") == refs

    new("DELETE FROM shop.`a b`.`same@etl/dev` WHERE n = 1")
    new("INSERT INTO shop.`a b`.same VALUES (3)")
    with pytest.raises(Exception, match=r"nothing was merged\. shop\.both: [^;]*Undo"):
        new("MERGE BRANCH etl/dev")
    new("MERGE BRANCH etl/dev BEHAVIORS shop.both = FORCE")
    merged = {"`a b`.same": [2, 3], "both": [2, 14], "fresh": [9], "ours": [2, 4], "theirs": [2, 16], "v": [2]}
    assert contents(new, "main") == merged


def test_a_second_run_takes_what_the_source_changed_and_keeps_what_tarn_did(source, target):
    old, new = source.connect(), target.connect()
    new("CREATE BRANCH trial")
    assert migrate(source, target, "iceberg", "--ref", "trial")[0] == 0
    assert contents(new, "trial") == contents(old, "main")
    for sql, table, n in [(old, "theirs", 3), (old, "both", 3), (new, "ours", 4), (new, "both", 4)]:
        sql(f"INSERT INTO shop.{table} VALUES ({n})")

    code, lines = migrate(source, target, "iceberg", "--ref", "trial")
    assert (code, [line.split(": ")[1:3] for line in lines[:-1]]) == (
        1,
        [["shop.both", "failed"], ["shop.ours", "kept, as it has changed only in Tarn"], ["shop.theirs", "updated"]],
    )
    found = contents(new, "trial")
    assert (found["theirs"], found["ours"], found["both"]) == ([1, 2, 3], [1, 2, 4], [1, 2, 4])


def test_a_branch_that_comes_over_later_does_not_undo_what_was_done_in_tarn(source, target):
    old, new = source.connect(), target.connect()
    new("CREATE NAMESPACE shop")
    new("CREATE TABLE shop.theirs AS SELECT 7 AS n")
    assert migrate(source, target, "api/v2")[0] == 1
    new("INSERT INTO shop.ours VALUES (3)")
    new("DROP TABLE shop.gone")
    new("ALTER TABLE shop.both RENAME TO shop.renamed")
    new("ALTER VIEW shop.v SET TBLPROPERTIES ('by' = 'tarn')")
    old("CREATE BRANCH late")
    old("CREATE TABLE shop.`fresh@late` AS SELECT 9 AS n")
    old("CREATE OR REPLACE VIEW shop.v AS SELECT 0 AS n")
    before = contents(new, "main")

    failed = [line.split(": ")[1] for line in migrate(source, target, "api/v2")[1] if ": failed: " in line]
    assert failed == ["shop.theirs", "shop.v"]
    assert contents(new, "late") == contents(old, "late") | {"renamed": [1, 2]}
    new("MERGE BRANCH late INTO main")
    assert contents(new, "main") == before | {"fresh": [9]}


def test_what_cannot_come_over_is_named_and_the_rest_does(source, tmp_path):
    [file] = Path(source.warehouse).glob("shop/gone-*/metadata/snap-*.avro")
    file.unlink()
    local = ["migrate", "--data-dir", tmp_path / "new", "--from", f"{source.http}/api/v2"]
    assert run("tarn", *local).stdout.count("is not under any --allow-location") == 6
    for flags in [["--dry-run"], []]:
        done = run("tarn", *local, "--allow-location", source.warehouse, *flags)
        [failed] = [line for line in done.stdout.splitlines() if ": failed: " in line]
        assert (done.returncode, "shop.gone" in failed, file.name in failed) == (1, True, True)
        assert "Registered 5," in done.stdout
    [file] = Path(source.warehouse).glob("shop/both-*/metadata/*.json")
    file.unlink()
    source.services[0].stop()
    source.services[0].start()
    done = run("tarn", *local[:-1], f"{source.http}/iceberg", "--allow-location", source.warehouse)
    assert "shop.both: failed: cannot read http" in done.stdout
    assert "left 4 as they were, failed 2" in done.stdout
    wrong = run("tarn", *local[:-1], f"{source.http}/nothing")
    assert (wrong.returncode, "is this the address of a catalog?" in wrong.stderr) == (1, True)

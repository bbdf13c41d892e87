"""The Nessie API, with the `nessie` command and call by call."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from harness.catalogs import Api, example
from harness.process import ENVIRONMENT

NAMESPACE = {"type": "NAMESPACE", "elements": ["x"]}


def key(name):
    return {"elements": name.split(".")}


def put(name, content):
    return {"type": "PUT", "key": key(name), "content": content}


def delete(name):
    return {"type": "DELETE", "key": key(name)}


def operations(*all):
    return {
        "commitMeta": {"message": "By a script", "authors": ["etl"], "allProperties": {"job": ["7"]}},
        "operations": all,
    }


def conflicts(answer):
    return [(own["conflictType"], ".".join(own["key"]["elements"])) for own in answer["errorDetails"]["conflicts"]]


@pytest.fixture
def sql(any_lake):
    connection = any_lake.connect()
    connection("CREATE NAMESPACE shop")
    connection("CREATE TABLE shop.t AS SELECT 1 AS n")
    return connection


@pytest.fixture
def api(any_lake, sql):
    return Api(f"{any_lake.http}/api/v2")


@pytest.mark.through_proxy
def test_the_nessie_command_branches_logs_diffs_and_merges(any_lake, minio, sql, tmp_path):
    environment = ENVIRONMENT | {"PATH": f"{Path(sys.executable).parent}:{ENVIRONMENT['PATH']}", "HOME": str(tmp_path)}

    def shell(script):
        done = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def nessie(arguments):
        return shell(f"nessie --endpoint {any_lake.http}/api/v1 {arguments}")

    log = shell(example("The `nessie` command", any_lake, minio))
    assert sql.head("main") in log
    assert "Create table shop.t" in log
    sql("INSERT INTO shop.`t@etl` VALUES (2)")
    sql("CREATE VIEW shop.`v@etl` AS SELECT 1 AS n")
    sql("INSERT INTO shop.t VALUES (3)")
    nessie("tag v1 main")
    assert [own["name"] for own in json.loads(nessie("--json branch -l -x"))] == ["etl", "main"]
    assert len(json.loads(nessie("--json log -x --since 2020-01-01T00:00:00+00:00 --author anonymous etl"))) == 4
    assert "shop.v" in nessie("diff main etl")
    assert "shop.t" in nessie("content list --ref etl")
    assert sql.metadata_file("shop.t") in nessie("content view shop.t")

    nessie(f"merge etl -b main -c {sql.head('main')}")
    assert sql("SELECT n FROM shop.t ORDER BY n") == [(1,), (2,), (3,)]
    nessie("branch -f etl v1")
    assert sql.head("etl") == sql.head("v1")
    nessie("branch -d etl")
    assert [name for _, name, _ in sql("LIST REFERENCES")] == ["main", "v1"]


def test_refs_are_made_moved_and_deleted_only_as_expected(api, sql):
    first, old = api("GET config")["noAncestorHash"], sql.head("main")
    made = api("POST trees?name=etl/dev&type=branch", {"type": "BRANCH", "name": "main", "hash": old})
    assert made == {"reference": {"type": "BRANCH", "name": "etl/dev", "hash": old}} == api("GET trees/etl/dev@")
    assert api("POST trees?name=etl/dev&type=tag", {"name": "main"}, 409)["errorCode"] == "REFERENCE_ALREADY_EXISTS"
    api("POST trees?name=empty&type=TAG", {"type": "DETACHED", "hash": first})
    sql("INSERT INTO shop.`t@etl/dev` VALUES (2)")
    new = sql.head("`etl/dev`")
    metadata = api("GET trees/etl%2Fdev?fetch=ALL")["reference"]["metadata"]
    assert (metadata["numCommitsAhead"], metadata["numCommitsBehind"], metadata["commonAncestorHash"]) == (1, 0, old)
    for address, found in {
        "-": old,
        "etl%2Fdev~1": old,
        f"@{new}%5E1~2": first,
        "main*2999-01-01T00:00:00Z": old,
    }.items():
        assert api(f"GET trees/{address}")["reference"]["hash"] == found

    page = api("GET trees?max-records=2")
    rest = api(f"GET trees?page-token={page['token']}")
    assert [own["name"] for own in page["references"] + rest["references"]] == ["empty", "etl/dev", "main"]
    assert [own["name"] for own in api("GET trees?filter=refType == 'TAG'")["references"]] == ["empty"]

    for method in ["PUT", "DELETE"]:
        assert api(f"{method} trees/etl%2Fdev@{old}", {"name": "main"}, 409)["errorCode"] == "REFERENCE_CONFLICT"
    api(f"PUT trees/etl%2Fdev@{new}", {"name": "empty"})
    api(f"DELETE trees/etl%2Fdev@{first}?type=BRANCH")
    assert api("GET trees/etl%2Fdev", status=404)["errorCode"] == "REFERENCE_NOT_FOUND"


def test_history_entries_contents_and_diffs_take_filters_and_pages(api, sql):
    old = sql.head("main")
    sql("CREATE TABLE shop.`a.b` (n INT)")
    sql("INSERT INTO shop.t VALUES (2)")
    hashes, token = [], ""
    while token is not None:
        page = api(f"GET trees/main/history?max-records=2&page-token={token}")
        hashes, token = hashes + [entry["commitMeta"]["hash"] for entry in page["logEntries"]], page.get("token")
    assert hashes == sql.arrow("SHOW LOG")["hash"].to_pylist()
    assert api("GET trees/main/log") == api("GET trees/main/history")
    assert len(api(f"GET trees/main/history?limit-hash={old}")["logEntries"]) == 3
    touches = "operations.exists(op, op.key == 'shop.t') %26%26 commit.commitTime > timestamp('2020-01-01T00:00:00Z')"
    entries = api(f"GET trees/main/history?fetch=ALL&filter={touches}")["logEntries"]
    assert [entry["commitMeta"]["hash"] for entry in entries] == [hashes[0], old]

    def names(query):
        return [entry["name"]["elements"][-1] for entry in api(f"GET trees/main/entries?{query}")["entries"]]

    assert names("") == ["default", "shop", "a.b", "t"]
    assert names("prefix-key=shop&min-key=shop.b") == names("key=shop.t") == ["t"]
    assert names("filter=entry.contentType == 'ICEBERG_TABLE'") == ["a.b", "t"]
    assert names(f"page-token={api('GET trees/main/entries?max-records=3')['token']}") == ["t"]
    assert api("GET trees/main/contents/shop.a%1Db") == api("GET trees/main/contents/.shop.a*.b")
    assert api("GET trees/main/contents/shop.none", status=404)["errorCode"] == "CONTENT_NOT_FOUND"

    [found] = api("GET trees/main/contents?key=shop.t&key=none")["contents"]
    assert found["content"]["metadataLocation"] == sql.metadata_file("shop.t")
    assert found["content"]["snapshotId"] == sql.value("SELECT snapshot_id FROM shop.t.refs")
    added, changed = api(f"GET trees/main@{old}/diff/main")["diffs"]
    assert (added["from"], changed["to"], changed["from"]["id"]) == (None, found["content"], found["content"]["id"])


def test_a_commit_conflicts_only_on_keys_that_have_changed(api, sql):
    stale, table = sql.head("main"), api("GET trees/main/contents/shop.t")["content"]
    commit = f"POST trees/main@{stale}/history/commit"
    sql("INSERT INTO shop.t VALUES (2)")
    for operation, conflict in [
        (put("shop.t", table), ("VALUE_DIFFERS", "shop.t")),
        (delete("shop.t"), ("VALUE_DIFFERS", "shop.t")),
        ({"type": "UNCHANGED", "key": key("shop.t")}, ("VALUE_DIFFERS", "shop.t")),
        (put("shop", NAMESPACE), ("KEY_EXISTS", "shop")),
        (put("no.x", NAMESPACE), ("NAMESPACE_ABSENT", "no")),
        (delete("shop"), ("NAMESPACE_NOT_EMPTY", "shop")),
        (delete("none"), ("KEY_DOES_NOT_EXIST", "none")),
    ]:
        assert conflicts(api(commit, operations(put("fine", NAMESPACE), operation), 409)) == [conflict]

    answer = api(commit, operations(put("a.b", NAMESPACE), put("a", NAMESPACE)))
    assert (answer["targetBranch"]["hash"], len(answer["addedContents"])) == (sql.head("main"), 2)
    meta = api("GET trees/main/history")["logEntries"][0]["commitMeta"]
    assert (meta["authors"], meta["message"], meta["allProperties"]) == (["etl"], "By a script", {"job": ["7"]})
    table = api("GET trees/main/contents/shop.t")["content"]
    api(
        f"POST trees/main@{sql.head('main')}/history/commit",
        operations(delete("shop"), delete("shop.t"), put("a.b.u", table)),
    )
    assert sql("SELECT sum(n) FROM a.b.u") == [(3,)]
    assert sql("SHOW NAMESPACES") == [("a",), ("default",)]


def test_merges_and_transplants_go_by_rows_and_report_conflicts(api, sql):
    for branch in ["dev", "picked"]:
        sql(f"CREATE BRANCH {branch}")
    hashes = []
    for n in [2, 3, 4]:
        sql(f"INSERT INTO shop.`t@dev` VALUES ({n})")
        hashes.append(sql.head("dev"))
    for dry, rows in [(True, [(1,)]), (False, [(1,), (2,), (4,)])]:
        body = {"fromRefName": "dev", "hashesToTransplant": hashes[::2], "dryRun": dry}
        answer = api(f"POST trees/picked@{sql.head('picked')}/history/transplant", body)
        assert (answer["wasApplied"], answer["details"][0]["key"]) == (not dry, key("shop.t"))
        assert sql("SELECT n FROM shop.`t@picked` ORDER BY n") == rows

    merge, body = f"POST trees/main@{sql.head('main')}/history/merge", {"fromRefName": "dev", "fromHash": hashes[-1]}
    sql("UPDATE shop.t SET n = 10")
    for extra, applied in [({"dryRun": True}, False), ({}, True), ({}, False)]:
        answer = api(merge, body | extra)
        assert (answer["wasSuccessful"], answer["wasApplied"]) == (True, applied)
        assert answer["resultantTargetHash"] == sql.head("main")
    assert sql("SELECT sum(n) FROM shop.t") == [(19,)]

    sql("UPDATE shop.`t@dev` SET n = 20 WHERE n = 1")
    body = {"fromRefName": "dev", "fromHash": sql.head("dev")}
    assert conflicts(api(merge, body, 409)) == [("KEY_CONFLICT", "shop.t")]
    assert not api(merge, body | {"returnConflictAsResult": True})["wasSuccessful"]
    api(merge, body | {"keyMergeModes": [{"key": key("shop.t"), "mergeBehavior": "FORCE"}]})
    assert sql("SELECT sum(n) FROM shop.t") == [(29,)]


def test_version_1_has_calls_for_namespaces(any_lake, sql):
    api, path = Api(f"{any_lake.http}/api/v1/namespaces"), "namespace/main/shop.x"
    made = api(f"PUT {path}", NAMESPACE | {"properties": {"a": "1"}})
    assert api(f"PUT {path}", NAMESPACE, 409)["errorCode"] == "NAMESPACE_ALREADY_EXISTS"
    api(f"POST {path}", {"propertyUpdates": {"b": "2"}, "propertyRemovals": ["a"]}, 204)
    assert api("GET main?name=shop.x")["namespaces"] == [api(f"GET {path}")] == [made | {"properties": {"b": "2"}}]
    assert api("DELETE namespace/main/shop", status=409)["errorCode"] == "NAMESPACE_NOT_EMPTY"
    api(f"DELETE {path}", status=204)
    assert api(f"GET {path}", status=404)["errorCode"] == "NAMESPACE_NOT_FOUND"


def test_bad_input_gets_a_4xx_that_names_the_cause_and_changes_nothing(api, sql):
    sql("CREATE TABLE shop.other (n INT)")
    sql("CREATE TAG v1")
    before, refs, table = sql.head("main"), sql("LIST REFERENCES"), api("GET trees/main/contents/shop.t")["content"]
    commit = f"POST trees/main@{before}/history/commit"

    def with_file(location):
        return operations(put("shop.t", table | {"metadataLocation": location}))

    for call, body, status, cause in [
        (commit, b"{", 400, "EOF"),
        (commit, operations(), 400, "at least one change"),
        (commit, operations(put("shop.d", {"type": "DELTA_LAKE_TABLE"})), 400, "DELTA_LAKE_TABLE"),
        (commit, operations(put("shop..x", NAMESPACE)), 400, "not a valid name"),
        (commit, operations(put("x", NAMESPACE), put("X", NAMESPACE)), 400, "several operations"),
        (commit, operations(put("shop.twin", table | {"id": None})), 400, "another table"),
        (commit, with_file("/srv/elsewhere.json"), 403, "--allow-location"),
        (commit, with_file(table["metadataLocation"] + "x"), 400, "does not exist"),
        (commit, with_file(sql.value("SELECT file_path FROM shop.t.files")), 400, "damaged"),
        (commit, with_file(sql.metadata_file("shop.other")), 400, "another UUID"),
        (f"POST trees/v1@{before}/history/commit", operations(delete("shop.t")), 400, "read-only"),
        ("POST trees/main/history/commit", operations(delete("shop.t")), 400, "expected at"),
        (f"POST trees/main@{'0' * 64}/history/commit", operations(delete("shop.t")), 404, "does not exist"),
        ("POST trees?name=a b&type=BRANCH", {"name": "main"}, 400, "not a valid name"),
        ("POST trees?name=x&type=TWIG", {"name": "main"}, 400, "BRANCH or TAG"),
        (f"DELETE trees/main@{before}", None, 400, "cannot be dropped"),
        ("GET trees/main@zzzzzzzz", None, 400, "not a commit hash"),
        ("GET trees/main~x", None, 400, "not a step back"),
        ("GET trees/main~99", None, 404, "no commit"),
        ("GET trees/main/entries?filter=entry.", None, 400, "filter is not valid"),
        (f"GET trees/main/entries?filter={'(' * 2000}", None, 400, "filter is not valid"),
        ("GET trees/main/entries?filter=entry.name", None, 400, "neither true nor false"),
        ("GET trees/main/history?max-records=-1", None, 400, "whole number"),
        ("GET trees/main/contents/.a*", None, 400, "escapes nothing"),
    ]:
        assert cause in api(call, body, status)["message"]
    assert sql("LIST REFERENCES") == refs

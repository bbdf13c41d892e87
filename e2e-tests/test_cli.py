"""`tarn` in scripts and pipes."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow.parquet as pq
import pytest
from harness.lake import Service
from harness.manual import code_blocks
from harness.process import ENVIRONMENT, PROGRAMS, free_address, run


class Folder:
    """Runs commands in a folder, with no flags for the lake."""

    def __init__(self, path):
        path.mkdir(parents=True, exist_ok=True)
        self.path = path

    def run(self, line):
        command, environment = ["bash", "-o", "pipefail", "-c", line], ENVIRONMENT.copy()
        environment["PATH"] = f"{PROGRAMS}:{environment['PATH']}"
        return subprocess.run(command, cwd=self.path, env=environment, capture_output=True, text=True, timeout=120)

    def __call__(self, line):
        done = self.run(line)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def refusal(self, line):
        done = self.run(line)
        assert done.returncode == 1, done.stderr
        return done.stderr

    def sql(self, script):
        return self(f"tarn sql --format csv <<'END'\n{script}\nEND").splitlines()


@pytest.fixture
def here(tmp_path):
    return Folder(tmp_path / "project")


@pytest.fixture
def diverged(here):
    here.sql("""
        CREATE TABLE sales (id INT, item STRING); INSERT INTO sales VALUES (1, 'tea'), (2, 'rye');
        CREATE TABLE old AS SELECT 1 AS n; CREATE BRANCH dev; USE BRANCH dev;
        UPDATE sales SET item = 'mate' WHERE id = 1; ALTER TABLE sales ADD COLUMN note STRING;
        ALTER TABLE old RENAME TO `it's new`;
        USE BRANCH main; INSERT INTO sales VALUES (3, 'oat')""")
    return here


def sql(*arguments, stdin=""):
    result = run("tarn", "sql", *arguments, stdin=stdin)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_a_script_runs_on_a_data_dir_and_stops_at_the_first_error(tmp_path):
    data_dir, script = tmp_path / "my lake 100%", tmp_path / "script.sql"
    script.write_text("""\ufeff-- a comment; with a semicolon
        CREATE TABLE t (word STRING); CREATE BRANCH dev; USE BRANCH dev;
        INSERT INTO t VALUES ('雪;''');
        INSERT INTO nowhere VALUES (1);
        INSERT INTO t VALUES ('never')""")
    result = run("tarn", "sql", "--data-dir", data_dir, "-f", script)
    assert result.returncode == 1
    assert result.stderr == (
        "error: there is no table default.nowhere on dev\n"
        f" --> {script}:4:21\n"
        "4 |         INSERT INTO nowhere VALUES (1);\n"
        "  |                     ^^^^^^^\n"
    )
    assert sql("--data-dir", data_dir, "--ref", "dev", "--format", "csv", stdin="SELECT * FROM t") == "word\n雪;'\n"
    assert sql("--data-dir", data_dir, "--format", "csv", "-e", "SELECT * FROM t") == "word\n"


def test_each_format_keeps_every_value(any_lake):
    query = """SELECT 'a,"b' AS text, NULL AS nothing, CAST('NaN' AS DOUBLE) AS nan, 1.50 AS price,
                      map(1, array(2)) AS m, TIMESTAMP '2026-03-01 12:00:00' AS at"""

    def printed(form):
        return sql("--server", any_lake.uri, "--format", form, "-e", query)

    at = "2026-03-01T12:00:00Z"
    expected = {"text": 'a,"b', "nothing": None, "nan": "NaN", "price": 1.5, "m": {"1": [2]}, "at": at}
    assert json.loads(printed("json")) == expected
    assert printed("csv") == f'text,nothing,nan,price,m,at\n"a,""b",,NaN,1.50,"{{""1"":[2]}}",{at}\n'
    assert f'| a,"b | NULL    | NaN | 1.50  | {{1: [2]}} | {at} |' in printed("table")


def test_a_server_that_is_not_there_is_named():
    uri = f"grpc://{free_address()}"
    result = run("tarn", "sql", "--server", uri, "-e", "SELECT 1")
    assert (result.returncode, f"cannot connect to {uri}: Connection refused" in result.stderr) == (1, True)


def test_the_demo_shows_real_results_and_leaves_nothing_behind(tmp_path):
    result = run("tarn", "demo", TMPDIR=str(tmp_path))
    assert result.returncode == 0, result.stderr
    assert "shop.known_customers: the check has found rows: (id = 4, customer = 7)" in result.stdout
    assert "| source | 2  | 2        | teapot | 19.00 | open    |" in result.stdout
    assert "| 2  | teapot | 19.00 | shipped | Publish the web orders" in result.stdout
    assert "| 4  | tray   | 12.00 | open    | Load the web orders" in result.stdout
    assert "| 2  | teapot | 21.00 | shipped |" in result.stdout
    assert str(tmp_path) in result.stdout
    assert not list(tmp_path.iterdir())


def test_the_sql_in_the_readme_runs(tmp_path):
    [script] = code_blocks("README.md", language="sql")
    assert sql("--data-dir", tmp_path, "--format", "csv", stdin=script).endswith("now,before\n2,1\n")


def test_a_failure_without_a_spot_names_the_line_on_which_its_statement_starts(here):
    (here.path / "inner.sql").write_text("SELECT 1 AS n;\r\n\r\n-- why\r\nSELECT 1 /\r\n0;\r\nCREATE TAG never")
    done = here.run("printf '.mode csv\\n.read inner.sql' | tarn sql")
    assert (done.returncode, done.stdout) == (1, "n\n1\n")
    assert " --> inner.sql:4:1\n4 | SELECT 1 /\n" in done.stderr
    (here.path / "loop.sql").write_text(".read loop.sql")
    assert "more than 16 deep" in here.refusal("tarn sql -f loop.sql")
    assert here.sql("SELECT 'a\n.quit\n' AS s,\n.5 AS n") == ["s,n", '"a', ".quit", '",0.5']


def test_output_goes_to_a_file_whole_or_not_at_all(here):
    query = "SET TIME ZONE 'UTC'; SELECT id AS n, 1.50 AS price FROM range(20000) ORDER BY n"
    for name in ["a.csv", "a.jsonl", "a.parquet"]:
        assert here(f'tarn sql -o {name} -e "{query}"') == ""
    here(f'tarn sql --format parquet -e "{query}" > b.parquet')
    rows = [{"n": n, "price": Decimal("1.50")} for n in range(20000)]
    assert [pq.read_table(here.path / name).to_pylist() for name in ["a.parquet", "b.parquet"]] == [rows, rows]
    assert [json.loads(line) for line in (here.path / "a.jsonl").read_text().splitlines()] == rows

    assert "zero" in here.refusal("tarn sql -o a.csv -e 'SELECT 1 / (90000 - id) FROM range(100000)'")
    assert "take one query, and there are 2" in here.refusal("tarn sql -o a.csv -e 'SELECT 1; SELECT 2'")
    assert "give --format" in here.refusal("tarn sql -o a.xlsx -e 'SELECT 1'")
    assert "cannot write no/a.csv" in here.refusal("tarn sql -o no/a.csv -e 'SELECT 1'")
    assert "No space left" in here.refusal("tarn sql --format csv -e 'SELECT 1' > /dev/full")
    assert (here.path / "a.csv").read_text() == "n,price\n" + "".join(f"{n},1.50\n" for n in range(20000))
    assert sorted(path.name for path in here.path.iterdir()) == ["a.csv", "a.jsonl", "a.parquet", "b.parquet"]


def test_a_pipe_gets_everything_and_may_close_early(here):
    assert here("tarn sql -e \"SELECT repeat('x', 300) AS s FROM range(100)\"").count("x") == 30000
    for form, start in [("csv", "id\n0\n"), ("json", '{"id"'), ("table", "+----")]:
        assert here(f"tarn sql --format {form} -e 'FROM range(1000000000000)' | head -c 5") == start
    refused = here.refusal("tarn sql --format csv -e 'FROM range(1000000000000); CREATE TAG t' | head -1")
    assert "the output was closed, so this did not run" in refused


def test_commands_that_only_read_create_no_lake(here):
    for command in ["status", "log", "branch", "tag", "diff a b", "merge a", "fsck", "backup b", "sql -e 'FROM t'"]:
        assert "there is no lake in tarn-data" in here.refusal(f"tarn {command}")
    assert "there is no lake in typo" in here.refusal("tarn sql --data-dir typo -e 'FROM t'")
    assert here.sql("SELECT 1 AS n") == ["n", "1"]
    assert not list(here.path.iterdir())


def test_commands_find_the_lake_above_and_go_through_its_own_server_only(tmp_path, request):
    # Its path is too long for a socket's address.
    project, other = Folder(tmp_path / ("long " * 30)), Folder(tmp_path / "other")
    below = Folder(project.path / "a" / "b")
    project.sql("CREATE TABLE t AS SELECT 'first' AS lake")
    assert "no server has the lake" in below.refusal("tarn health")
    server = Service(tmp_path, "tarn", "serve", "--data-dir", project.path / "tarn-data")
    request.addfinalizer(server.kill)
    assert below.sql("FROM t") == ["lake", "first"]
    assert f"Lake: {project.path}/tarn-data, open in tarn serve" in below("tarn status")
    assert "No damage found" in below("tarn health && tarn backup saved && tarn fsck")
    assert "its settings apply" in below.run("tarn sql --gc-grace 30d -e 'SELECT 1'").stderr

    # What a killed server leaves behind does not lead to the next one on its port.
    server.kill()
    other.sql("CREATE TABLE t AS SELECT 'second' AS lake")
    server.command[3] = str(other.path / "tarn-data")
    server.start()
    assert (project.path / "tarn-data/tarn.sock").exists()
    assert (below.sql("FROM t"), other.sql("FROM t")) == (["lake", "first"], ["lake", "second"])
    assert [path.name for path in below.path.iterdir()] == ["saved"]


def test_commands_run_at_once_and_in_one_pipeline(here):
    with ThreadPoolExecutor(4) as pool:
        script = "CREATE TABLE IF NOT EXISTS t (n INT); INSERT INTO t VALUES ({})"
        list(pool.map(lambda n: here.sql(script.format(n)), range(12)))
    assert here.sql("FROM t ORDER BY ALL") == ["n", *map(str, range(12))]
    # The first has the lake open, and the last needs it before it reads on.
    big = "tarn sql --format csv -e 'SELECT id FROM t, range(20000)'"
    assert here(f"{big} | (read; tarn branch; wc -l)").split() == ["main", "240000"]


def test_branches_and_tags_are_made_moved_and_deleted_as_in_git(diverged):
    def head(name):
        return diverged.sql(f"SHOW REFERENCE '{name}'")[1].split(",")[2][:8]

    main, dev = head("main"), head("dev")
    assert diverged("tarn branch fix/1 dev") == f"Created branch fix/1 at {dev}\n"
    assert diverged("tarn tag v1") == f"Created tag v1 at {main}\n"
    assert "exists" in diverged.refusal("tarn tag v1 dev")
    assert diverged(f"tarn tag -f v1 {dev}") == f"Moved tag v1 to {dev} (was {main})\n"
    assert (diverged("tarn branch"), diverged("tarn tag")) == ("dev\nfix/1\nmain\n", "v1\n")
    assert "  dev    3 commits ahead, 1 behind\n" in diverged("tarn status")
    assert "dev has 3 commits that main lacks" in diverged.refusal("tarn branch -d dev")
    assert "v1 is a tag, not a branch" in diverged.refusal("tarn branch -D v1")
    assert diverged.refusal("tarn branch -d deb") == "error: there is no branch or tag deb; did you mean dev?\n"
    diverged("tarn branch -d fix/1 --ref dev && tarn tag -d v1 && tarn branch -D dev")
    assert diverged("tarn branch && tarn tag") == "main\n"
    diverged(f"tarn branch back {dev} && tarn branch now 'main#2999-01-01'")
    assert (head("back"), head("now")) == (dev, main)


def test_a_diff_shows_tables_columns_and_rows(diverged):
    assert diverged("tarn diff dev").splitlines()[1:] == [
        "",
        "table default.`it's new`: renamed from default.old",
        "  0 rows added, 0 deleted",
        "",
        "table default.sales: changed",
        "  + column note STRING",
        "  1 row added, 1 deleted",
        "+---+----+------+------+",
        "| ± | id | item | note |",
        "+---+----+------+------+",
        "| - | 1  | tea  | NULL |",
        "| + | 1  | mate | NULL |",
        "+---+----+------+------+",
    ]
    assert diverged("tarn diff dev..main --stat -t sales").splitlines()[2:] == [
        "table default.sales: changed",
        "  - column note STRING",
        "  2 rows added, 1 deleted",
    ]
    assert "and 2 other rows" in diverged("tarn diff main dev -n 1")
    assert "neither side has a table default.sale" in diverged.refusal("tarn diff dev -t sale")
    diverged.sql("CREATE TAG before; DROP TABLE old; CREATE TABLE old (m MAP<INT, INT>)")
    replaced = diverged("tarn diff before main")
    assert "table default.old: dropped\n  - column n INT\n  0 rows added, 1 deleted" in replaced
    assert "table default.old: created\n  + column m MAP<INT, INT>" in replaced


def test_a_merge_warns_of_a_view_that_it_breaks(diverged):
    diverged.sql("CREATE TABLE wide (a INT, b INT); CREATE BRANCH narrow; CREATE VIEW v AS SELECT b FROM wide")
    diverged.sql("ALTER TABLE `wide@narrow` DROP COLUMN b")
    for command in ["tarn merge narrow --dry-run", "tarn merge narrow"]:
        assert "Warning: This leaves a view unable to run: in the view default.v: " in diverged(command)


def test_a_merge_is_previewed_made_and_drawn(diverged):
    before = diverged("tarn log")
    assert re.search(r"combine default.sales +\+1 -1 rows", diverged("tarn merge dev --dry-run"))
    assert "default.sales=force  takes it from dev, and discards all that main did" in diverged.refusal(
        "tarn merge dev --behavior strict"
    )
    assert "tarn diff main...dev, and tarn diff dev...main" in diverged.refusal("tarn merge dev --behavior strict")
    assert "neither side has" in diverged.refusal("tarn merge dev --behavior sale=drop")
    assert diverged("tarn log") == before
    assert "Merged dev into main" in diverged("tarn merge dev")
    assert diverged.sql("SELECT item FROM sales ORDER BY id") == ["item", "mate", "rye", "oat"]
    assert diverged("tarn merge dev") == "Nothing to merge: main already has all of dev\n"
    drawn = [
        re.sub(r"[0-9a-f]{8} \S+Z (\(.*?\) )?(\w+).*", r"\1\2", line) for line in diverged("tarn log -n 6").splitlines()
    ]
    assert drawn == [
        "* (main) Merge",
        "├─╮",
        "* │ Insert",
        "│ * (dev) Rename",
        "│ * Alter",
        "│ * Update",
        "├─╯",
        "* Create",
    ]

    diverged.sql("UPDATE sales SET item = 'a' WHERE id = 2; UPDATE `sales@dev` SET item = 'b' WHERE id = 2")
    assert "main conflicts with dev, so nothing was merged\n  default.sales: " in diverged.refusal(
        "tarn merge main --into dev"
    )
    diverged("tarn merge main --ref dev --behavior sales=force")
    assert diverged.sql("SELECT item FROM `sales@dev` ORDER BY id") == ["item", "mate", "a", "oat"]


def test_the_commands_of_git_work_on_a_server_and_its_errors_help_any_client(any_lake, here):
    connection = any_lake.connect()
    connection("CREATE TABLE sales AS SELECT 1 AS total")
    connection("CREATE BRANCH dev")
    connection("INSERT INTO `sales@dev` VALUES (2)")
    printed = here(f"export TARN_SERVER={any_lake.uri}; tarn status && tarn diff dev && tarn merge dev && tarn log")
    assert all(part in printed for part in ["1 commit ahead", "| + | 2 ", "Merged dev into main", "├─╮"])
    with pytest.raises(Exception, match=r"no column totl at Line: 1, Column: 8; did you mean total\?"):
        connection("SELECT totl FROM sales")


def test_help_leaves_out_the_flags_of_servers_and_completions_work_in_bash(here):
    assert ["--gc-grace" in here(f"tarn {name} --help") for name in ["serve", "sql", "merge"]] == [True, False, False]
    assert "--log-level" in here("tarn serve --help")
    ask = "COMP_WORDS=(tarn merge --dr); COMP_CWORD=2; _tarn tarn --dr merge; echo ${COMPREPLY[@]}"
    assert here(f"source <(tarn completions bash); {ask}") == "--dry-run\n"


@pytest.fixture
def clashing(here):
    here.sql("""
        CREATE TABLE sales (id INT PRIMARY KEY, item STRING, n INT);
        INSERT INTO sales VALUES (1, 'tea', 1), (2, 'rye', 1);
        CREATE BRANCH dev; UPDATE `sales@dev` SET n = 5; UPDATE sales SET item = 'mate' WHERE id = 1""")
    return here


@pytest.mark.parametrize("rule", ["combine", "sales=combine"])
def test_a_refused_combine_shows_only_the_rows_that_it_cannot_settle(clashing, rule):
    clashing.sql("UPDATE sales SET n = 9 WHERE id = 2")
    refused = clashing.run(f"tarn merge dev --on-conflict {rule}")
    shown = refused.stdout + refused.stderr
    assert (refused.returncode, "rye" in shown, "mate" in shown) == (1, True, False), shown
    assert "--on-conflict combine-else-source" in refused.stderr
    clashing("tarn merge dev --on-conflict combine-else-source")
    assert clashing.sql("FROM sales ORDER BY id") == ["id,item,n", "1,mate,5", "2,rye,5"]


def test_a_merge_prints_its_conflicting_rows_and_settles_them(clashing):
    refused = clashing.run("tarn merge dev")
    assert (refused.returncode, "--on-conflict combine" in refused.stderr) == (1, True)
    assert "| source | 1  | tea  | 5 |\n| 1         | target | 1  | mate | 1 |" in refused.stdout
    assert "give source, target, combine," in clashing.run("tarn merge dev --on-conflict ours").stderr
    clashing("""tarn merge dev --on-conflict target --on-conflict sales=combine -m "It's \\n done" """)
    assert clashing.sql("FROM sales ORDER BY id") == ["id,item,n", "1,mate,5", "2,rye,5"]
    assert "\n    It's \\n done" in clashing("tarn show")


def test_a_merge_names_a_failed_check_and_a_diff_shows_its_query(clashing):
    clashing.sql("USE BRANCH dev; CREATE CHECK few AS SELECT id FROM sales WHERE n > 4")
    changes = clashing("tarn diff dev")
    assert "check default.few: created\n  + SELECT id FROM sales WHERE n > 4\n" in changes
    assert "namespace" not in changes
    assert "--skip-check default.few" in clashing.refusal("tarn merge dev --on-conflict source")
    assert re.search(
        r"skipped default.few +\(check\)", clashing("tarn merge dev --on-conflict source --skip-check few")
    )


def test_a_commit_is_shown_blamed_and_reverted(clashing):
    clashing.sql("SET commit_message = 'More'; UPDATE sales SET n = 9 WHERE id = 1")
    shown = clashing("tarn show main~1")
    assert "Statement: UPDATE sales SET item = ? WHERE id = ?" in shown
    assert "| - | 1  | tea  | 1 |\n| + | 1  | mate | 1 |" in shown
    [blamed] = map(json.loads, clashing("tarn blame sales --where 'id = 1' --format json").splitlines())
    assert (blamed["_message"], f"commit {blamed['_commit']}" in clashing("tarn show --stat")) == ("More", True)
    assert blamed["_commit"][:8] + " | anonymous" in clashing("tarn blame sales")

    assert "has since changed what" in clashing.refusal("tarn revert main~1")
    assert "Reverted" in clashing(f"tarn revert {blamed['_commit'][:8]}~1 --on-conflict combine")
    assert clashing.sql("FROM sales ORDER BY id") == ["id,item,n", "1,tea,9", "2,rye,1"]


def test_a_branch_shows_its_owner_age_and_expiry(clashing):
    clashing("tarn branch brief main~1 --retain 3d")
    assert re.search(
        r"brief +\w{8} +anonymous, \d+ seconds? old, expires in 3 days +Insert", clashing("tarn branch -v")
    )


AWKWARD = r"SELECT * FROM VALUES (1, 'a\tb|*c*'), (20, 'two\nlines, \"quoted\"'), (3, NULL) AS t(n, `the text`)"


def test_results_come_as_lines_as_markdown_and_as_tsv_that_loads_again(here):
    (here.path / "q.sql").write_text(AWKWARD)
    assert here("tarn sql --format line -f q.sql").split("\n\n") == [
        "       n = 1\nthe text = a\tb|*c*",
        '       n = 20\nthe text = two\n           lines, "quoted"',
        "       n = 3\nthe text = NULL\n",
    ]
    assert here("tarn sql -f q.sql -o a.md && cat a.md").splitlines() == [
        "| n | the text |",
        "| --: | --- |",
        "| 1 | a\tb\\|\\*c\\* |",
        '| 20 | two<br>lines, "quoted" |',
        "| 3 | *NULL* |",
    ]
    assert here("tarn sql -f q.sql -o a.tsv && head -2 a.tsv") == 'n\tthe text\n1\t"a\tb|*c*"\n'
    assert here.run("tarn import a.tsv").returncode == 0
    assert here.sql(f"SELECT count(*) AS same FROM (FROM a INTERSECT {AWKWARD})") == ["same", "3"]


def test_a_parameter_is_text_and_never_sql(here):
    hostile = "'; DROP TABLE t; -- \\"
    (here.path / "value").write_text(hostile)
    (here.path / "q.sql").write_text("""
        .param int 'a b'
        .param ref load/monday
        SELECT :Text AS t, ':text' AS quoted, DATE :day AS day, CAST(NULL AS STRUCT<a:int>) AS s, :int AS i
        FROM range(5) LIMIT CAST(:top AS INT);
        CREATE BRANCH :ref;
        SET dialect = 'datafusion';
        SELECT :text AS t""")
    printed = here('tarn sql --format json -f q.sql --param "text=$(cat value)" --param day=2026-03-01 --param top=1')
    first, *_, last = map(json.loads, printed.splitlines())
    assert (first, last) == (
        {"t": hostile, "quoted": ":text", "day": "2026-03-01", "s": None, "i": "a b"},
        {"t": hostile},
    )
    assert "load/monday" in here("tarn branch").split()
    assert "takes NAME=VALUE" in here.refusal("tarn sql --param day -e 'SELECT 1'")
    assert "named parameter" in here.refusal("tarn sql --param day=1 -e 'SELECT :night'")


def test_a_diff_shows_that_a_column_was_dropped_and_added_again(here):
    here("tarn sql -e \"CREATE TABLE p AS SELECT 1 AS id, 'a' AS email; CREATE BRANCH w\"")
    here("tarn sql --ref w -e 'ALTER TABLE p DROP COLUMN email; ALTER TABLE p ADD COLUMN email STRING'")
    assert "the column email of default.p was replaced by another of that name" in here("tarn diff w")

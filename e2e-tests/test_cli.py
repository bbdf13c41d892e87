"""`tarn sql` and `tarn demo`."""

import json
import re

from harness.process import ROOT, free_address, run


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
    assert result.stderr == "error: statement 5 of 6: there is no table default.nowhere on dev\n"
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
    assert printed("csv") == f'text,nothing,nan,price,m,at\n"a,""b",,NaN,1.50,{{1: [2]}},{at}\n'
    assert f'| a,"b | NULL    | NaN | 1.50  | {{1: [2]}} | {at} |' in printed("table")


def test_a_server_that_is_not_there_is_named():
    uri = f"grpc://{free_address()}"
    result = run("tarn", "sql", "--server", uri, "-e", "SELECT 1")
    assert (result.returncode, f"cannot connect to {uri}: Connection refused" in result.stderr) == (1, True)


def test_the_demo_shows_real_results_and_leaves_nothing_behind(tmp_path):
    result = run("tarn", "demo", TMPDIR=str(tmp_path))
    assert result.returncode == 0, result.stderr
    assert "| delete       | 2  | 19.00 |" in result.stdout
    assert "| insert       | 5  | 21.00 |" in result.stdout
    assert "| 2  | teapot | 19.00 |" in result.stdout
    assert "| kettle | 69.80   |" in result.stdout
    assert str(tmp_path) in result.stdout
    assert not list(tmp_path.iterdir())


def test_the_sql_in_the_readme_runs(tmp_path):
    [script] = re.findall(r"```sql\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert sql("--data-dir", tmp_path, "--format", "csv", stdin=script).endswith("now,before\n2,1\n")

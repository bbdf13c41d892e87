"""A table of very many files: planning a scan beside PyIceberg, and finding one row beside DuckDB.

The table has no partitions, so only the bounds of `id` in its manifests tell which files a filter needs.
"""

import random
import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
from harness.lake import Connection, Lake

from . import planner
from .answers import expect, rows_of
from .apart import Apart
from .duck import duckdb_over
from .folders import kept, scratch
from .measure import clocked, duration, header, mebibytes, row
from .options import Options
from .server import peak, serving

ROWS_PER_FILE, FILES_PER_COMMIT, FILES_WANTED, LOOKUPS = 100, 1_000, 10, 15
COLUMNS = "id BIGINT, account BIGINT, cents BIGINT, weight DOUBLE, kind STRING, note STRING"


def file_count(options: Options) -> int:
    return options.size(100_000, 1_000)


def record(key: int) -> tuple[object, ...]:
    return key, key * 7919 % 10007, key % 9973, key % 64 / 8, f"kind {key % 7}", f"note {key}"


def write_file(folder: Path, number: int) -> None:
    names = [column.split()[0] for column in COLUMNS.split(", ")]
    records = map(record, range(number * ROWS_PER_FILE, (number + 1) * ROWS_PER_FILE))
    pyarrow.parquet.write_table(pa.table(list(zip(*records, strict=True)), names), folder / f"{number}.parquet")


def serving_files(folder: Path) -> AbstractContextManager[tuple[Lake, Connection]]:
    return serving(folder, "--allow-location", folder / "files")


def lake_of(options: Options, files: int) -> Path:
    def make(folder: Path) -> None:
        (folder / "files").mkdir()
        with serving_files(folder) as (_, sql):
            sql(f"CREATE TABLE t ({COLUMNS})")
            for first in range(0, files, FILES_PER_COMMIT):
                (batch := folder / "files" / str(first)).mkdir()
                for number in range(first, min(first + FILES_PER_COMMIT, files)):
                    write_file(batch, number)
                sql(f"CALL system.add_files('t', '`parquet`.`{batch}`')")
            assert sql.value("SELECT count(*) FROM t.files") == files

    return kept(options, f"files-{files}-lake", make)


def wanted(files: int) -> tuple[range, str]:
    """The keys in a few files, and a condition for them."""
    keys = range(files // 2 * ROWS_PER_FILE, (files // 2 + FILES_WANTED) * ROWS_PER_FILE)
    return keys, f"id >= {keys.start} AND id < {keys.stop}"


def filtered_scan(sql: Connection, files: int) -> float:
    """Tarn's time is that of the whole query, so it includes reading the files."""
    keys, condition = wanted(files)
    seconds, answer = clocked(partial(sql, f"SELECT count(*), sum(id) FROM t WHERE {condition}"))
    expect(f"the scan of {files} files", answer, [(len(keys), sum(keys))])
    return seconds


def lookups(name: str, run: Callable[[str], tuple[float, pa.Table]], files: int) -> float:
    """The median, after one to warm up. Each asks for another key."""
    times = []
    for key in random.Random(0).sample(range(files * ROWS_PER_FILE), 1 + LOOKUPS):
        seconds, answer = run(f"SELECT * FROM t WHERE id = {key}")
        expect(f"{name}'s row {key}", rows_of(answer), [record(key)])
        times.append(seconds)
    return statistics.median(times[1:])


def lookups_in_tarn(sql: Connection, files: int) -> float:
    return lookups("Tarn", lambda query: clocked(partial(sql.arrow, query)), files)


def report(title: str, peer: str, ours: tuple[float, float], theirs: tuple[float, float]) -> None:
    header(title, "Median", f"Times as fast as {peer}", "Peak memory")
    for name, (seconds, memory) in [("Tarn", ours), (peer, theirs)]:
        row(name, duration(seconds), f"{theirs[0] / seconds:.1f}", mebibytes(memory))


def planning(options: Options) -> None:
    """Each run has a new process. The operating system has the files cached for both."""
    folder = lake_of(options, files := file_count(options))
    keys, condition = wanted(files)
    ours, theirs = [], []
    for _ in range(options.rounds):
        with serving_files(folder) as (lake, sql):
            ours.append((filtered_scan(sql, files), peak(lake)))
            metadata_file = sql.metadata_file("t")
        with Apart() as process:
            seconds, memory, rows = process(planner.plan, metadata_file, condition)
        expect("the rows in PyIceberg's plan", rows, len(keys))
        theirs.append((seconds, memory))

    def summary(runs: list[tuple[float, int]]) -> tuple[float, float]:
        return statistics.median(run[0] for run in runs), max(run[1] for run in runs)

    report(f"{FILES_WANTED} of {files:,} files, cold", "PyIceberg", summary(ours), summary(theirs))


def lookup(options: Options) -> None:
    folder = lake_of(options, files := file_count(options))
    with serving_files(folder) as (lake, sql):
        ours = lookups_in_tarn(sql, files), peak(lake)
        tables = {"t": sql.metadata_file("t")}
    with duckdb_over(tables, scratch(), options.memory) as duck:
        theirs = lookups("DuckDB", duck.run, files), duck.peak_memory()
    report(f"One row in {files:,} files, warm", "DuckDB", ours, theirs)

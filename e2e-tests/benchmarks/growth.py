"""How Tarn's time and memory grow with ten times the rows, files, snapshots or refs.

Each run of a job has a new server with the default settings, so its peak memory is that job's.
"""

import itertools
import statistics
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
from harness.lake import Connection, Lake

from . import many_files
from .answers import compare, expect
from .datasets import tpch_files, tpch_queries
from .duck import connect
from .folders import scratch
from .lakes import fill, tpch_lake
from .measure import clocked, duration, header, mebibytes, row, timed
from .options import SMOKE_SCALE, Options
from .server import peak, serving

FACTOR = 10
# A job that takes milliseconds is the median of so many statements.
STATEMENTS = 15


@dataclass
class Job:
    name: str
    # How many times as much there is to do at the larger size.
    grows: int
    server: Callable[[], AbstractContextManager[tuple[Lake, Connection]]]
    run: Callable[[Lake, Connection], float]

    def measure(self, rounds: int) -> tuple[float, int]:
        times, peaks = [], []
        for _ in range(rounds):
            with self.server() as (lake, sql):
                times.append(self.run(lake, sql))
                peaks.append(peak(lake))
        return statistics.median(times), max(peaks)


def checked(sql: Connection, query: str, expected: object) -> float:
    seconds, answer = clocked(partial(sql.value, query))
    expect(query, answer, expected)
    return seconds


def with_rows(options: Options, scale: float) -> Iterator[Job]:
    files, server = tpch_files(options, scale), partial(serving, tpch_lake(options, scale))
    orders = {"orders": files["orders"]}
    yield Job(
        "Load `orders`", FACTOR, lambda: serving(scratch()), lambda lake, sql: timed(partial(fill, lake, sql, orders))
    )

    def query(text: str, expected: pa.Table, _: Lake, sql: Connection) -> float:
        seconds, answer = clocked(partial(sql.arrow, text))
        compare(f"growth at SF{scale:g}", text, answer, expected)
        return seconds

    for name, number in [("Aggregate, TPC-H's Q1", 1), ("Join, TPC-H's Q3", 3)]:
        text = tpch_queries(scale)[number]
        with connect() as oracle:
            oracle.execute("SET enable_progress_bar = false")
            for table, file in files.items():
                oracle.execute(f"CREATE VIEW {table} AS FROM '{file}'")
            expected = oracle.execute(text).to_arrow_table()
        yield Job(name, FACTOR, server, partial(query, text, expected))


def with_files(options: Options, files: int) -> Iterator[Job]:
    """A filter on bounds has to look at every file's."""
    server = partial(many_files.serving_files, many_files.lake_of(options, files))
    yield Job("Filtered scan, cold", FACTOR, server, lambda _, sql: many_files.filtered_scan(sql, files))
    yield Job("Point lookup, warm", FACTOR, server, lambda _, sql: many_files.lookups_in_tarn(sql, files))


def with_snapshots(snapshots: int) -> Iterator[Job]:
    """Each snapshot replaces the one row, so that the files do not grow too."""
    numbers, server = itertools.count(1), partial(serving, scratch())

    def commit(sql: Connection) -> float:
        return timed(partial(sql, f"INSERT OVERWRITE t VALUES ({next(numbers)})"))

    with server() as (_lake, sql):
        sql("CREATE TABLE t (id BIGINT)")
        for _ in range(snapshots):
            commit(sql)
    yield Job("First query", 1, server, lambda _, sql: checked(sql, "SELECT id FROM t", snapshots))
    listing = "SELECT count(DISTINCT snapshot_id) FROM t.snapshots"
    yield Job("List the snapshots", FACTOR, server, lambda _, sql: checked(sql, listing, snapshots))
    yield Job("Commit", 1, server, lambda _, sql: statistics.median(commit(sql) for _ in range(STATEMENTS)))


def with_refs(refs: int) -> Iterator[Job]:
    numbers, server = itertools.count(1), partial(serving, scratch())

    def branch(sql: Connection) -> float:
        return timed(partial(sql, f"CREATE BRANCH b{next(numbers)}"))

    with server() as (_lake, sql):
        sql("CREATE TABLE t AS SELECT 7 AS id")
        for _ in range(refs - 1):
            branch(sql)
    yield Job("First query", 1, server, lambda _, sql: checked(sql, "SELECT id FROM `t@b1`", 7))
    listing = "SELECT count(DISTINCT name) FROM system.refs"
    yield Job("List the refs", FACTOR, server, lambda _, sql: checked(sql, listing, refs))
    yield Job("Create a branch", 1, server, lambda _, sql: statistics.median(branch(sql) for _ in range(STATEMENTS)))


def growth(options: Options) -> None:
    scale = max(*options.scales, SMOKE_SCALE * FACTOR)
    files, count = many_files.file_count(options), options.size(10_000, 100)
    dimensions = [
        (f"SF{scale / FACTOR:g} to SF{scale:g}", with_rows(options, scale / FACTOR), with_rows(options, scale)),
        (f"{files // FACTOR:,} to {files:,} files", with_files(options, files // FACTOR), with_files(options, files)),
        (f"{count // FACTOR:,} to {count:,} snapshots", with_snapshots(count // FACTOR), with_snapshots(count)),
        (f"{count // FACTOR:,} to {count:,} refs", with_refs(count // FACTOR), with_refs(count)),
    ]
    header("From and to", "Job", "The job grows", "Time", "Grows", "Peak memory", "Grows")
    for sizes, smaller, larger in dimensions:
        for small, large in zip(smaller, larger, strict=True):
            times, peaks = zip(small.measure(options.rounds), large.measure(options.rounds), strict=True)
            cells = [" to ".join(map(duration, times)), f"{times[1] / times[0]:.1f}"]
            cells += [" to ".join(map(mebibytes, peaks)), f"{peaks[1] / peaks[0]:.1f}"]
            row(sizes, small.name, small.grows, *cells)

"""TPC-H in Tarn and in DuckDB, which reads the same Iceberg tables. Only one of them runs at a time."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
from harness.lake import Connection
from harness.stores import Minio

from .answers import compare
from .datasets import tpch_queries
from .duck import duckdb_over
from .folders import scratch
from .lakes import DELETES_BRANCH, minio_in, s3_flags, tpch_lake, tpch_lake_on_minio
from .measure import clocked, duration, header, mebibytes, row
from .options import Options
from .server import memory_flags, metadata_files, peak, serving

TABLES = ["customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"]
# Above scale factor 1, a query is not repeated once its timed runs have taken so many seconds.
ENOUGH_SECONDS = 2


@dataclass
class Side:
    """One column of the results."""

    name: str
    run: Callable[[str], tuple[float, pa.Table]]
    seconds: dict[int, float] = field(default_factory=dict)
    # Those of all runs: the first fills the caches, and the others read them.
    answers: dict[int, list[pa.Table]] = field(default_factory=dict)
    memory: int = 0


def in_tarn(name: str, sql: Connection) -> Side:
    return Side(name, lambda query: clocked(partial(sql.arrow, query)))


class Suite:
    def __init__(self, options: Options, scale: float) -> None:
        self.options, self.scale, self.queries = options, scale, options.chosen(tpch_queries(scale))

    def measure(self, *sides: Side) -> None:
        """Each query runs once to warm up. Sides that are given together take turns, so a slow spell hits them all."""
        may_cut_short = self.scale > 1 and self.options.runs is None
        for number, query in self.queries.items():
            rounds = [[side.run(query) for side in sides]]
            for _ in range(self.options.rounds):
                rounds.append([side.run(query) for side in sides])
                if may_cut_short and sum(first[0] for first, *_ in rounds[1:]) > ENOUGH_SECONDS:
                    break
            for side, runs in zip(sides, zip(*rounds, strict=True), strict=True):
                side.seconds[number] = statistics.median(seconds for seconds, _ in runs[1:])
                side.answers[number] = [answer for _, answer in runs]

    def check(self, mode: str, ours: Side, number: int, expected: pa.Table) -> None:
        for answer in ours.answers[number]:
            if compare(f"TPC-H SF{self.scale:g}, {mode}, query {number}", self.queries[number], answer, expected):
                return

    def against_duckdb(self, mode: str, folder: Path, minio: Minio | None = None) -> tuple[Side, Side]:
        cached, memory = mode != "uncached", self.options.memory
        with serving(folder, *memory_flags(memory, cached), *(s3_flags(minio) if minio else [])) as (lake, sql):
            self.measure(ours := in_tarn("Tarn", sql))
            ours.memory, tables = peak(lake), metadata_files(sql, TABLES)
        with duckdb_over(tables, scratch(), memory, cached, minio.address if minio else "") as duck:
            self.measure(theirs := Side("DuckDB", duck.run))
            theirs.memory = duck.peak_memory()
        for number in self.queries:
            self.check(mode, ours, number, theirs.answers[number][0])
        return ours, theirs

    def from_cold(self, mode: str, folder: Path) -> tuple[Side, Side]:
        """Each run is the first query of a new process, whose start is not timed."""
        with serving(folder) as (_, sql):
            tables = metadata_files(sql, TABLES)

        def in_new_tarn(query: str) -> tuple[float, pa.Table]:
            with serving(folder, *memory_flags(self.options.memory, cached=True)) as (lake, sql):
                result = clocked(partial(sql.arrow, query))
                ours.memory = max(ours.memory, peak(lake))
                return result

        def in_new_duckdb(query: str) -> tuple[float, pa.Table]:
            with duckdb_over(tables, scratch(), self.options.memory) as duck:
                result = duck.run(query)
                theirs.memory = max(theirs.memory, duck.peak_memory())
                return result

        ours, theirs = Side("Tarn", in_new_tarn), Side("DuckDB", in_new_duckdb)
        self.measure(ours, theirs)
        for number in self.queries:
            self.check(mode, ours, number, theirs.answers[number][0])
        return ours, theirs

    def against_no_deletes(self, mode: str, folder: Path) -> tuple[Side, Side]:
        """One server has both, so the peak memory is that of both."""
        with serving(folder, *memory_flags(self.options.memory, cached=mode == "deletes")) as (lake, sql):
            branch = lake.connect(autocommit=True)
            branch(f"USE BRANCH {DELETES_BRANCH}")
            self.measure(deleted := in_tarn("1% deleted", branch), whole := in_tarn("No deletes", sql))
            deleted.memory = whole.memory = peak(lake)
            versions = [(deleted, metadata_files(branch, TABLES)), (whole, metadata_files(sql, TABLES))]
        for side, tables in versions:
            with duckdb_over(tables, scratch(), self.options.memory) as duck:
                for number, query in self.queries.items():
                    self.check(f"{mode} ({side.name})", side, number, duck.run(query)[1])
        return deleted, whole

    def run(self, mode: str) -> tuple[Side, Side]:
        if mode == "minio":
            with minio_in(folder := tpch_lake_on_minio(self.options, self.scale)) as minio:
                return self.against_duckdb(mode, folder, minio)
        against = self.against_no_deletes if mode.endswith("deletes") else self.against_duckdb
        return (self.from_cold if mode == "cold" else against)(mode, tpch_lake(self.options, self.scale))


def report(title: str, ours: Side, theirs: Side) -> list[str]:
    """Prints each query's medians, and returns a line of the summary."""
    ratios = {number: seconds / theirs.seconds[number] for number, seconds in ours.seconds.items()}
    header(title, ours.name, theirs.name, "Ratio")
    for number, ratio in ratios.items():
        row(f"Q{number}", duration(ours.seconds[number]), duration(theirs.seconds[number]), f"{ratio:.2f}")
    mean, worst = statistics.geometric_mean(ratios.values()), max(ratios, key=ratios.__getitem__)
    row(
        "Geometric mean",
        *(duration(statistics.geometric_mean(s.seconds.values())) for s in [ours, theirs]),
        f"{mean:.2f}",
    )
    totals = [duration(sum(side.seconds.values())) for side in [ours, theirs]]
    memory = [mebibytes(side.memory) for side in [ours, theirs]]
    return [title, theirs.name, f"{mean:.2f}", f"{ratios[worst]:.2f} (Q{worst})", *totals, *memory]


def tpch(options: Options) -> None:
    summary = []
    for scale in options.scales:
        suite = Suite(options, scale)
        summary += [report(f"SF{scale:g}, {mode}", *suite.run(mode)) for mode in options.modes]
    header("TPC-H", "Against", "Geometric mean", "Worst", "Total", "Its total", "Peak memory", "Its peak memory")
    for line in summary:
        row(*line)

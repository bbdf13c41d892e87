"""Rows in and out: loading TPC-H beside Spark, and streaming `lineitem` to a client."""

import statistics
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import pyarrow.compute
from harness.lake import Connection, Lake, metric

from . import spark
from .answers import expect
from .apart import Apart
from .datasets import tpch_files
from .duck import connect
from .folders import scratch
from .lakes import tpch_lake
from .measure import clocked, duration, header, mebibytes, row, timed
from .options import Options
from .server import import_file, memory_flags, metadata_files, peak, serving

SCAN = "SELECT * FROM lineitem"


def checksum(source: str) -> object:
    """DuckDB's, of all values in all rows."""
    database = connect("avro", "httpfs", "iceberg").execute("SET enable_progress_bar = false")
    return database.execute(f"SELECT count(*), sum(hash(*COLUMNS(*))) FROM {source}").fetchall()


def load_in_tarn(files: Mapping[str, Path]) -> tuple[float, int, dict[str, str]]:
    """The time, the peak memory of the server and a client together, and each table's metadata file."""
    with serving(scratch()) as (lake, sql):
        seconds, client = clocked(lambda: max(import_file(lake, table, file) for table, file in files.items()))
        return seconds, peak(lake) + client, metadata_files(sql, files)


def load(options: Options) -> None:
    """Tarn starts anew for each round, and Spark keeps its JVM."""
    files, warehouse = tpch_files(options, options.scale), scratch()
    ours, theirs = [], []
    with Apart() as process:
        for number in range(options.rounds):
            ours.append(load_in_tarn(files))
            theirs.append(process(spark.load, warehouse, {f"{table}{number}": file for table, file in files.items()}))
        their_peak = process(spark.jvm_peak, warehouse)
        their_tables = {table: process(spark.metadata_file, warehouse, f"{table}0") for table in files}
    for table, file in files.items():
        expected = checksum(f"'{file}'")
        for name, tables in [("Tarn", ours[0][2]), ("Spark", their_tables)]:
            expect(f"{table} as {name} loaded it", checksum(f"iceberg_scan('{tables[table]}')"), expected)
    header(f"Load SF{options.scale:g}", "Median", "Runs", "Times as fast as Spark", "Peak memory")
    sides = [("Tarn", [run[0] for run in ours], max(run[1] for run in ours)), ("Spark", theirs, their_peak)]
    for name, times, memory in sides:
        median, each = statistics.median(times), ", ".join(f"{seconds:.1f}" for seconds in times)
        row(name, duration(median), each, f"{statistics.median(theirs) / median:.2f}", mebibytes(memory))


def stream_all(sql: Connection) -> tuple[int, int]:
    """The count of the rows, and the sum of their keys. No batch is kept."""
    rows = keys = 0
    with sql.adbc.cursor() as cursor:
        cursor.execute(SCAN)
        for batch in cursor.fetch_record_batch():
            rows += len(batch)
            keys += pyarrow.compute.sum(batch["l_orderkey"], min_count=0).as_py()
    return rows, keys


def count_on_server(lake: Lake, sql: Connection, rows: int) -> float:
    """`EXPLAIN ANALYZE` reads all columns and drops the rows, where `count(*)` would read none."""
    before = metric(lake.services[0], "scan_rows_total")
    seconds = timed(partial(sql, f"EXPLAIN ANALYZE {SCAN}"))
    expect("the rows that the server scanned", metric(lake.services[0], "scan_rows_total") - before, rows)
    return seconds


def stream(options: Options) -> None:
    source, folder = tpch_files(options, options.scale)["lineitem"], tpch_lake(options, options.scale)
    [totals] = connect().execute(f"SELECT count(*), sum(l_orderkey) FROM '{source}'").fetchall()
    header(f"{totals[0]:,} rows", "Streamed to ADBC", "Counted on the server", "Ratio", "Peak memory")
    for name, cached in [("Data cache off", False), ("Warm", True)]:
        with serving(folder, *memory_flags(options.memory, cached)) as (lake, sql):
            rounds = []
            for _ in range(1 + options.rounds):
                seconds, found = clocked(partial(stream_all, sql))
                expect("the streamed rows", found, totals)
                rounds.append((seconds, count_on_server(lake, sql, totals[0])))
            streamed, counted = map(statistics.median, zip(*rounds[1:], strict=True))
            row(name, duration(streamed), duration(counted), f"{streamed / counted:.2f}", mebibytes(peak(lake)))

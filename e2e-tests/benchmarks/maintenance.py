"""How fast compaction is beside Spark's, and how much memory it and garbage collection take."""

import statistics
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.parquet
from harness.lake import Connection, Lake
from harness.reflection import call
from harness.spark import start_spark

from .measure import header, row, scratch, timed

FILES = 500
RUNS = 3
TOTALS = "SELECT count(*), sum(l_extendedprice), sum(length(l_comment)) FROM {}"
LIVE_FILES, GARBAGE_FILES, FILES_PER_COMMIT = 1_000_000, 100_000, 5_000


def lineitem(scale: int) -> Path:
    """A folder with TPC-H's `lineitem` in `FILES` files."""
    command: list[object] = [Path(sys.executable).with_name("tpchgen-cli"), "parquet", "--tables", "lineitem"]
    command += [
        "--scale-factor",
        scale,
        "--parts",
        FILES,
        "--field-ids",
        "false",
        "--output-dir",
        folder := scratch(),
        "--quiet",
    ]
    subprocess.run(list(map(str, command)), check=True)
    return folder / "lineitem"


@contextmanager
def serving(folder: Path, outside: Path, *flags: str) -> Iterator[tuple[Lake, Connection]]:
    """A new process each time, so that it has cached nothing and its peak memory is of one step."""
    with closing(Lake()) as lake:
        quiet = ["--maintenance-interval", "off", "--gc-interval", "off"]
        lake.start_embedded(folder, "--allow-location", outside, *quiet, *flags)
        yield lake, lake.connect()


def peak(lake: Lake) -> str:
    return f"{lake.services[0].peak_memory() / 2**20:.0f} MiB"


def compaction() -> None:
    spark = start_spark(warehouse := scratch())
    spark.read.parquet(str(lineitem(1))).repartitionByRange(FILES, "l_orderkey").writeTo("db.t").create()
    [(metadata, snapshot)] = spark.sql("SELECT file, latest_snapshot_id FROM db.t.metadata_log_entries").collect()
    totals = [tuple(spark.sql(TOTALS.format("db.t")).collect()[0])]
    sizes = "SELECT count(*), sum(file_size_in_bytes) FROM {}.files"
    assert spark.sql(sizes.format("db.t")).collect()[0][0] == FILES

    def in_spark() -> tuple[float, ...]:
        spark.sql(f"CALL system.set_current_snapshot('db.t', {snapshot})")
        seconds = timed(partial(spark.sql, "CALL system.rewrite_data_files('db.t')"))
        return seconds, *spark.sql(sizes.format("db.t")).collect()[0]

    def in_tarn() -> tuple[float, ...]:
        with serving(scratch(), warehouse) as (_, sql):
            sql(f"CALL system.register_table('t', '{metadata}')")
            seconds = timed(partial(sql, "CALL system.rewrite_data_files('t')"))
            assert sql(TOTALS.format("t")) == totals
            return seconds, *sql(sizes.format("t"))[0]

    header("SF1", "Median", "Runs", "Files after", "Size after")
    rounds = [(in_tarn(), in_spark()) for _ in range(RUNS)]
    for name, runs in zip(["Tarn", "Spark"], zip(*rounds, strict=True), strict=True):
        times, (_, files, size) = [run[0] for run in runs], runs[-1]
        each = ", ".join(f"{seconds:.1f}" for seconds in times)
        row(name, f"{statistics.median(times):.1f} s", each, files, f"{size / 1e6:.0f} MB")
    spark.stop()


def memory() -> None:
    source, folder = lineitem(10), scratch()
    with serving(folder, source) as (_, sql):
        sql.ingest(
            "t", pyarrow.RecordBatch.from_pylist([], pyarrow.parquet.read_schema(min(source.iterdir()))), "create"
        )
        sql(f"CALL system.add_files('t', '`parquet`.`{source}`')")
        sql("DELETE FROM t WHERE l_partkey % 10 = 0")
        totals = sql(TOTALS.format("t"))
    header("SF10", "Time", "Peak memory")
    with serving(folder, source) as (lake, sql):
        seconds = timed(partial(sql, "CALL system.rewrite_data_files('t')"))
        row("Bin-pack", f"{seconds:.0f} s", peak(lake))
        assert sql(TOTALS.format("t")) == totals
        assert sql.value("SELECT count(*) FROM t.delete_files") == 0


def describe_all(files: list[Path], request: Any) -> None:
    """Repeats the request's one file under each of these paths."""
    added = request.changes[0].write_rows.added
    added.extend([added[0]] * (len(files) - 1))
    for entry, file in zip(added, files, strict=True):
        entry.path = f"file://{file}"


def collection() -> None:
    """The files are empty, since collection reads none of them."""
    with serving(folder := scratch(), scratch()) as (lake, sql):
        sql(f"CREATE TABLE t ({', '.join(f'c{number} BIGINT' for number in range(1, 17))})")
        data = Path(sql.metadata_file("t").removeprefix("file://")).parents[1] / "data"
        bounds = {"value_count": 1, "null_count": 0, "lower_bound": "AAAAAAAAAAA=", "upper_bound": "AQAAAAAAAAA="}
        columns = dict.fromkeys(range(1, 17), bounds)
        described = {"content": 1, "format": 1, "record_count": 1, "size_bytes": 1, "columns": columns}
        address = lake.services[0].grpc
        main = call(address, "tarn.catalog.v1.CatalogService/GetRef", {"name": "main"})["ref"]
        for first in range(0, LIVE_FILES + GARBAGE_FILES, FILES_PER_COMMIT):
            (data / str(first)).mkdir(parents=True)
            files = [data / str(first) / f"{uuid.uuid4()}.parquet" for _ in range(FILES_PER_COMMIT)]
            for file in files:
                file.touch()
            if first < LIVE_FILES:
                rows = {"intent": 1, "added": [described]}
                change = {"name": {"parts": ["default", "t"]}, "write_rows": rows}
                request = {"attempt": {"request_id": str(first)}, "read": main, "changes": [change]}
                call(address, "tarn.coordinator.v1.CoordinatorService/Commit", request, partial(describe_all, files))
    header("Live files", "Garbage", "Time", "Peak memory")
    with serving(folder, scratch()) as (lake, sql):
        seconds = timed(partial(sql, "CALL system.gc('0s')"))
        row(f"{LIVE_FILES:,}", f"{GARBAGE_FILES:,}", f"{seconds:.0f} s", peak(lake))
    assert sum(1 for _ in data.rglob("*.parquet")) == LIVE_FILES

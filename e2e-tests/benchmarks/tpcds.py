"""TPC-DS, once, for breadth: which queries run, and agree with DuckDB on the same Iceberg tables."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import adbc_driver_flightsql.dbapi as flight_sql
import duckdb
import pyarrow as pa

from .answers import DISAGREEMENTS, compare
from .datasets import queries_of, tpcds_files
from .duck import DuckDb, duckdb_over
from .folders import scratch
from .lakes import tpcds_lake
from .measure import clocked, duration, header, row
from .options import Options
from .server import memory_flags, metadata_files, serving

MESSAGE_LENGTH = 300
# ADBC passes on the error of a stream that has begun as Arrow's.
TARN_ERRORS = (flight_sql.Error, pa.ArrowException, OSError)

# The time and the answer, or an error's message.
Outcome = tuple[float, pa.Table] | str


def message(error: Exception) -> str:
    return " ".join(str(error).split())[:MESSAGE_LENGTH]


def in_tarn(options: Options, folder: Path, queries: list[str]) -> Iterator[Outcome]:
    """A server that has died is started again, so that one query does not fail the rest."""
    flags = [*memory_flags(options.memory, cached=True), "--statement-timeout", f"{options.timeout}s"]
    with serving(folder, *flags) as (lake, sql):
        for query in queries:
            try:
                yield clocked(partial(sql.arrow, query))
            except TARN_ERRORS as error:
                yield message(error)
                if sql.fails("SELECT 1"):
                    lake.services[0].kill()
                    lake.services[0].start()
                    sql = lake.connect(autocommit=True)


def in_duckdb(duck: DuckDb, query: str, timeout: int) -> Outcome:
    try:
        return duck.run(query, timeout)
    except duckdb.Error as error:
        return message(error)


def verdict(number: int, query: str, ours: Outcome, theirs: Outcome) -> tuple[str, str]:
    if isinstance(ours, str):
        DISAGREEMENTS.append(f"TPC-DS, query {number}: {ours}")
        return "fails", ours
    if isinstance(theirs, str):
        return "fails in DuckDB", theirs
    if found := compare(f"TPC-DS, query {number}", query, ours[1], theirs[1]):
        return "disagrees", found
    return "agrees" if len(theirs[1]) else "agrees on no rows", ""


def tpcds(options: Options) -> None:
    queries, folder = options.chosen(queries_of("tpcds")), tpcds_lake(options)
    with serving(folder) as (_, sql):
        tables = metadata_files(sql, tpcds_files(options))
    outcomes = list(in_tarn(options, folder, list(queries.values())))
    verdicts: Counter[str] = Counter()
    header(f"SF{options.scale:g}", "Tarn", "DuckDB", "Outcome", "Note")
    with duckdb_over(tables, scratch(), options.memory) as duck:
        for (number, query), ours in zip(queries.items(), outcomes, strict=True):
            theirs = in_duckdb(duck, query, options.timeout)
            outcome, note = verdict(number, query, ours, theirs)
            verdicts[outcome] += 1
            times = ["" if isinstance(side, str) else duration(side[0]) for side in [ours, theirs]]
            row(f"Q{number}", *times, outcome, note)
    header("Queries", "Run in Tarn", "Agree", "Agree on no rows", "Disagree", "Fail in DuckDB alone")
    counts = [verdicts[outcome] for outcome in ["agrees", "agrees on no rows", "disagrees", "fails in DuckDB"]]
    row(len(queries), sum(counts), *counts)

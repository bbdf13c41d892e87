"""What Spark does, in a process of its own. Its tables are in the namespace `db` of a warehouse."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.spark import start_spark

from .measure import clocked, peak_memory, timed

session = functools.cache(start_spark)


def jvm_peak(warehouse: Path) -> int:
    jvm: Any = session(warehouse).sparkContext._jvm
    return peak_memory(jvm.java.lang.ProcessHandle.current().pid())


def load(warehouse: Path, files: Mapping[str, Path]) -> float:
    """Starting Spark is not part of the time."""
    spark = session(warehouse)

    def load_all() -> None:
        for table, file in files.items():
            spark.read.parquet(str(file)).writeTo(f"db.{table}").create()

    return timed(load_all)


def metadata_file(warehouse: Path, table: str) -> str:
    [(file,)] = session(warehouse).sql(f"SELECT file FROM db.{table}.metadata_log_entries").collect()
    return str(file)


def first_result(warehouse: Path, query: str) -> tuple[float, list[tuple[Any, ...]]]:
    """In a new process, the time is from the JVM's start."""
    return clocked(lambda: [tuple(row) for row in session(warehouse).sql(query).collect()])

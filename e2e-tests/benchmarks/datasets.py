"""TPC-H and TPC-DS: a Parquet file for each table, and the queries."""

import subprocess
import sys
from decimal import Decimal
from functools import partial
from pathlib import Path

from .apart import Apart
from .duck import connect
from .folders import kept
from .options import Options


def tpchgen(folder: Path, scale: float, *flags: object) -> None:
    command: list[object] = [Path(sys.executable).with_name("tpchgen-cli"), "parquet", "--quiet", *flags]
    command += ["--scale-factor", scale, "--field-ids", "false", "--output-dir", folder]
    subprocess.run(list(map(str, command)), check=True)


def dsdgen(folder: Path, scale: float) -> None:
    database = connect("tpcds").execute(f"SET enable_progress_bar = false; CALL dsdgen(sf = {scale})")
    for (table,) in database.execute("SHOW TABLES").fetchall():
        database.execute(f"COPY {table} TO '{folder / table}.parquet'")


def files_in(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in sorted(folder.glob("*.parquet"))}


def tpch_files(options: Options, scale: float) -> dict[str, Path]:
    return files_in(kept(options, f"tpch-{scale:g}-parquet", partial(tpchgen, scale=scale)))


def tpcds_files(options: Options) -> dict[str, Path]:
    with Apart() as process:
        name = f"tpcds-{options.scale:g}-parquet"
        return files_in(kept(options, name, lambda folder: process(dsdgen, folder, options.scale)))


def queries_of(benchmark: str) -> dict[int, str]:
    return dict(connect(benchmark).execute(f"SELECT query_nr, query FROM {benchmark}_queries() ORDER BY 1").fetchall())


def tpch_queries(scale: float) -> dict[int, str]:
    """The specification divides query 11's fraction by the scale factor. Otherwise it would soon find no rows."""
    queries = queries_of("tpch")
    before, after = queries[11].split(fraction := "0.0001000000")
    return queries | {11: f"{before}{Decimal(fraction) / Decimal(f'{scale:g}'):.10f}{after}"}
